//! The browser's model, beyond what the recorded traces cover.

#[path = "../support/mod.rs"]
mod support;

mod closing;
mod events;
mod frames;
mod idle;
mod tasks;

use phaseloop::Loop;
use phaseloop::web::Window;
use support::{Trace, ms, virtual_loop};

/// A window that draws every 10 ms, on the virtual clock.
fn stage() -> (Loop, Window, Trace) {
    let mut lp = virtual_loop();
    let window = Window::new(&mut lp);
    window.set_frame_interval(&mut lp, ms(10)).unwrap();
    (lp, window, Trace::default())
}

/// Keeps the window's first queue from ever emptying, with `count` tasks of 1 ms each.
fn flood(lp: &mut Loop, window: Window, count: u32) {
    if count > 0 {
        window.post_task(lp, phaseloop::web::Priority::UserBlocking, move |lp| {
            lp.block_for(ms(1));
            flood(lp, window, count - 1);
        });
    }
}
