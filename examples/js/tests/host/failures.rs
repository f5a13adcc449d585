//! What goes wrong in a script is named, with its line.

use crate::{HOST, run, run_in, run_with};

#[track_caller]
fn assert_fails(source: &str, line: usize, message: &str) {
    let ran = run(source);
    let quoted = source.lines().nth(line - 1).unwrap().trim();
    assert!(ran.err.starts_with(&format!("script.js:{line}\n    {quoted}\n")), "{ran:?}");
    assert!(ran.status == 1 && ran.err.contains(message), "{ran:?}");
    assert!(!ran.out.contains("never") && !ran.err.contains("panicked"), "{ran:?}");
}

#[test]
fn a_syntax_error_runs_nothing() {
    for (rest, line, message) in [
        ("let b = ;\n", 2, "SyntaxError: unexpected token ';'"),
        ("function f() {\nf()\n", 3, "unexpected end of input"),
        ("f('a\n)\n;", 2, "unterminated string"),
        ("const a = 1;\nconst a = 2;", 3, "'a' has already been declared"),
        ("class A {}\nclass A {}", 3, "'A' has already been declared"),
        ("function f() {}\nconst { f } = {};", 3, "'f' has already been declared"),
        ("})\n;\n;", 2, "unexpected token '}'"),
        ("import fs from 'fs';", 2, "Only CommonJS"),
        ("const a = await 1;", 2, "only inside an async function"),
    ] {
        assert_fails(&format!("console.log('never');\n{rest}"), line, message);
    }
}

#[test]
fn an_exception_or_a_rejection_ends_the_script() {
    for (rest, line, message) in [
        ("function f() {\nnull.x;\n}\nprocess.nextTick(f)", 3, "Uncaught TypeError"),
        ("setImmediate(() => {\n;\nthrow 'text';\n})", 4, "Uncaught 'text'"),
        (
            "function f() {\nconst a = [1][0];\nconst b = missing;\n}\nf()",
            4,
            "missing is not defined",
        ),
        (";\nconst { a } = undefined;", 3, "Cannot destructure"),
        ("(async () => {\nawait 1;\nconst [a] = 5;\n})()", 4, "is not iterable"),
        (";\nPromise.reject(5);", 3, "Unhandled promise rejection: 5"),
        ("(async () => {\nawait 1;\nthrow 4;\n})()", 4, "Unhandled promise rejection: 4"),
        (
            "(async () => {\nawait 1;\nthrow new RangeError('r');\n})()",
            4,
            "rejection: RangeError: r",
        ),
        ("require('express');", 2, "Cannot find module 'express'"),
        ("require('./absent');", 2, "Cannot find module './absent'"),
        ("require('fs').writeFileSync('a', 'b');", 2, "fs.writeFileSync is not available here"),
        ("require('net').connect(80, 'elsewhere.invalid');", 2, "only to its own servers"),
        ("console.table([]);", 2, "console.table is not available here"),
        ("fetch;", 2, "Node has it, but it is not available here"),
        ("setTimeout(undefined);", 2, "must be of type function"),
        ("function f() { f(); }\nf();", 2, "Maximum call stack size exceeded"),
    ] {
        assert_fails(
            &format!("setTimeout(() => console.log('never'), 50);\n{rest}"),
            line,
            message,
        );
    }
}

#[test]
fn a_stack_overflow_after_an_await_is_not_lost() {
    assert_fails(
        "function f() { f(); }\n(async () => {\nawait 1; f();\n})();",
        3,
        "Maximum call stack",
    );
    let ran = run("(async () => { await 1; let n = 0; while (n < 1e5) n++; console.log(n); })()");
    assert_eq!((ran.status, &*ran.out, &*ran.err), (0, "100000\n", ""));
}

#[test]
fn an_endless_loop_is_stopped() {
    let source = "let done = false;\nsetTimeout(() => console.log('never'));\nwhile (!done) {}";
    assert_fails(source, 3, "a loop that never ends");
}

#[test]
fn an_endless_loop_in_an_async_generator_is_stopped() {
    assert_fails("(async function* () {\nawait 1;\nwhile (true);\n})().next()", 3, "never ends");
}

#[test]
fn an_endless_chain_of_microtasks_is_stopped() {
    let source =
        "setTimeout(() => console.log('never'));\n(async () => {\nfor (;;) await 0;\n})();";
    let ran = run_with(source, &["--explain"]);
    assert!(ran.status == 1 && ran.err.starts_with("script.js:3\n"), "{}", ran.err);
    assert!(ran.err.contains("starves every timer") && !ran.out.starts_with("never"));
    assert!(ran.out.ends_with("only its first 5000 steps were kept.\n\n"));
}

#[test]
fn a_script_that_node_would_never_leave_is_stopped() {
    assert_fails(";\nsetInterval(() => {}, 1000);", 2, "was never cleared");
    assert_fails(
        ";\nrequire('net').createServer().listen(80);",
        2,
        "a server or socket is still open",
    );
    assert_fails(
        "function again() {\nsetImmediate(again);\n}\nagain();",
        2,
        "keeps scheduling more",
    );
}

#[test]
fn the_script_chooses_its_exit_status() {
    for (source, status) in [
        ("process.exitCode = 3", 3),
        ("try { process.exit(4); } finally { console.log('never'); }", 4),
        ("(async () => { await 0; process.exit(5); })(); setImmediate(console.log)", 5),
        ("process.on('uncaughtException', () => {}); throw 1", 0),
    ] {
        let ran = run(source);
        assert_eq!((ran.status, &*ran.out, &*ran.err), (status, "", ""), "{source}");
    }
}

#[test]
fn a_mistake_on_the_command_line_is_named() {
    for (ran, message) in [
        (run_in(tempfile::tempdir().unwrap().path(), HOST, &["a.js"]), "cannot read a.js"),
        (run_with("", &["--html", "./script.js"]), "would overwrite the script"),
        (run_with("", &["--html", "absent/page.html"]), "cannot write absent/page.html"),
    ] {
        assert!(ran.status == 2 && ran.err.contains(message), "{ran:?}");
    }
}
