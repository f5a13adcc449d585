//! A stream's transport for a descriptor that can only be used by blocking, on another thread.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::mem;
use std::os::fd::RawFd;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use crate::runtime::Bell;
use crate::sys::{BlockingIo, Interrupter, Shape, Terminal, Token, Transport};
use crate::work::{Access, Claim, Workers};

/// What one trip to a thread carries, and so all that a relay holds in each direction.
const CHUNK_BYTES: usize = 256 * 1024;
/// A file has no reader that could have stopped for good, so a slow one is worth waiting for.
const DISK_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
enum Trip<T> {
    #[default]
    Home,
    Away,
    Back(io::Result<T>),
}

/// A trip, and the means to wait for its return.
type Lane<T> = Arc<(Mutex<Trip<T>>, Condvar)>;

fn lock<T>(lane: &Lane<T>) -> MutexGuard<'_, Trip<T>> {
    lane.0.lock().unwrap_or_else(PoisonError::into_inner)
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
    pub(super) bell: Arc<OnceLock<Bell>>,
    reading: Lane<Vec<u8>>,
    writing: Lane<usize>,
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
            bell: Arc::default(),
            reading: Lane::default(),
            writing: Lane::default(),
            unread: VecDeque::new(),
        }
    }

    /// Gives the result of the last trip if it is back, and otherwise sees that one is under way.
    fn travel<T: Send + 'static, W: FnOnce(&BlockingIo) -> io::Result<T> + Send + 'static>(
        &self,
        lane: &Lane<T>,
        access: Access,
        pack: impl FnOnce() -> W,
    ) -> io::Result<T> {
        let mut trip = lock(lane);
        match mem::replace(&mut *trip, Trip::Away) {
            Trip::Back(result) => {
                *trip = Trip::Home;
                return result;
            }
            Trip::Away => {}
            Trip::Home => {
                let (workers, claim) = match &self.threads {
                    Threads::Shared(workers, claim) => {
                        (workers, claim.as_ref().map(|it| it.with(access)))
                    }
                    Threads::Own(workers) => (workers, None),
                };
                let bell = self.bell.get().ok_or(io::ErrorKind::NotConnected)?.clone();
                let (lane, io, work) = (Arc::clone(lane), Arc::clone(&self.io), pack());
                let task = move || {
                    let result = work(&io);
                    // So that closing the stream closes the descriptor there and then.
                    drop(io);
                    *lock(&lane) = Trip::Back(result);
                    lane.1.notify_one();
                };
                workers.submit(bell, Vec::from_iter(claim), task).map_err(io::Error::other)?;
            }
        }
        Err(io::ErrorKind::WouldBlock.into())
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
            let read = |io: &BlockingIo| {
                let mut chunk = vec![0; CHUNK_BYTES];
                let count = io.read(&mut chunk)?;
                chunk.truncate(count);
                Ok(chunk)
            };
            self.unread = self.travel(&self.reading, Access::Read, || read)?.into();
        }
        self.unread.read(buffer)
    }

    /// Bytes count as written only when the thread has written them. Until then this would block,
    /// and the stream offers the same bytes again.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.travel(&self.writing, Access::Change, || {
            let chunk = bytes[..bytes.len().min(CHUNK_BYTES)].to_vec();
            move |io: &BlockingIo| io.write(&chunk)
        })
    }

    fn await_room(&mut self, patience: Duration) -> bool {
        let is_file = matches!(self.threads, Threads::Shared(..));
        let patience = if is_file { patience.max(DISK_PATIENCE) } else { patience };
        let is_away = |trip: &mut Trip<usize>| matches!(trip, Trip::Away);
        let waited = self.writing.1.wait_timeout_while(lock(&self.writing), patience, is_away);
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    fn terminal(&self) -> Option<&Terminal> {
        self.terminal.as_ref()
    }

    fn raw_fd(&self) -> Option<RawFd> {
        Some(self.io.raw_fd())
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Threads::Own(workers) = &self.threads {
            workers.close();
        }
    }
}
