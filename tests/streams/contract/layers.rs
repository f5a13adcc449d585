//! Layers of a library's own, and close hooks beside the user's.

use std::io::{self, Read, Write};

use phaseloop::extend::{Layer, Wire};
use phaseloop::{ErrorKind, Loop, Stream, StreamTimeout, TcpListener};

use crate::kit::*;
use crate::support::{Trace, ms, real_loop, virtual_loop};

/// Both sides first send their key. Then each adds its own to all that it writes, and ends with it.
struct Shift {
    ours: u8,
    theirs: Option<u8>,
    output: Vec<u8>,
}

fn shift(key: u8) -> Shift {
    Shift { ours: key, theirs: None, output: vec![key] }
}

impl Layer for Shift {
    fn handshake(&mut self, wire: &mut Wire) -> io::Result<()> {
        self.flush(wire)?;
        let mut key = [0];
        wire.read_exact(&mut key)?;
        self.theirs = Some(key[0]);
        Ok(())
    }

    fn read(&mut self, wire: &mut Wire, buffer: &mut [u8]) -> io::Result<usize> {
        let (count, key) = (wire.read(buffer)?, self.theirs.unwrap());
        buffer[..count].iter_mut().for_each(|byte| *byte = byte.wrapping_sub(key));
        Ok(count)
    }

    fn write(&mut self, _: &mut Wire, bytes: &[u8]) -> io::Result<usize> {
        assert!(bytes != b"panic", "a bug in the layer");
        let bytes = &bytes[..bytes.len().min(1 << 16)];
        self.output.extend(bytes.iter().map(|byte| byte.wrapping_add(self.ours)));
        Ok(bytes.len())
    }

    fn flush(&mut self, wire: &mut Wire) -> io::Result<()> {
        while !self.output.is_empty() {
            self.output.drain(..wire.write(&self.output)?);
        }
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()> {
        self.output.push(b'$'.wrapping_add(self.ours));
        Ok(())
    }
}

#[test]
fn a_layer_carries_more_than_the_system_holds_and_ends_once() {
    on_each_transport(|lp, ends| {
        let (client, conn) = ends(lp);
        client.add_layer(lp, shift(3), connected);
        conn.add_layer(lp, shift(200), connected);
        let (received, verdict) = (reading_slowly(lp, conn, ms(0), |_| {}), closing(lp, client));
        client.write(lp, pattern(4 * PLENTY));
        client.close(lp);
        finish(lp);
        verdict.take().unwrap();
        received.assert_is(&[pattern(4 * PLENTY), b"$".into()].concat());
    });
}

#[test]
fn layers_stack_on_a_stream_that_is_still_connecting() {
    let (lp, trace) = (&mut real_loop(), Trace::default());
    let listener = TcpListener::bind(lp, "127.0.0.1:0", |lp, conn| {
        conn.add_layer(lp, shift(1), connected);
        conn.add_layer(lp, shift(2), move |lp, _| echo(lp, conn));
    });
    let listener = listener.unwrap();
    let note = |step: &'static str| {
        let trace = trace.clone();
        move |lp: &mut Loop, conn: Result<Stream, _>| {
            trace.push(format!("{step} {:?}", conn.unwrap().layer::<Shift>(lp).unwrap().theirs));
        }
    };
    let client = Stream::connect(lp, listener.local_addr(lp).unwrap(), note("connect"));
    client.add_layer(lp, shift(10), note("lower"));
    client.add_layer(lp, shift(20), note("upper"));
    client.write(lp, "hello");
    let received = reading(lp, client);
    run_until(lp, |_| received.len() == 5);
    assert_eq!(received.text(), "hello");
    assert_eq!(trace.take(), ["connect Some(2)", "lower Some(2)", "upper Some(2)"]);
}

#[test]
fn a_layer_gets_the_input_that_came_with_the_line_before_it() {
    let lp = &mut virtual_loop();
    let ((near, far), trace) = (pair(lp), Trace::default());
    let heard = trace.clone();
    near.on_line(lp, 80, move |lp, line| match line {
        "start" => near.add_layer(lp, shift(0), connected),
        _ => heard.push(line),
    });
    far.write(lp, "start\n\x01ij\x0b");
    settle(lp);
    assert_eq!(trace.take(), ["hi"]);
}

#[test]
fn a_panic_or_a_silent_peer_fails_only_that_stream() {
    let lp = &mut virtual_loop();
    let ((near, far), opened) = (pair(lp), Slot::new());
    near.set_timeout(lp, StreamTimeout::Handshake, secs(3));
    near.add_layer(lp, shift(1), opened.callback());
    assert_eq!(opened.wait(lp).unwrap_err().kind(), ErrorKind::TimedOut);
    far.abort(lp);

    let (near, far) = pair(lp);
    far.write(lp, [0]);
    near.add_layer(lp, shift(1), connected);
    let error = writing(lp, near, "panic").wait(lp).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Panicked && error.to_string().contains("a bug in the layer")
    );
}

#[test]
fn close_hooks_add_up_and_on_close_still_replaces() {
    let lp = &mut virtual_loop();
    let ((near, _far), trace) = (pair(lp), Trace::default());
    let note = |who: &'static str| {
        let trace = trace.clone();
        move |_: &mut Loop, result: Result<(), phaseloop::Error>| {
            trace.push(format!("{who}: {}", result.unwrap_err().kind()));
        }
    };
    near.on_close(lp, note("replaced"));
    near.add_close_hook(lp, note("pool"));
    near.on_close(lp, note("user"));
    near.add_close_hook(lp, note("metrics"));
    near.abort(lp);
    settle(lp);
    near.add_close_hook(lp, note("late"));
    settle(lp);
    assert_eq!(
        trace.take(),
        ["pool: aborted", "metrics: aborted", "user: aborted", "late: closed"]
    );
}
