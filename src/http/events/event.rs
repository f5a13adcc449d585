//! One event, and its text.

use std::fmt::{self, Write};
use std::time::Duration;

/// One event for [`EventStream::send`](crate::http::EventStream::send), which also takes plain text. It
/// prints as it is sent.
///
/// No text can end the event or add a field. A line break in the data reaches the client as `\n`,
/// whichever kind it was. One in a name or an id becomes a space, as does a NUL there.
///
/// ```
/// use phaseloop::http::Event;
///
/// let event = Event::new("two\r\nlines").name("note").id(7);
/// assert_eq!(event.to_string(), "event: note\nid: 7\ndata: two\ndata: lines\n\n");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Event {
    data: String,
    name: Option<String>,
    id: Option<String>,
    retry: Option<Duration>,
}

impl Event {
    /// An event that a browser gives to `onmessage`.
    pub fn new(data: impl Into<String>) -> Self {
        Self { data: data.into(), name: None, id: None, retry: None }
    }

    /// Sends it to the browser's listeners for `name` instead.
    pub fn name(self, name: impl fmt::Display) -> Self {
        Self { name: Some(name.to_string()), ..self }
    }

    /// Sets what the client says it saw [last](crate::http::EventStream::last_event_id), if it
    /// reconnects after this event.
    pub fn id(self, id: impl fmt::Display) -> Self {
        Self { id: Some(id.to_string()), ..self }
    }

    /// Tells the client how long to wait before it reconnects.
    pub fn retry(self, wait: Duration) -> Self {
        Self { retry: Some(wait), ..self }
    }
}

impl From<String> for Event {
    fn from(data: String) -> Self {
        Self::new(data)
    }
}

impl From<&String> for Event {
    fn from(data: &String) -> Self {
        Self::new(data)
    }
}

impl From<&str> for Event {
    fn from(data: &str) -> Self {
        Self::new(data)
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (field, text) in [("event", &self.name), ("id", &self.id)] {
            text.iter().try_for_each(|it| {
                writeln!(f, "{field}: {}", it.replace(['\r', '\n', '\0'], " "))
            })?;
        }
        self.retry.iter().try_for_each(|wait| writeln!(f, "retry: {}", wait.as_millis()))?;
        let mut lines = self.data.split("\r\n").flat_map(|part| part.split(['\r', '\n']));
        lines.try_for_each(|line| writeln!(f, "data: {line}"))?;
        f.write_char('\n')
    }
}
