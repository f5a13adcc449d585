//! Where reports go. A logger, a signal and standard error each belong to the whole process.

use std::io::{BufRead, BufReader};
use std::panic::{self, AssertUnwindSafe};
use std::process::{Command, Stdio};

use phaseloop::inspect::{self, Chain, Watchdog};
use phaseloop::resilience::{Done, Policy};
use phaseloop::{Loop, Scope, Signal, SignalWatcher};

use crate::support::{PATIENCE, is_rerun, ms, rerun, stderr_of, virtual_loop};

fn stall_fail_and_ask_why() {
    let lp = &mut Loop::builder().virtual_clock(true).build().unwrap();
    Chain::start(lp, 4).unwrap();
    Watchdog::new(PATIENCE).start(lp).unwrap();
    lp.set_immediate(|lp| lp.block_for(PATIENCE));
    Scope::new(lp).enter(lp, |lp| lp.set_immediate(|_| Err("planted".into())));
    lp.run().unwrap();

    let lp = &mut Loop::new().unwrap();
    lp.set_timeout(PATIENCE + ms(1), |_| panic!("no signal came"));
    // It outlives the scope that it was started in.
    let scope = Scope::new(lp);
    scope.enter(lp, |lp| inspect::why_running_on_signal(lp, Signal::USR1).unwrap());
    scope.cancel(lp);
    let stop = |lp: &mut Loop, _| lp.set_timeout(ms(1), |lp| lp.stop()).unref(lp);
    SignalWatcher::start(lp, Signal::USR1, stop).unwrap().unref(lp);
    let kill = format!("kill -USR1 {}", std::process::id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    lp.run().unwrap();
}

const STALL: &str = "the callback at tests/inspect/reports.rs";
const FAILURE: &str = "planted, at tests/inspect/reports.rs";
const WHY: &str = "the loop is held open by:\n    timeout at tests/inspect/reports.rs";

#[test]
fn without_a_logger_they_go_to_standard_error() {
    let Some(text) = stderr_of(stall_fail_and_ask_why) else { return };
    for report in [STALL, FAILURE, WHY] {
        assert_eq!(text.matches(&format!("phaseloop: {report}")).count(), 1, "{text}");
    }
    assert_eq!(text.matches("\n    in a callback scheduled at tests/").count(), 2, "{text}");
}

#[cfg(feature = "log")]
#[test]
fn with_a_logger_they_go_to_it_alone() {
    struct Logger;

    impl log::Log for Logger {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }
        fn log(&self, record: &log::Record<'_>) {
            eprintln!("[{} {}] {}", record.level(), record.target(), record.args());
        }
        fn flush(&self) {}
    }

    let logged = || {
        log::set_logger(&Logger).unwrap();
        log::set_max_level(log::LevelFilter::Warn);
        stall_fail_and_ask_why();
    };
    let Some(text) = stderr_of(logged) else { return };
    for (level, report) in [("WARN", STALL), ("ERROR", FAILURE), ("WARN", WHY)] {
        assert_eq!(text.matches(&format!("[{level} phaseloop] {report}")).count(), 1, "{text}");
    }
    assert!(!text.contains("phaseloop: "), "{text}");
}

#[test]
fn a_rules_panic_that_leaves_the_loop_names_the_callback_that_it_interrupted() {
    let line = line!() + 6;
    let panic_in_a_rule = || {
        let lp = &mut virtual_loop();
        Chain::start(lp, 4).unwrap();
        let policy = Policy::builder("stock").bulkhead(1).build(lp).unwrap();
        let fail = |lp: &mut Loop, done: Done<(), ()>| {
            lp.set_immediate(move |lp| done.finish(lp, Err(())));
        };
        policy.attempt(fail).ignore_if(|()| panic!("planted")).start(lp, |_, _| {});
        assert!(panic::catch_unwind(AssertUnwindSafe(|| lp.run())).is_err());
    };
    let Some(text) = stderr_of(panic_in_a_rule) else { return };
    assert!(text.contains(&format!("scheduled at {}:{line}:", file!())), "{text}");
}

#[test]
fn a_standard_error_that_nobody_reads_stops_nothing_and_what_is_dropped_is_counted() {
    const MARK: &str = "PHASELOOP_TEST_FLOOD";
    const FAILURES: u64 = 12_000;
    if is_rerun(MARK) {
        let lp = &mut Loop::builder().virtual_clock(true).build().unwrap();
        for number in 0..FAILURES {
            let fail = move |_: &mut Loop| {
                if number % 100 == 99 && number > 2000 {
                    panic!("planted")
                } else {
                    Err("planted".into())
                }
            };
            Scope::new(lp).enter(lp, |lp| lp.set_immediate(fail));
        }
        lp.run().unwrap();
        println!("\ndropped {}", inspect::dropped_reports());
        std::process::exit(0);
    }
    let mut command = rerun(MARK);
    command.env("RUST_BACKTRACE", "0").stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut said = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let dropped = said.find_map(|line| line.strip_prefix("dropped ")?.parse::<u64>().ok()).unwrap();
    let text = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    let gaps = text.lines().filter_map(|line| line.split_once(" reports were dropped"));
    let counted: u64 =
        gaps.map(|(count, _)| count["phaseloop: ".len()..].parse::<u64>().unwrap()).sum();
    assert!(dropped > 0 && dropped == counted, "{dropped} and {counted}");
    // A panic that found no room is printed as a report of its own.
    let printed =
        text.matches("planted, at").count() + text.matches("phaseloop: panicked at").count();
    assert!(
        (FAILURES..=FAILURES + 100).contains(&(printed as u64 + dropped)),
        "{printed} and {dropped}"
    );
}

#[test]
fn the_programs_panic_hook_hears_every_panic_while_there_is_room() {
    use std::sync::atomic::{AtomicUsize, Ordering};
    static HEARD: AtomicUsize = AtomicUsize::new(0);
    stderr_of(|| {
        panic::set_hook(Box::new(|_| _ = HEARD.fetch_add(1, Ordering::Relaxed)));
        let lp = &mut Loop::new().unwrap();
        for _ in 0..50 {
            Scope::new(lp).enter(lp, |lp| lp.set_immediate(|_| panic!("planted")));
        }
        lp.run().unwrap();
        assert_eq!(HEARD.load(Ordering::Relaxed), 50);
    });
}
