//! An explanation as one page. `page.js` has the types of its data.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use serde_json::{Value, json};

use super::story::{Explanation, millis};
use super::why::reasons;
use crate::inspect::steps::{Event, Queue, Step};

impl Explanation {
    /// Writes the explorer: one HTML page that steps through the run, and needs no server or
    /// network. It needs the `explorer` feature. The page holds the whole text of every source
    /// file that a step points to.
    ///
    /// # Errors
    /// If `writer` fails.
    pub fn write_html(&self, writer: impl Write) -> io::Result<()> {
        // `<` occurs only inside strings. Escaped, no text can end the script element or open a comment.
        let data = self.data().to_string().replace('<', "\\u003c");
        let mut out = BufWriter::new(writer);
        write!(
            out,
            include_str!("page.html"),
            style = include_str!("page.css"),
            script = include_str!("page.js"),
            data = data,
        )?;
        out.flush()
    }

    fn data(&self) -> Value {
        let (steps, works) = (&self.recording.steps, &self.recording.works);
        let work = |at: usize| json!({"kind": self.kind(at), "label": self.label(at), "entry": self.entry(at)});
        let step = |(at, why): (usize, _)| self.step(&steps[at], steps[..at].last(), why);
        json!({
            "title": self.title,
            "notes": Vec::from_iter(self.closing_notes()),
            "sources": Vec::from_iter(&self.sources),
            "file": self.main_file,
            "queues": Queue::ALL.map(Queue::name),
            "works": Vec::from_iter((0..works.len()).map(work)),
            "steps": Vec::from_iter(reasons(&self.recording).enumerate().map(step)),
        })
    }

    fn step(&self, step: &Step, before: Option<&Step>, why: &str) -> Value {
        let queue = |at: usize| match before.map(|it| &it.queues[at]) {
            Some(same) if Arc::ptr_eq(same, &step.queues[at]) => Value::Null,
            _ => {
                let listed = step.queues[at].listed.iter();
                let listed =
                    listed.map(|it| json!([it.work, it.due.map(millis), it.is_referenced]));
                json!({"listed": Vec::from_iter(listed), "unlisted": step.queues[at].unlisted})
            }
        };
        let stack = step.stack.iter().map(|it| json!([it.name, it.file, it.line]));
        json!({
            "turn": step.turn,
            "phase": step.phase.map(|phase| phase.to_string()),
            "ms": millis(step.time),
            "what": self.what(step),
            "why": why,
            "runs": if let Event::Runs(work) = step.event { Some(work) } else { None },
            "prints": if let Event::Prints(text) = &step.event { Some(text) } else { None },
            "stack": Vec::from_iter(stack),
            "queues": Vec::from_iter((0..Queue::ALL.len()).map(queue)),
        })
    }
}
