//! One seed is one run, in any process and any build.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use phaseloop::sim::Sim;

use crate::ourselves::system::scenario;
use crate::program::build;

fn trace(seed: u64) -> String {
    let sim = Sim::new(seed);
    scenario(&sim).unwrap();
    sim.trace()
}

/// The `simulate` example, built with a profile.
fn build_example(profile: &str) -> PathBuf {
    build(&["--example=simulate", "--profile", profile]).remove("simulate").unwrap()
}

static DEV_EXAMPLE: LazyLock<PathBuf> = LazyLock::new(|| build_example("dev"));

fn example() -> Command {
    let mut command = Command::new(&*DEV_EXAMPLE);
    command.env_remove("PHASELOOP_SEED");
    command
}

fn texts(Output { stdout, stderr, .. }: Output) -> [String; 2] {
    [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap())
}

#[test]
fn a_seed_gives_one_trace_and_no_two_seeds_give_the_same() {
    let traces: Vec<String> = (0..30).map(trace).collect();
    assert!((0..30).map(trace).eq(traces.iter().cloned()));
    assert_eq!(traces.iter().collect::<BTreeSet<_>>().len(), 30);
}

fn assert_example_agrees(program: &Path) {
    for seed in (0..20).chain([u64::MAX]) {
        let [printed, _] =
            texts(Command::new(program).args(["--seed", &seed.to_string()]).output().unwrap());
        // The two programs name their common source file by different paths.
        assert!(printed == trace(seed).replace("tests/sim/../../", ""), "seed {seed} differs");
    }
}

#[test]
fn another_process_gives_the_same_trace() {
    assert_example_agrees(&DEV_EXAMPLE);
}

#[test]
#[ignore = "it needs a release build; .ci/run includes it"]
fn a_release_build_gives_the_same_trace() {
    assert_example_agrees(&build_example("release"));
}

#[test]
fn the_variable_replays_one_seed_with_its_trace() {
    let run =
        |seed: &str| example().args(["--seeds", "5"]).env("PHASELOOP_SEED", seed).output().unwrap();
    assert_eq!(texts(run("")), ["seeds checked: 5; the invariants hold\n", ""]);
    let [summary, replayed] = texts(run("77"));
    assert_eq!(summary, "seeds checked: 1; the invariants hold\n");
    assert!(replayed == trace(77).replace("tests/sim/../../", ""));
    let malformed = run("x");
    assert!(!malformed.status.success() && texts(malformed)[1].contains("must be a whole number"));
}

#[test]
fn the_example_refuses_bad_arguments() {
    for arguments in [&["--seeds", "0"][..], &["--seed", "-1"], &["--seed"], &["--sed", "1"]] {
        assert_eq!(example().args(arguments).output().unwrap().status.code(), Some(1));
    }
    let not_text = example().arg("--seed").arg(OsStr::from_bytes(b"\xff")).output();
    assert_eq!(not_text.unwrap().status.code(), Some(1));
}
