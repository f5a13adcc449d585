//! A server of static files on phaseloop, which sends them without a copy.

use std::path::PathBuf;

use peers::arguments::argument;
use peers::echo::{announce, listen_address};
use phaseloop::http::{Files, Router};
use phaseloop::{Failure, Loop};

fn main() -> Result<(), Failure> {
    let lp = &mut Loop::new()?;
    let files = Files::new(argument::<PathBuf>(2, "the folder to serve")).zero_copy(true);
    let listener =
        Router::new().files("/static", files).into_server()?.bind(lp, listen_address())?;
    announce(listener.local_addr(lp).expect("the listener is open"));
    Ok(lp.run()?)
}
