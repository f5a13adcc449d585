//! The output is Node's. `scripts.jsonl` and the `.out` files were recorded from Node 24.16.0.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::{HOST, run, run_in, run_with};

/// A recorded run executes marked code, so it has to be checked too.
const MODES: [(&[&str], &str); 2] = [(&[], ""), (&["--html", "/dev/null"], "wrote /dev/null\n")];

#[test]
fn the_corpus_prints_what_node_printed_and_has_no_race() {
    let corpus = include_str!("../scripts.jsonl");
    assert_eq!(corpus.lines().count(), 100);
    for case in corpus.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        for (flags, err) in MODES {
            let ran = run_with(case["source"].as_str().unwrap(), flags);
            assert_eq!(Value::from_iter(ran.out.lines()), case["expect"], "{}", case["name"]);
            assert_eq!((ran.status, &*ran.err), (0, err), "{}", case["name"]);
        }
    }
}

fn check_samples(program: &str, flags: &[&str], err: &str, tries: usize) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/node");
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let scripts = Vec::from_iter(paths.filter(|path| path.extension().unwrap() == "js"));
    assert!(!scripts.is_empty());
    for script in scripts {
        let expected = fs::read_to_string(script.with_extension("out")).unwrap();
        let run = || run_in(&folder, program, &[&[script.to_str().unwrap()], flags].concat());
        let ran = (1..tries).map(|_| run()).find(|ran| ran.out == expected).unwrap_or_else(run);
        assert_eq!(ran.out, expected, "{script:?}");
        assert_eq!((ran.status, &*ran.err), (0, err), "{script:?}");
    }
}

#[test]
fn the_samples_print_what_node_printed() {
    MODES.into_iter().for_each(|(flags, err)| check_samples(HOST, flags, err, 1));
}

#[test]
#[ignore = "needs Node 24"]
fn node_still_prints_the_samples() {
    // Node is on the real clock, so a busy machine can make a run late.
    check_samples("node", &[], "", 5);
}

#[test]
fn the_ordering_guides_twins_print_what_its_puzzles_do() {
    let blocks = Vec::from_iter(
        include_str!("../../../../docs/ordering.md").split("```").skip(1).step_by(2),
    );
    let mut checked = 0;
    for pair in blocks.windows(2) {
        let Some((twin, session)) =
            pair[0].strip_prefix("js\n").zip(pair[1].strip_prefix("console\n"))
        else {
            continue;
        };
        let labels =
            Vec::from_iter(session.lines().skip(2).filter_map(|row| row.split(' ').next_back()));
        assert_eq!(Vec::from_iter(run(twin).out.lines()), labels, "{twin}");
        checked += 1;
    }
    assert!(checked >= 9, "{checked}");
}

#[test]
fn a_script_may_be_saved_in_any_usual_way() {
    let saved =
        "\u{feff}#!/usr/bin/env node\r\nconsole.log(`a\r\nb`)\r\nmissing() // no final newline";
    let ran = run(saved);
    assert_eq!(ran.out, "a\nb\n");
    assert!(
        ran.err.starts_with("script.js:4\n    missing() // no final newline\nUncaught"),
        "{ran:?}"
    );
}

#[test]
fn a_long_timeout_takes_no_real_time() {
    let ran = run("const t = Date.now(); setTimeout(() => console.log(Date.now() - t), 864e5)");
    assert_eq!((ran.status, &*ran.out), (0, "86400000\n"));
}

#[test]
fn a_script_can_require_its_own_files() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, text| fs::write(folder.path().join(name), text).unwrap();
    write(
        "main.js",
        "console.log(require('./data').n, require.main === module); require('./lib')()",
    );
    write("data.json", r#"{"n": 7}"#);
    write("lib.js", "module.exports = () => {\n  throw new Error('in lib');\n};");
    let ran = run_in(folder.path(), HOST, &["main.js"]);
    assert_eq!(ran.out, "7 true\n");
    assert!(ran.err.contains("lib.js:2\n    throw new Error('in lib');\n"), "{ran:?}");
}
