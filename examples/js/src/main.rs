//! Runs a Node.js script on phaseloop, and explains the order of its callbacks.
//!
//! Boa runs the JavaScript, and every callback waits in one of the loop's own queues. `bindings`
//! gives scripts those queues, and `node` builds Node's API on them, in JavaScript.

mod bindings;
mod clock;
mod diagnosis;
mod endings;
mod entry;
mod failures;
mod host;
mod labels;
mod marks;
mod promises;
mod race;
mod run;
mod sources;
mod syntax;
mod trace;

use std::error::Error;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::{panic, thread};

use bpaf::{Parser, construct, long, positional};
use clock::Pace;
use run::Plan;

/// Boa's parser and its built-in functions recurse on the thread's stack.
const STACK_BYTES: usize = 512 << 20;

struct Options {
    explain: bool,
    html: Option<PathBuf>,
    file: PathBuf,
}

fn main() -> ExitCode {
    let explain = long("explain").help("print each step, and why it ran then").switch();
    let html = long("html").help("write a page to step through").argument("OUT").optional();
    let file = positional("FILE").help("a CommonJS script");
    let options = construct!(Options { explain, html, file }).to_options();
    let options = options.descr("Runs a Node.js script on phaseloop.").run();
    // `failures` explains Boa's own assertions.
    let usual_hook = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !info.location().is_some_and(|place| place.file().contains("boa_engine")) {
            usual_hook(info);
        }
    }));
    let work = move || {
        run_script(&options).unwrap_or_else(|error| {
            eprintln!("{error}");
            2
        })
    };
    let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn(work);
    ExitCode::from(thread.expect("no thread could be started").join().unwrap_or(2))
}

fn run_script(Options { explain, html, file }: &Options) -> Result<u8, Box<dyn Error>> {
    let main = sources::read(file).map_err(|e| format!("cannot read {}: {e}", file.display()))?;
    if html.as_ref().is_some_and(|it| it.canonicalize().is_ok_and(|it| it == main.path)) {
        return Err("--html would overwrite the script; give the page another name".into());
    }
    let records = *explain || html.is_some();
    let plan = Plan {
        main: &main,
        pace: Pace::USUAL,
        seed: RandomState::new().hash_one(()),
        // The marks of a recording are instructions too.
        instructions: endings::MOST_INSTRUCTIONS * if records { 3 } else { 1 },
        call_depth: endings::MOST_CALL_DEPTH,
        prints: true,
        records,
    };
    let mut outcome = run::run(plan)?;
    if let Some(ending) = diagnosis::find(plan, &outcome)? {
        outcome.ending = ending;
    }
    let race = race::find(plan, &outcome)?;
    let split_list = race::find_split_list(&outcome.trace);
    if let Some(explanation) = outcome.explanation.as_ref().filter(|_| *explain) {
        // A reader that has gone, such as `head`, is no fault of the script's.
        _ = writeln!(io::stdout(), "\n{explanation}");
    }
    let notes = Vec::from_iter(outcome.ending.message.into_iter().chain(race).chain(split_list));
    notes.iter().for_each(|note| eprintln!("{note}"));
    if let Some((path, explanation)) = html.as_ref().zip(outcome.explanation) {
        let explanation = notes.into_iter().fold(explanation, |all, note| all.note(note));
        let written = File::create(path).and_then(|file| explanation.write_html(file));
        written.map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        eprintln!("wrote {}", path.display());
    }
    Ok(outcome.ending.status)
}
