//! Makes the system calls and the callbacks that the machine asks for.
//! `syncing` is at the bottom, and `serving` at the top.

mod dialing;
mod receiving;
mod sending;
mod serving;
mod syncing;
