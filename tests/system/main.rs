//! Thread pools, files, stdio, names, UDP, signals, child processes, file watching and services.

#[path = "../support/mod.rs"]
mod support;

mod child_scopes;
mod children;
#[cfg(target_os = "linux")]
mod eyeballs;
mod file_order;
mod file_streams;
mod files;
mod job_scopes;
mod kit;
mod listing;
mod names;
mod os;
mod pools;
mod services;
mod shutdown;
mod signals;
mod stdio;
mod terminals;
mod udp;
#[cfg(target_os = "linux")]
mod udp_batches;
#[cfg(target_os = "linux")]
mod udp_queue;
#[cfg(feature = "watch")]
mod watching;
