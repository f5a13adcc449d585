//! A timeline in Chrome's trace event format.

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};
use std::time::Duration;

use serde_json::{Value, json};

use super::timeline::{Called, Event, Timeline, What};
use crate::runtime::Mark;

/// DevTools joins an arrow only to slices of the arrow's own category, so callbacks share one.
const CALLBACK: &str = "callback";

impl Timeline {
    /// Writes it as Chrome trace JSON, which Perfetto and DevTools open. It needs the `trace-json`
    /// feature. For a long recording, do this [off the loop](crate::Loop::offload).
    ///
    /// # Errors
    /// If `writer` fails.
    pub fn write_json(&self, writer: impl Write) -> io::Result<()> {
        let mut out = BufWriter::new(writer);
        write!(
            out,
            r#"{{"otherData":{},"traceEvents":["#,
            json!({"droppedEvents": self.dropped()})
        )?;
        let mut separator = "";
        let mut write = |mut event: Value| {
            (event["pid"], event["tid"]) = (1.into(), 1.into());
            writeln!(out, "{}", std::mem::replace(&mut separator, ","))?;
            serde_json::to_writer(&mut out, &event).map_err(io::Error::from)
        };
        for (key, name) in [("process_name", "phaseloop"), ("thread_name", "loop")] {
            write(json!({"ph": "M", "cat": "__metadata", "name": key, "args": {"name": name}}))?;
        }
        let mut starts = HashMap::new();
        for (id, Event { began, ended, what }) in self.events().into_iter().enumerate() {
            let (ts, dur) = (micros(*began), micros(ended.saturating_sub(*began)));
            let slice = |cat: &str, name: String, args: Value| json!({"ph": "X", "cat": cat, "name": name, "ts": ts, "dur": dur, "args": args});
            match what {
                What::SetUp => write(slice("phase", "set-up".into(), json!({})))?,
                What::Phase { phase, turn } => {
                    write(slice("phase", phase.to_string(), json!({"turn": turn})))?;
                }
                What::Wait { events } => {
                    write(slice("wait", "wait".into(), json!({"events": events})))?
                }
                What::Callback(Called { number, caused_by, kind, site, peer, failed, .. }) => {
                    let peer = peer.map(|peer| peer.to_string());
                    let args = json!({"kind": kind, "site": site.to_string(), "peer": peer, "failed": failed});
                    write(slice(
                        CALLBACK,
                        format!("{kind} {}:{}", site.file(), site.line()),
                        args,
                    ))?;
                    starts.insert(*number, ts);
                    if let Some(&from) = caused_by.and_then(|cause| starts.get(&cause)) {
                        for (ph, ts) in [("s", from), ("f", ts)] {
                            write(
                                json!({"ph": ph, "bp": "e", "cat": CALLBACK, "name": "cause", "id": id, "ts": ts}),
                            )?;
                        }
                    }
                }
                What::Mark(mark) => {
                    let Mark { category, name, outcome, site, began } = &**mark;
                    let args = json!({"name": name, "outcome": outcome, "site": site.to_string()});
                    if began.is_none() {
                        let name = format!("{category} {name}: {outcome}");
                        write(
                            json!({"ph": "i", "s": "p", "cat": category, "name": name, "ts": ts, "args": args}),
                        )?;
                        continue;
                    }
                    // Calls overlap, so they go on tracks of their own, one for each name.
                    let name = format!("{category} {name}");
                    for (ph, ts, args) in [("b", ts, args), ("e", micros(*ended), json!({}))] {
                        write(
                            json!({"ph": ph, "cat": category, "name": name, "id2": {"local": id.to_string()}, "ts": ts, "args": args}),
                        )?;
                    }
                }
            }
        }
        out.write_all(b"\n]}\n")?;
        out.flush()
    }
}

fn micros(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1000.0
}
