//! `simulate --seed N | --seeds N`: a client, a gateway and a flaky backend, on a faulty network.
//!
//! `--seed` prints the trace of one run. `--seeds` checks the invariants on the first N seeds.

mod system;

use std::io::{self, Write};
use std::process::ExitCode;

use bpaf::{Parser, construct, long};
use phaseloop::Failure;
use phaseloop::sim::{self, Sim};

#[derive(Clone)]
enum Run {
    One(u64),
    First(u64),
}

fn main() -> ExitCode {
    let one = long("seed").help("print the trace of this run").argument("N").map(Run::One);
    let many = long("seeds").help("check the first N seeds").argument("N");
    let many = many.guard(|&count| count > 0, "at least 1").map(Run::First);
    let outcome = match construct!([many, one]).fallback(Run::One(0)).run() {
        Run::One(seed) => show(seed),
        Run::First(count) => check(count),
    };
    if let Err(failure) = outcome {
        eprintln!("{}", failure.into_error());
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn show(seed: u64) -> Result<(), Failure> {
    let sim = Sim::new(seed);
    let outcome = system::scenario(&sim);
    match io::stdout().write_all(sim.trace().as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => outcome,
    }
}

fn check(count: u64) -> Result<(), Failure> {
    let mut checked = 0;
    sim::search(0..count, |sim| {
        checked += 1;
        system::scenario(sim)
    })?;
    Ok(writeln!(io::stdout(), "seeds checked: {checked}; the invariants hold")?)
}
