//! What other systems do, and what Linux does only by accident. This program defines some of libc's
//! functions itself, so that they can give those answers.

#![cfg(target_os = "linux")]
#![allow(unsafe_code, reason = "it defines C symbols and makes system calls")]

#[path = "../system/kit.rs"]
#[allow(dead_code, reason = "it is another target's")]
mod kit;
#[path = "../system/os.rs"]
#[allow(dead_code, reason = "it is another target's")]
mod os;
#[path = "../support/mod.rs"]
mod support;

mod children;
mod inherited;
mod names;
mod readiness;

fn set_errno(error: libc::c_int) {
    // SAFETY: the call has no conditions.
    let errno = unsafe { libc::__errno_location() };
    // SAFETY: it points to this thread's `errno`.
    unsafe { *errno = error };
}

/// Lowers the limit on descriptors for the whole process.
fn limit_descriptors(most: u64) {
    use rustix::process::{Resource, Rlimit, setrlimit};
    setrlimit(Resource::Nofile, Rlimit { current: Some(most), maximum: Some(most) }).unwrap();
}

fn take_all_descriptors() -> Vec<std::fs::File> {
    std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect()
}
