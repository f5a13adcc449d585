//! Runs the program as a student would.

mod explaining;
mod failures;
mod node;
mod races;

use std::fs;
use std::path::Path;
use std::process::Command;

#[derive(Debug)]
struct Run {
    status: i32,
    out: String,
    err: String,
}

fn run_in(folder: &Path, program: &str, arguments: &[&str]) -> Run {
    let output = Command::new(program).args(arguments).current_dir(folder).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run {
        status: output.status.code().unwrap(),
        out: text(output.stdout),
        err: text(output.stderr),
    }
}

const HOST: &str = env!("CARGO_BIN_EXE_phaseloop-js");

/// Runs `source` as `script.js`, in a folder of its own.
fn run_with(source: &str, flags: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("script.js"), source).unwrap();
    run_in(folder.path(), HOST, &[&["script.js"], flags].concat())
}

fn run(source: &str) -> Run {
    run_with(source, &[])
}
