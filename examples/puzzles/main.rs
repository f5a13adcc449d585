//! The ordering puzzles of `docs/ordering.md`: lists them, runs one, explains it, or quizzes you.

mod cases;
mod promise;
mod quiz;
mod trace;

use std::env;
use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;

use bpaf::{ParseFailure, Parser, construct, long, positional};
use cases::{PUZZLES, Puzzle};
use phaseloop::Failure;

const USAGE: &str = "\
Run one:       cargo run --example puzzles -- NAME
Explain one:   cargo run --example puzzles -- NAME --explain
Explore one:   cargo run --example puzzles -- NAME --html OUT.html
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

#[derive(Clone)]
enum Mode {
    Run,
    List,
    Quiz,
    Explain,
    Html(PathBuf),
}

fn run() -> Result<ExitCode, Failure> {
    let listing = long("list").help("list the puzzles").req_flag(Mode::List);
    let quiz = long("quiz").help("predict the order yourself").req_flag(Mode::Quiz);
    let explain = long("explain").help("print each step").req_flag(Mode::Explain);
    let html = long("html").help("write a page to step through").argument("OUT").map(Mode::Html);
    let mode = construct!([listing, quiz, explain, html]).fallback(Mode::Run);
    let tidy = |word: String| word.trim().to_lowercase().replace(['_', ' '], "-");
    let words = positional("NAME").map(tidy).many();
    // Letter case matters only in the path.
    let typed = Vec::from_iter(env::args_os().skip(1).map(|word| match word.to_str() {
        Some(flag) if flag.starts_with("--") && !flag.contains('=') => {
            flag.trim().to_lowercase().into()
        }
        _ => word,
    }));
    let (mode, words) = match construct!(mode, words).to_options().run_inner(&typed[..]) {
        Ok(parsed) => parsed,
        Err(ParseFailure::Stderr(mistake)) => return Err(format!("{mistake}\n{USAGE}").into()),
        Err(_help) => return Ok(list()),
    };
    let puzzle = || find(&words.join("-"));
    match (mode, words.is_empty()) {
        (Mode::List, _) | (Mode::Run, true) => return Ok(list()),
        (Mode::Quiz, true) => {
            return quiz::ask_all(PUZZLES.iter().filter(|it| it.set_up.is_some()));
        }
        (Mode::Quiz, false) => return quiz::ask_all([puzzle()?]),
        (_, true) => return Err(format!("name a puzzle\n{USAGE}").into()),
        (Mode::Run, false) => trace::print(&trace::record(puzzle()?)?.0),
        (Mode::Explain, false) => print!("{}", trace::record(puzzle()?)?.1),
        (Mode::Html(path), false) => {
            let (_, explanation) = trace::record(puzzle()?)?;
            let written = File::create(&path).and_then(|file| explanation.write_html(file));
            written.map_err(|error| format!("cannot write {}: {error}", path.display()))?;
            println!("wrote {}", path.display());
        }
    }
    Ok(ExitCode::SUCCESS)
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
