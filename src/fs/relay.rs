//! A stream's transport for a descriptor that can only be used by blocking, on another thread.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::io::{self, Read};
use std::mem;
use std::os::fd::RawFd;
use std::rc::Rc;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::streaming::Listed;
use crate::locking::lock;
use crate::runtime::Bell;
use crate::sys::{BlockingIo, Interrupter, Shape, Terminal, Token, Transport};
use crate::work::{Access, Claim, Workers};

/// What one trip to a thread carries, unless another call on the file is waiting behind it.
const CHUNK_BYTES: usize = 256 * 1024;
/// A file has no reader that could have stopped for good, so a slow one is worth waiting for.
const DISK_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
enum Reading {
    #[default]
    Home,
    Away,
    Back(io::Result<Vec<u8>>),
}

/// The bytes at the front of the stream's queue: those that are written, and then those on their way.
#[derive(Default)]
struct Writing {
    written: usize,
    away: usize,
    /// Nothing is written after it.
    failure: Option<io::Error>,
}

#[derive(Default)]
struct Lanes {
    reading: Mutex<Reading>,
    writing: Mutex<Writing>,
    write_returned: Condvar,
}

pub(super) enum Threads {
    /// A regular file never blocks for long. Its trips keep their order with other calls on its path.
    Shared(Workers, Option<Claim>),
    /// A pipe or a terminal can block for ever.
    Own(Workers),
}

pub(super) struct Relay {
    terminal: Option<Terminal>,
    io: Arc<BlockingIo>,
    _interrupter: Option<Interrupter>,
    shape: Shape,
    threads: Threads,
    /// Set once the stream exists.
    pub(super) home: Rc<OnceCell<(Bell, Option<Listed>)>>,
    lanes: Arc<Lanes>,
    unread: VecDeque<u8>,
}

impl Relay {
    pub(super) fn new(
        io: BlockingIo,
        interrupter: Option<Interrupter>,
        terminal: Option<Terminal>,
        shape: Shape,
        threads: Threads,
    ) -> Self {
        Self {
            terminal,
            io: Arc::new(io),
            _interrupter: interrupter,
            shape,
            threads,
            home: Rc::default(),
            lanes: Arc::default(),
            unread: VecDeque::new(),
        }
    }

    /// `work` drops the descriptor before it reports, so that a close then takes effect at once.
    fn travel(
        &self,
        access: Access,
        work: impl FnOnce(Arc<BlockingIo>, &Lanes) + Send + 'static,
    ) -> io::Result<()> {
        let (workers, claim) = match &self.threads {
            Threads::Shared(workers, claim) => (workers, claim.as_ref().map(|it| it.with(access))),
            Threads::Own(workers) => (workers, None),
        };
        let (bell, _) = self.home.get().ok_or(io::ErrorKind::NotConnected)?;
        let (io, lanes) = (Arc::clone(&self.io), Arc::clone(&self.lanes));
        let task = move || work(io, &lanes);
        workers
            .submit(bell.clone(), Vec::from_iter(claim), task)
            .map(drop)
            .map_err(io::Error::other)
    }

    fn send(&self, writing: &mut Writing, chunk: Vec<u8>) -> io::Result<()> {
        let size = chunk.len();
        let work = move |io: Arc<BlockingIo>, lanes: &Lanes| {
            let has_failed = lock(&lanes.writing).failure.is_some();
            let outcome = if has_failed { Ok(0) } else { io.write(&chunk) };
            drop(io);
            let mut writing = lock(&lanes.writing);
            writing.away -= size;
            match outcome {
                Ok(count) => writing.written += count,
                Err(error) => writing.failure = Some(error),
            }
            lanes.write_returned.notify_one();
        };
        self.travel(Access::Change, work).map(|()| writing.away += size)
    }
}

impl Transport for Relay {
    fn watch(&mut self, _: Token) -> io::Result<()> {
        Ok(())
    }

    fn shape(&self) -> Shape {
        self.shape
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() {
            let read = |io: Arc<BlockingIo>, lanes: &Lanes| {
                let mut chunk = vec![0; CHUNK_BYTES];
                let outcome = io.read(&mut chunk).map(|count| chunk.truncate(count));
                drop(io);
                *lock(&lanes.reading) = Reading::Back(outcome.map(|()| chunk));
            };
            let mut reading = lock(&self.lanes.reading);
            match mem::replace(&mut *reading, Reading::Away) {
                Reading::Back(chunk) => {
                    *reading = Reading::Home;
                    self.unread = chunk?.into();
                }
                Reading::Home => return self.travel(Access::Read, read).and(would_block()),
                Reading::Away => return would_block(),
            }
        }
        self.unread.read(buffer)
    }

    /// Bytes count as written only when the thread has written them. Until then this would block,
    /// and the stream offers the same bytes again.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let writing = &mut *lock(&self.lanes.writing);
        if writing.written > 0 {
            return Ok(mem::take(&mut writing.written));
        } else if let Some(error) = &writing.failure {
            return Err(error
                .raw_os_error()
                .map_or(error.kind().into(), io::Error::from_raw_os_error));
        } else if writing.away == 0 {
            self.send(writing, bytes[..bytes.len().min(CHUNK_BYTES)].to_vec())?;
        }
        would_block()
    }

    fn write_ahead(&mut self, bytes: &[u8]) {
        let writing = &mut *lock(&self.lanes.writing);
        if let rest @ [_, ..] = &bytes[writing.written + writing.away..] {
            // The next write meets the same refusal.
            let _ = self.send(writing, rest.to_vec());
        }
    }

    fn await_room(&mut self, patience: Duration) -> bool {
        let is_file = matches!(self.threads, Threads::Shared(..));
        let patience = if is_file { patience.max(DISK_PATIENCE) } else { patience };
        let is_away = |it: &mut Writing| it.written == 0 && it.away > 0;
        let Lanes { writing, write_returned, .. } = &*self.lanes;
        let waited = write_returned.wait_timeout_while(lock(writing), patience, is_away);
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    fn terminal(&self) -> Option<&Terminal> {
        self.terminal.as_ref()
    }

    fn raw_fd(&self) -> Option<RawFd> {
        Some(self.io.raw_fd())
    }
}

fn would_block() -> io::Result<usize> {
    Err(io::ErrorKind::WouldBlock.into())
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Threads::Own(workers) = &self.threads {
            workers.close();
        }
    }
}
