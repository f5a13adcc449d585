use std::io;
use std::sync::{Arc, Mutex};

use phaseloop::resilience::Policy;
use phaseloop::{Loop, Scope, Stream};
use tracing::{info, info_span};
use tracing_subscriber::fmt::format::FmtSpan;

use crate::support::{secs, stderr_of};

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The lines that a loop logs, when it has been set up by `start`.
fn logged(start: impl FnOnce(&mut Loop)) -> Vec<String> {
    let log = Log::default();
    let writer = log.clone();
    let format = tracing_subscriber::fmt().without_time().with_target(false);
    let subscriber = format.with_span_events(FmtSpan::CLOSE).with_writer(move || writer.clone());
    tracing::subscriber::with_default(subscriber.finish(), || {
        let lp = &mut Loop::builder().virtual_clock(true).build().unwrap();
        start(lp);
        lp.run().unwrap();
    });
    let text = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    text.lines().map(|line| line.trim().to_owned()).collect()
}

#[test]
fn a_span_follows_its_scope_into_callbacks_futures_and_attempts_and_no_further() {
    let lines = logged(|lp| {
        let (policy, client) = (Policy::builder("db").build(lp).unwrap(), Scope::new(lp));
        let serve = move |lp: &mut Loop| {
            lp.scope().instrument(lp, info_span!("client"));
            info!("at once");
            lp.queue_microtask(|_| info!("microtask"));
            lp.spawn(async move |task| {
                task.sleep(secs(1)).await;
                task.call(policy, async || {
                    info!("attempt");
                    Ok(())
                })
                .await?;
                task.with(|lp| lp.scope().instrument(lp, info_span!("query"))).await;
                task.sleep(secs(2)).await;
                info!("future");
                Ok(())
            });
            client.finish(lp);
        };
        client.enter(lp, |lp| lp.set_immediate(serve));
        lp.set_immediate(|_| info!("another's"));
        lp.set_timeout(secs(2), |_| info!("between"));
        lp.set_timeout(secs(9), |_| info!("last"));
    });
    let expected = [
        "client: at once",
        "client: microtask",
        "another's",
        "client: attempt",
        "between",
        "client:query: future",
        "client:query: close",
        "client: close",
        "last",
    ];
    assert_eq!(lines, expected.map(|line| format!("INFO {line}")));
}

#[test]
fn a_span_that_is_given_later_reaches_descendants_without_one_of_their_own() {
    let lines = logged(|lp| {
        let top = Scope::new(lp);
        let [plain, own] = [(); 2].map(|()| top.enter(lp, Scope::new).unwrap());
        own.instrument(lp, info_span!("own"));
        top.instrument(lp, info_span!("top"));
        for scope in [plain, own] {
            scope.enter(lp, |lp| lp.set_immediate(|_| info!("here")));
        }
    });
    assert_eq!(lines[..2], ["INFO top: here", "INFO own: here"]);
}

#[test]
fn reports_are_events_in_the_span_where_they_happened() {
    let lines = logged(|lp| {
        let [failing, reading] = [(); 2].map(|()| Scope::new(lp));
        failing.instrument(lp, info_span!("failing"));
        failing.enter(lp, |lp| lp.set_immediate(|_| Err("it failed".into())));
        reading.instrument(lp, info_span!("reading"));
        let (near, far) = reading.enter(lp, Stream::pair).unwrap().unwrap();
        near.on_line(lp, 1, |_, _| {});
        lp.set_timeout(secs(1), move |lp| far.write(lp, "too long"));
    });
    let errors = Vec::from_iter(lines.iter().filter(|line| line.starts_with("ERROR")));
    assert!(errors.len() == 2 && errors[0].starts_with("ERROR failing: it failed"), "{lines:#?}");
    assert!(
        errors[1].starts_with("ERROR reading: read unnamed socket: line too long"),
        "{lines:#?}"
    );
}

#[test]
fn without_a_subscriber_reports_still_reach_standard_error() {
    let stderr = stderr_of(|| {
        let lp = &mut Loop::new().unwrap();
        lp.report("nobody subscribes");
        lp.run().unwrap();
    });
    assert!(stderr.is_none_or(|text| text.contains("phaseloop: nobody subscribes")));
}
