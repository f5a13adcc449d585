//! The steps that a script is explained in.

use crate::run_with;

/// Checks that the explanation has `parts` in this order, whatever the spaces between words.
#[track_caller]
fn assert_explained(source: &str, parts: &[&str]) {
    let out = run_with(source, &["--explain"]).out;
    let words = Vec::from_iter(out.split_whitespace()).join(" ");
    parts.iter().fold(&*words, |rest, part| {
        rest.split_once(part).unwrap_or_else(|| panic!("`{part}` is missing or early in\n{out}")).1
    });
}

#[test]
fn every_callback_is_shown_in_its_queue_before_it_runs() {
    let source = "setTimeout(function later() {}, 100);
        setImmediate(() => console.log('soon'));
        Promise.resolve().then(function react() {});
        process.nextTick(function first() {});";
    assert_explained(
        source,
        &[
            "soon turn phase",
            "| ticks: first (line 4) | microtasks: react (line 3) | timers: later (line 1), due at 100 ms \
         | immediates: () => console.log('soon') (line 2)",
            "Run tick: first (line 4) why: Ticks drain before microtasks",
            "Run microtask: react (line 3)",
            "1 check 1 Run immediate",
            "line 2: Print: soon",
            "2 poll 100 Wait for 99 ms",
            "2 timers 100 Run timer: later",
            "The loop ends. why: Every queue is empty",
        ],
    );
}

#[test]
fn the_manual_quotes_real_output() {
    let race = run_with(
        "setTimeout(console.log, 0, 'timeout');\nsetImmediate(console.log, 'immediate');",
        &[],
    );
    let all = run_with(include_str!("../../puzzle.js"), &["--explain"]).out + &race.err;
    let blocks =
        Vec::from_iter(include_str!("../../../../docs/explorer.md").split("```text\n").skip(1));
    assert_eq!(blocks.len(), 2);
    for block in blocks.iter().map(|rest| rest.split_once("```").unwrap().0) {
        assert!(all.contains(block), "{block}\nis not in\n{all}");
    }
}

#[test]
fn an_await_has_its_own_line() {
    let source = "async function work(list) {
          if (!list) await 0;
          const a = list[0];
          await a;
          await { then(resolve) { resolve(); } };
          for await (const b of list);
        }
        work([1]);";
    assert_explained(
        source,
        &[
            "line 4: Pause work() at await",
            "Run microtask: resume work() after await (line 4)",
            "Run microtask: call the thenable's then (line 5)",
            "Run microtask: resume work() after await (line 5)",
            "line 6: Pause work() at await",
        ],
    );
}

#[test]
fn every_kind_of_statement_can_be_marked() {
    // If any of it could not be, the whole file would go unmarked, and the `await` lose its line.
    let statements = include_str!("../node/statements.js");
    let source = format!("(async () => {{\n;\nawait 0;\n}})();{statements}");
    assert_explained(&source, &["resume the async function after await (line 3)"]);
}

#[test]
fn sockets_go_through_poll_pending_and_close() {
    assert_explained(
        include_str!("../node/echo.js"),
        &[
            "poll 1 Run socket: the server emits 'connection' (line 4)",
            "poll 1 Run socket: the server socket emits 'data' (line 5)",
            "poll 1 Run socket: the client socket emits 'data' (line 16)",
            "| pending: socket: the client socket has ended its side",
            "pending 1 Run socket: the client socket has ended its side",
            "pending 1 Run socket: the server socket has ended its side",
            "| closing: socket: the server socket emits 'close' (line 10)",
            "close 1 Run socket: the server socket emits 'close'",
        ],
    );
}

#[test]
fn a_cleared_timer_leaves_and_an_unreferenced_one_stays() {
    let source = "const a = setTimeout(function a() {}, 5);\nsetTimeout(function b() {}, 9).unref();\nclearTimeout(a);";
    assert_explained(
        source,
        &[
            "line 3: Clear the timer. why: What is cleared or closed leaves its queue at once. | timers: b (line 2), due at 9 ms, unreferenced 0 main",
            "What is left is unreferenced",
        ],
    );
}

#[test]
fn a_failure_is_a_step_and_its_text_stays_text() {
    let ran = run_with("setImmediate(() => {\nthrow new Error('a\\x1b[2Jb');\n});", &["--explain"]);
    assert!(ran.status == 1 && ran.out.contains(r"line 2: Uncaught Error: a\u{1b}[2Jb"), "{ran:?}");
}

#[test]
fn the_surprises_are_spelled_out() {
    let source = "Promise.resolve().then(() => {
          return Promise.resolve(4);
        });
        setTimeout(() => setTimeout(() => {}, 50), 10);
        for (let i = 0; i < 2e8; i++) {}
        (async function stuck() { await new Promise(() => {}); })();
        process.on('unhandledRejection', () => {});
        Promise.reject(1);";
    assert_explained(
        source,
        &[
            "kept the loop busy for 200 ms",
            "line 2: Resolve a promise with another promise. why: That takes two more microtasks",
            "Run microtask: call the inner promise's then (line 2)",
            "listeners for 'unhandledRejection'",
            "Set a timer that is due at 251 ms",
            "line 6: This await is still waiting",
        ],
    );
}
