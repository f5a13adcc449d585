//! A race is called one, and nothing else is.

use crate::run;

const PRELUDE: &str = "const { log } = console, fs = require('fs');\n";

#[test]
fn a_race_is_reported_with_its_reason() {
    const BEFORE_CHECK: &str = "A timer waits at least 1 ms";
    for (source, out, reason) in [
        ("setImmediate(log, 'b'); setTimeout(log, 0, 'a')", "a\nb\n", BEFORE_CHECK),
        (
            "setImmediate(() => { setTimeout(log, 0, 'b'); setImmediate(log, 'a'); })",
            "a\nb\n",
            BEFORE_CHECK,
        ),
        (
            "setTimeout(() => setTimeout(log, 1, 'b'), 1); setTimeout(log, 3, 'c')",
            "b\nc\n",
            "counts from the moment",
        ),
        (
            "fs.readFile(__filename, () => log('a')); setTimeout(log, 5, 'b')",
            "a\nb\n",
            "another thread",
        ),
        ("setTimeout(log, 2, 'b'); setTimeout(log, 1, 'a')", "a\nb\n", "counts from the moment"),
        (
            "setTimeout(log, 5, 'c'); log('a'); setTimeout(log, 0, 'b')",
            "a\nb\nc\n",
            "first console.log",
        ),
        (
            "setTimeout(() => setImmediate(log, 'b')); setTimeout(log, 0, 'a')",
            "a\nb\n",
            BEFORE_CHECK,
        ),
        (
            "let n; setTimeout(() => n = 1); setImmediate(() => n = 2); setTimeout(() => log(n), 50)",
            "2\n",
            BEFORE_CHECK,
        ),
        (
            "const t = setTimeout(log, 0, 'a'); setImmediate(() => clearTimeout(t))",
            "a\n",
            BEFORE_CHECK,
        ),
        ("for (const n of 'ab') fs.readFile(__filename, () => log(n))", "a\nb\n", "another thread"),
    ] {
        let ran = run(&format!("{PRELUDE}{source}"));
        assert_eq!((ran.status, &*ran.out), (0, out), "{source}");
        assert!(ran.err.starts_with("Race:") && ran.err.contains(reason), "{source}: {ran:?}");
    }
    let ran = run("setTimeout(console.log, 0, 'a');\nsetImmediate(console.log, 'b');");
    assert!(ran.err.contains(r#""a", from the timer at line 1"#), "{ran:?}");
    assert!(ran.err.contains(r#""b", from the immediate at line 2"#), "{ran:?}");
}

#[test]
fn a_fixed_order_is_no_race() {
    for source in [
        "fs.readFile(__filename, () => { setTimeout(log, 0, 'b'); setImmediate(log, 'a'); })",
        "setTimeout(() => { setTimeout(log, 0, 'b'); setImmediate(log, 'a'); })",
        "setTimeout(log, 0, 'a'); setTimeout(log, 0, 'b')",
        "setTimeout(log, 0, 'a'); setImmediate(log, 'b'); for (const t = Date.now(); Date.now() < t + 5;);",
        "setTimeout(log, 0, 'a'); setImmediate(log, 'b'); for (let n = 0; n < 1e9; n++);",
        "setTimeout(log, 0, 'a'); setImmediate(log, 'b'); for (let n = 0, m = 0; n < 3e6; n++) m += n;",
        "setTimeout(log, 0, 'a'); setImmediate(log, 'b'); for (var n = 0; n <= 10 ** 9; ++n) {}",
        "setTimeout(() => {}); setImmediate(log, 'a'); setImmediate(log, 'b')",
        "fs.readFile(__filename, () => log('b')); setImmediate(log, 'a')",
    ] {
        let ran = run(&format!("{PRELUDE}{source}"));
        assert_eq!((&*ran.out, &*ran.err), ("a\nb\n", ""), "{source}");
    }
}

#[test]
fn times_and_random_numbers_are_no_race() {
    let ran = run("for (let n = 0; n < 9; n++) {
        setTimeout(() => console.log(String(performance.now() - 999).padStart(9)), 50 * Math.ceil(Math.random() * 9) + 500 * (n % 2));
    }");
    assert_eq!((ran.out.lines().count(), &*ran.err), (9, ""));
}

#[test]
fn overdue_timers_that_node_would_run_together_are_pointed_out() {
    let ran = run("const busy = () => { for (const t = Date.now(); Date.now() < t + 100;); };
        setTimeout(console.log, 10, 'a');
        setTimeout(console.log, 50, 'b'); busy();
        setTimeout(console.log, 10, 'c'); busy();");
    let note = "Node differs here: it runs the timer at line 4 before the timer at line 3.";
    assert!(ran.out == "a\nb\nc\n" && ran.err.starts_with(note), "{ran:?}");
}
