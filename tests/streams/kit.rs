//! Connected streams, and ways to see what their callbacks were given.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{env, process};

use phaseloop::{Error, Loop, RunMode, Stream, TcpListener, Timeout, UnixListener};

use crate::support::{PATIENCE, assert_nothing_left, real_loop};
pub(crate) use crate::support::{Slot, secs, settle};

/// More than the buffers of a Unix socket hold.
pub(crate) const PLENTY: usize = 2 << 20;

/// Bytes whose period is prime, so that a lost or swapped block shows.
pub(crate) fn pattern(length: usize) -> Vec<u8> {
    let mut bytes = (0..=250).collect::<Vec<u8>>().repeat(length / 251 + 1);
    bytes.truncate(length);
    bytes
}

fn watchdog(lp: &mut Loop) -> Timeout {
    lp.set_timeout(PATIENCE, |_| panic!("the test is stuck"))
}

/// Runs the loop to its end, which must leave nothing behind.
#[track_caller]
pub(crate) fn finish(lp: &mut Loop) {
    let watchdog = watchdog(lp);
    watchdog.unref(lp);
    lp.run().unwrap();
    watchdog.close(lp);
    assert_nothing_left(lp);
}

pub(crate) fn run_until(lp: &mut Loop, mut is_done: impl FnMut(&Loop) -> bool) {
    let watchdog = watchdog(lp);
    while !is_done(lp) {
        lp.run_with(RunMode::Once).unwrap();
    }
    watchdog.close(lp);
}

pub(crate) type Verdict = Slot<Result<(), Error>>;

impl<T: 'static> Slot<T> {
    #[track_caller]
    pub(crate) fn wait(&self, lp: &mut Loop) -> T {
        run_until(lp, |_| self.is_set());
        self.take()
    }
}

pub(crate) fn closing(lp: &mut Loop, stream: Stream) -> Verdict {
    let verdict = Slot::new();
    stream.on_close(lp, verdict.callback());
    verdict
}

pub(crate) fn writing(lp: &mut Loop, stream: Stream, bytes: impl AsRef<[u8]>) -> Verdict {
    let verdict = Slot::new();
    stream.write_then(lp, bytes, verdict.callback());
    verdict
}

pub(crate) fn piping(lp: &mut Loop, source: Stream, destination: Stream) -> Verdict {
    let verdict = Slot::new();
    source.pipe_to(lp, destination, verdict.callback());
    verdict
}

#[derive(Clone, Default)]
pub(crate) struct Received(Rc<RefCell<Vec<u8>>>);

impl Received {
    pub(crate) fn push(&self, bytes: &[u8]) {
        self.0.borrow_mut().extend_from_slice(bytes);
    }

    pub(crate) fn len(&self) -> usize {
        self.0.borrow().len()
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        self.0.borrow().clone()
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8(self.bytes()).unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_is(&self, expected: &[u8]) {
        assert_eq!(self.len(), expected.len());
        assert!(*self.0.borrow() == expected, "the bytes differ");
    }
}

pub(crate) fn reading(lp: &mut Loop, stream: Stream) -> Received {
    let received = Received::default();
    let sink = received.clone();
    stream.on_data(lp, move |_, bytes| sink.push(bytes));
    received
}

/// Takes one read, calls `then`, and rests for `gap`.
pub(crate) fn reading_slowly(
    lp: &mut Loop,
    stream: Stream,
    gap: Duration,
    then: impl Fn(&mut Loop) + 'static,
) -> Received {
    let received = Received::default();
    let sink = received.clone();
    stream.on_data(lp, move |lp, bytes| {
        sink.push(bytes);
        then(lp);
        stream.pause(lp);
        lp.set_timeout(gap, move |lp| stream.resume(lp));
    });
    received
}

pub(crate) fn echo(lp: &mut Loop, stream: Stream) {
    stream.on_data(lp, move |lp, bytes| stream.write(lp, bytes));
}

/// A path that nothing else uses. A listener removes its own file.
pub(crate) fn socket_path() -> PathBuf {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let count = COUNT.fetch_add(1, Ordering::Relaxed);
    env::temp_dir().join(format!("phaseloop-{}-{count}", process::id()))
}

pub(crate) fn connected(_: &mut Loop, result: Result<Stream, Error>) {
    result.unwrap();
}

/// A client and its accepted connection. Unix sockets deliver within the write, so they are safe
/// on the virtual clock, which TCP is not.
pub(crate) fn unix_ends(lp: &mut Loop) -> (Stream, Stream) {
    let (path, accepted, dialled) = (socket_path(), Slot::new(), Slot::new());
    let listener = UnixListener::bind(lp, &path, accepted.callback()).unwrap();
    Stream::connect_unix(lp, &path, dialled.callback());
    let ends = (dialled.wait(lp).unwrap(), accepted.wait(lp));
    listener.close(lp);
    ends
}

pub(crate) fn tcp_ends(lp: &mut Loop) -> (Stream, Stream) {
    let (accepted, dialled) = (Slot::new(), Slot::new());
    let listener = TcpListener::bind(lp, "127.0.0.1:0", accepted.callback()).unwrap();
    Stream::connect(lp, listener.local_addr(lp).unwrap(), dialled.callback());
    let ends = (dialled.wait(lp).unwrap(), accepted.wait(lp));
    listener.close(lp);
    ends
}

pub(crate) fn pair(lp: &mut Loop) -> (Stream, Stream) {
    Stream::pair(lp).unwrap()
}

pub(crate) type Ends = fn(&mut Loop) -> (Stream, Stream);

pub(crate) fn on_each_transport(test: impl Fn(&mut Loop, Ends)) {
    for (name, ends) in [("pair", pair as Ends), ("unix", unix_ends), ("tcp", tcp_ends)] {
        println!("over {name}");
        test(&mut real_loop(), ends);
    }
}

/// The count in "(N bytes were not sent)".
#[track_caller]
pub(crate) fn unsent(error: impl ToString) -> usize {
    let text = error.to_string();
    let (before, _) = text.split_once(" bytes were not sent").expect(&text);
    before.rsplit([' ', '(']).next().unwrap().parse().unwrap()
}

#[track_caller]
pub(crate) fn only<T: std::fmt::Debug>(items: Vec<T>) -> T {
    let [item] = items.try_into().expect("exactly one");
    item
}
