//! A Rust program's run, explained step by step.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use phaseloop::inspect::{Explanation, Health, Timeline};
use phaseloop::resilience::{Done, Policy};
use phaseloop::{Callback, ErrorKind, Failure, Idle, Loop, Scope, TcpListener};

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn explain(capacity: usize, program: impl FnOnce(&mut Loop)) -> Explanation {
    let lp = &mut Loop::builder().virtual_clock(true).propagate_panics(true).build().unwrap();
    Timeline::start_with_steps(lp, capacity).unwrap();
    program(lp);
    lp.run().unwrap();
    Timeline::stop(lp).unwrap().explain().unwrap()
}

/// Checks that it has `parts` in this order, whatever the spaces between words and the line numbers.
#[track_caller]
fn assert_says(explanation: &Explanation, parts: &[&str]) {
    let text = explanation.to_string();
    let mut pieces = text.split("(line ");
    let first = pieces.next().unwrap();
    let bare = pieces.fold(first.to_owned(), |all, it| all + it.split_once(')').unwrap().1);
    let words = Vec::from_iter(bare.split_whitespace()).join(" ");
    parts.iter().fold(&*words, |rest, part| {
        rest.split_once(part).unwrap_or_else(|| panic!("`{part}` is missing or early in\n{text}")).1
    });
}

#[test]
fn every_queue_is_listed_in_the_order_that_it_will_run() {
    let explanation = explain(100, |lp| {
        let (a, b) = (Idle::start(lp, |_, _| {}), Idle::start(lp, |_, _| {}));
        a.close_then(lp, |_| {});
        b.close_then(lp, |_| {});
        let moved = lp.set_timeout(ms(7), |_| {});
        lp.set_timeout(ms(7), |_| {}).unref(lp);
        lp.set_timeout(ms(3), |_| {});
        moved.refresh(lp);
        lp.set_immediate(|_| {});
        Callback::new(lp, |_, ()| {}).call(lp, ());
        lp.queue_microtask(|_| {});
        lp.next_tick(|_| {});
    });
    assert_says(
        &explanation,
        &[
            "| ticks: lp.next_tick(|_| {}); | microtasks: lp.queue_microtask(|_| {}); \
         | timers: lp.set_timeout(ms(3), |_| {}); , due at 3 ms \
         | lp.set_timeout(ms(7), |_| {}).unref(lp); , due at 7 ms, unreferenced \
         | let moved = lp.set_timeout(ms(7), |_| {}); , due at 7 ms \
         | pending: pending callback: Callback::new(lp, |_, ()| {}).call(lp, ()); \
         | immediates: lp.set_immediate(|_| {}); \
         | closing: b.close_then(lp, |_| {}); | a.close_then(lp, |_| {}); 0 main",
            "Run tick",
            "Run microtask",
            "1 pending 0 Run pending callback",
            "1 check 0 Run immediate",
            "Run close callback: b.",
            "Run close callback: a.",
            "Wait for 3 ms",
            "3 Run timeout",
            "unref(lp); why: Several timers are due",
            "Run timeout: let moved",
            "The loop ends",
        ],
    );
}

#[test]
fn the_reason_depends_on_what_else_is_waiting() {
    let explanation = explain(100, |lp| {
        lp.queue_microtask(|lp| lp.next_tick(|_| {}));
        lp.queue_microtask(|_| {});
        lp.next_tick(|_| {});
        lp.set_immediate(|lp| _ = lp.set_timeout(ms(0), |_| {}));
        lp.set_immediate(|_| {});
    });
    assert_says(
        &explanation,
        &[
            "Ticks drain before microtasks",
            "No tick is waiting",
            "so a new tick has to wait",
            "goes back to the ticks",
            "Immediates run, oldest first",
            "an immediate beats a due timer",
            "has reached the timers phase",
        ],
    );
}

#[test]
fn output_a_withdrawal_and_a_failure_are_steps() {
    let mut line = 0;
    let explanation = explain(100, |lp| {
        lp.on_error(|_, _| {});
        let draft = lp.set_immediate(|_| {});
        line = line!() + 1;
        Timeline::add_output(lp, "two\nlines");
        draft.close(lp);
        Scope::new(lp).enter(lp, |lp| lp.next_tick(|_| Err::<(), Failure>("no".into())));
    });
    let printed = format!(r"line {line}: Print: two\nlines");
    assert_says(
        &explanation,
        &[&printed, "No longer waiting: let draft", "Run tick", "The callback fails"],
    );
}

#[test]
fn a_future_waits_for_its_timer_and_goes_on_as_a_microtask() {
    let explanation = explain(100, |lp| {
        lp.spawn(async |task| {
            task.sleep(ms(5)).await;
        });
    });
    assert_says(
        &explanation,
        &[
            "Run future: lp.spawn(",
            "await; , due at 5 ms | handles",
            "5 Run timeout",
            "| microtasks: future",
            "Run future: task.sleep(ms(5)).await;",
        ],
    );
}

#[test]
fn a_timer_that_moves_down_a_long_list_has_not_stopped() {
    let explanation = explain(1000, |lp| {
        for n in 0..102 {
            lp.set_timeout(ms(1000 - n), |_| {});
            Timeline::add_output(lp, n);
        }
    });
    let text = explanation.to_string();
    assert_eq!((text.matches("Run timeout").count(), text.matches("No longer").count()), (102, 0));
}

#[test]
fn a_server_shows_its_clients_apart_and_its_guarded_calls() {
    let mut client_address = None;
    let explanation = explain(1000, |lp| {
        let policy = Policy::builder("slow").timeout(ms(20)).build(lp).unwrap();
        let listener = TcpListener::bind(lp, "127.0.0.1:0", move |lp, conn| {
            conn.on_line(lp, 80, move |lp, _| {
                conn.pause(lp);
                let call = policy.attempt(|lp, done: Done<(), Failure>| {
                    lp.set_timeout(ms(900), move |lp| done.finish(lp, Ok(())));
                });
                call.start(lp, move |lp, _| conn.resume(lp));
            });
        })
        .unwrap();
        let mut client = TcpStream::connect(listener.local_addr(lp).unwrap()).unwrap();
        client.write_all(b"line\n").unwrap();
        client_address = client.local_addr().ok();
        lp.set_timeout(ms(100), move |lp| {
            listener.close(lp);
            drop(client);
        });
    });
    let stream = format!("stream with {}", client_address.unwrap());
    assert_says(
        &explanation,
        &[
            &format!("Run {stream}: conn.on_line"),
            "Set a timer that is due at 900 ms",
            "\"slow\" reports: timeout",
            "No longer waiting: lp.set_timeout(ms(900)",
            &format!("Resume {stream}"),
        ],
    );
}

#[test]
fn long_queues_are_counted_and_late_steps_are_left_out_with_a_note() {
    let explanation = explain(150, |lp| (0..500).for_each(|_| lp.next_tick(|_| {})));
    assert_says(&explanation, &["and 492 more", "only its first 150 steps were kept"]);
}

#[test]
fn a_recording_can_begin_in_a_callback_beside_other_instruments() {
    let lp = &mut Loop::builder().virtual_clock(true).build().unwrap();
    lp.set_timeout(ms(9), |_| {});
    lp.set_immediate(|lp| Ok(Timeline::start_with_steps(lp, 100)?));
    lp.set_immediate(Health::start);
    lp.run().unwrap();
    let explanation = Timeline::stop(lp).unwrap().explain().unwrap();
    assert_says(
        &explanation,
        &["immediates: lp.set_immediate(Health", "check 0 Run immediate", "timers 9 Run timeout"],
    );
}

#[test]
fn a_plain_timeline_says_how_to_get_steps() {
    let lp = &mut Loop::new().unwrap();
    Timeline::start(lp, 100).unwrap();
    let error = Timeline::stop(lp).unwrap().explain().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert!(error.to_string().contains("start_with_steps"), "{error}");
}

#[cfg(feature = "explorer")]
#[test]
fn the_page_holds_the_programs_text_only_as_data() {
    let markup = "</script><!--<b>";
    let explanation = explain(100, |lp| Timeline::add_output(lp, markup));
    let mut page = Vec::new();
    explanation.title(markup).note(markup).source(file!(), markup).write_html(&mut page).unwrap();
    let page = String::from_utf8(page).unwrap();
    assert!(!page.contains("<b>") && !page.contains("<!--"));
    let data = page.split_once("application/json\">").unwrap().1.split_once("</script>").unwrap().0;
    let data: serde_json::Value = serde_json::from_str(data).unwrap();
    for text in
        [&data["title"], &data["notes"][0], &data["sources"][0][1][0], &data["steps"][1]["prints"]]
    {
        assert_eq!(text, markup);
    }
}
