//! What streams promise on any network. These tests have phaseloop on both ends, and use no std
//! socket, descriptor or system call. `tests/sim` runs them again on the simulated network, so
//! they get their loops only from `crate::support` and `crate::network`.

mod addresses;
mod closing;
mod cuts;
mod drains;
mod faults;
mod framing;
mod layers;
mod listeners;
mod losses;
mod messages;
mod pipes;
mod reading;
mod timeouts;
mod writing;
