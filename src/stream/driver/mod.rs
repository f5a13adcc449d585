//! Makes the system calls and the callbacks that the machine asks for.
//! `syncing` and `ending` are at the bottom, and `serving` at the top.

mod dialing;
mod ending;
mod handshakes;
mod latecomers;
mod leaving;
mod pacing;
mod receiving;
mod relaying;
mod sending;
mod serving;
mod syncing;
