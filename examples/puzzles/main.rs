//! The ordering puzzles of `docs/ordering.md`: lists them, runs one, or quizzes you on it.

mod cases;
mod quiz;
mod trace;

use std::env;
use std::process::ExitCode;

use bpaf::{ParseFailure, Parser, construct, long, positional};
use cases::{PUZZLES, Puzzle};
use phaseloop::Failure;

const USAGE: &str = "\
Run one:       cargo run --example puzzles -- NAME
Predict one:   cargo run --example puzzles -- NAME --quiz
Predict all:   cargo run --example puzzles -- --quiz";

const WITH_WEB: &str = "cargo run --features web --example puzzles --";

fn main() -> ExitCode {
    match run() {
        Ok(code) => code,
        Err(failure) => {
            eprintln!("{}", failure.into_error());
            ExitCode::from(2)
        }
    }
}

fn run() -> Result<ExitCode, Failure> {
    let wants_list = long("list").help("list the puzzles").switch();
    let wants_quiz = long("quiz").help("predict the order yourself").switch();
    let words = positional("NAME").map(|it: String| it.replace(['_', ' '], "-")).many();
    let typed: Vec<_> =
        env::args_os().skip(1).map(|it| it.to_string_lossy().trim().to_lowercase()).collect();
    let parser = construct!(wants_list, wants_quiz, words).to_options();
    let (wants_list, wants_quiz, words) = match parser.run_inner(&typed[..]) {
        Ok(parsed) => parsed,
        Err(ParseFailure::Stderr(mistake)) => return Err(format!("{mistake}\n{USAGE}").into()),
        Err(_help) => return Ok(list()),
    };
    match (words.is_empty(), wants_quiz) {
        _ if wants_list => Ok(list()),
        (true, false) => Ok(list()),
        (true, true) => quiz::ask_all(PUZZLES.iter().filter(|puzzle| puzzle.set_up.is_some())),
        (false, true) => quiz::ask_all([find(&words.join("-"))?]),
        (false, false) => {
            trace::print(&trace::record(find(&words.join("-"))?)?);
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn list() -> ExitCode {
    for puzzle in PUZZLES {
        let mark = if puzzle.set_up.is_some() { ' ' } else { '*' };
        println!("{:<20} {mark} {}", puzzle.name, puzzle.question());
    }
    println!("\n{USAGE}");
    if PUZZLES.iter().any(|puzzle| puzzle.set_up.is_none()) {
        println!("* needs `web`: {WITH_WEB} NAME");
    }
    ExitCode::SUCCESS
}

fn find(name: &str) -> Result<&'static Puzzle, Failure> {
    match PUZZLES.iter().find(|puzzle| puzzle.name == name) {
        Some(puzzle) if puzzle.set_up.is_some() => Ok(puzzle),
        Some(_) => Err(format!("{name} needs the `web` feature: {WITH_WEB} {name}").into()),
        None => {
            let names: Vec<_> = PUZZLES.iter().map(|puzzle| puzzle.name).collect();
            Err(format!("no puzzle is called {name}; there are: {}", names.join(", ")).into())
        }
    }
}
