//! A typed, bounded channel from other threads into the loop.

use std::collections::VecDeque;
use std::panic::Location;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, ThreadId};
use std::{fmt, mem};

use crate::data::contained::Contained;
use crate::error::{Error, ErrorKind};
use crate::failure::Site;
use crate::runtime::{
    Activity, Bell, CallResult, Callee, Handler, Id, Kind, Loop, Manner, Object, Outcome, Part,
    Role, ScopeKey, handle_verbs,
};
use crate::sys::Ready;

/// So that a fast sender leaves room in each turn for timers and I/O.
const MESSAGES_PER_TURN: usize = 4096;

/// The loop's end of a channel from other threads.
///
/// It keeps the loop alive until every [`Sender`] is dropped and every message delivered, and
/// then closes itself. If it is closed with messages undelivered, the error hook is told.
///
/// ```
/// use phaseloop::{Channel, Loop, State};
///
/// let lp = &mut Loop::new()?;
/// let sum = State::new(lp, 0);
/// let (_, sender) = Channel::open(lp, 16, move |lp, n: u32| lp[sum] += n)?;
/// std::thread::spawn(move || (1..=100).try_for_each(|n| sender.send(n)));
/// lp.run()?;
/// assert_eq!(lp[sum], 5050);
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Channel {
    id: Id,
}

handle_verbs!(Channel);

/// The sending end of a [`Channel`]. Clone it for each thread.
///
/// ```
/// use phaseloop::{Channel, Loop, State};
///
/// let lp = &mut Loop::new()?;
/// let sum = State::new(lp, 0);
/// let (_, sender) = Channel::open(lp, 16, move |lp, n: u32| lp[sum] += n)?;
/// for n in [1, 2] {
///     let sender = sender.clone();
///     std::thread::spawn(move || sender.send(n));
/// }
/// // The loop runs for as long as a sender exists.
/// drop(sender);
/// lp.run()?;
/// assert_eq!(lp[sum], 3);
/// # Ok::<(), phaseloop::Error>(())
/// ```
pub struct Sender<T>(Arc<Shared<T>>);

/// A message that was not sent, and why.
///
/// ```
/// use phaseloop::{Channel, Loop, SendError};
///
/// let lp = &mut Loop::new()?;
/// let (_, sender) = Channel::open(lp, 1, |_, word: &str| println!("{word}"))?;
/// assert_eq!(sender.try_send("one"), Ok(()));
/// assert_eq!(sender.try_send("two"), Err(SendError::Full("two")));
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(PartialEq, Eq, thiserror::Error)]
pub enum SendError<T> {
    /// The channel holds as many messages as its capacity.
    #[error("the channel is full")]
    Full(T),
    /// The channel is closed, or its loop is gone.
    #[error("the channel is closed")]
    Closed(T),
}

struct Shared<T> {
    mailbox: Mutex<Mailbox<T>>,
    room: Condvar,
    capacity: usize,
    loop_thread: ThreadId,
    bell: OnceLock<Bell>,
}

struct Mailbox<T> {
    messages: VecDeque<T>,
    senders: usize,
    blocked_senders: usize,
    closed: bool,
}

type Deliver<T> = Box<dyn FnMut(&mut Loop, T) -> CallResult>;

struct Receiver<T> {
    shared: Arc<Shared<T>>,
    /// Taken out in one go, so that the lock is not taken for each message.
    batch: VecDeque<T>,
    handler: Option<Handler<Deliver<T>>>,
    /// The line to blame for a message, if it is not the handler's.
    site_of: fn(&T) -> Option<Site>,
}

impl<T> Shared<T> {
    fn lock(&self) -> MutexGuard<'_, Mailbox<T>> {
        self.mailbox.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ring(&self) {
        if let Some(bell) = self.bell.get() {
            bell.ring();
        }
    }

    /// Gives back the undelivered messages, to be dropped without the lock.
    fn close(&self) -> VecDeque<T> {
        let mut mailbox = self.lock();
        mailbox.closed = true;
        self.room.notify_all();
        mem::take(&mut mailbox.messages)
    }
}

impl Channel {
    /// Opens a channel whose messages go to `callback`, in the poll phase, in the order sent.
    ///
    /// Up to `capacity` messages wait in it, besides those that the loop has begun to deliver.
    ///
    /// # Errors
    /// If `capacity` is zero.
    #[track_caller]
    pub fn open<T: Send + 'static, R: Outcome>(
        lp: &mut Loop,
        capacity: usize,
        callback: impl FnMut(&mut Loop, T) -> R + 'static,
    ) -> Result<(Self, Sender<T>), Error> {
        if capacity == 0 {
            let error = Error::new(ErrorKind::InvalidInput, "open", "channel");
            return Err(error.detail("capacity must be at least 1"));
        }
        Ok(Self::open_unchecked(lp, capacity, |_| None, callback))
    }

    #[track_caller]
    pub(super) fn open_unchecked<T: Send + 'static, R: Outcome>(
        lp: &mut Loop,
        capacity: usize,
        site_of: fn(&T) -> Option<Site>,
        mut callback: impl FnMut(&mut Loop, T) -> R + 'static,
    ) -> (Self, Sender<T>) {
        let mailbox =
            Mailbox { messages: VecDeque::new(), senders: 1, blocked_senders: 0, closed: false };
        let shared = Arc::new(Shared {
            mailbox: Mutex::new(mailbox),
            room: Condvar::new(),
            capacity,
            loop_thread: thread::current().id(),
            bell: OnceLock::new(),
        });
        let deliver: Deliver<T> = Box::new(move |lp, message| callback(lp, message).into_result());
        let handler = Some(Handler::new(deliver));
        let receiver =
            Receiver { shared: Arc::clone(&shared), batch: VecDeque::new(), handler, site_of };
        let id = lp.insert(&Receiver::<T>::KIND, Location::caller(), receiver);
        shared.bell.get_or_init(|| lp.reactor.bell(id));
        lp.set_activity(id, Activity::Active);
        lp.set_interest(id, Ready::READ);
        lp.admit(id);
        (Self { id }, Sender(shared))
    }

    /// Holds messages back until [`resume`](Self::resume), so that senders wait when it is full.
    /// Meanwhile it does not keep the loop alive.
    pub fn pause(self, lp: &mut Loop) {
        lp.set_activity(self.id, Activity::Idle);
        lp.set_interest(self.id, Ready::NONE);
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(self, lp: &mut Loop) {
        if lp.is_open(self.id) {
            lp.set_activity(self.id, Activity::Active);
            lp.set_interest(self.id, Ready::READ);
        }
    }

    /// Calls `callback` in the close phase after the channel has closed, for any reason.
    #[track_caller]
    pub fn on_close<R: Outcome>(
        self,
        lp: &mut Loop,
        callback: impl FnOnce(&mut Loop) -> R + 'static,
    ) {
        // While it is open, `close_then` has added none, so only the last `on_close` is dropped.
        if lp.is_open(self.id) {
            lp.forget_close_callbacks(self.id);
        }
        lp.add_close_callback(self.id, callback);
    }
}

impl<T: 'static> Receiver<T> {
    const KIND: Kind =
        Kind { ready: Self::deliver, close: Self::close, ..Kind::new("channel", Role::Plain) };

    fn deliver(lp: &mut Loop, id: Id) {
        let Some(receiver) = lp.object_mut::<Self>(id) else { return };
        if receiver.batch.is_empty() {
            let mut mailbox = receiver.shared.lock();
            mem::swap(&mut mailbox.messages, &mut receiver.batch);
            if mailbox.blocked_senders > 0 {
                receiver.shared.room.notify_all();
            }
        }
        let (Some(mut handler), site_of) = (receiver.handler.take(), receiver.site_of) else {
            return;
        };
        lp.reactor.gather(true);
        for _ in 0..MESSAGES_PER_TURN {
            let Some((scope, message)) = Self::next_message(lp, id) else { break };
            let site = site_of(&message).unwrap_or(handler.site);
            lp.guard(Callee { scope, site, role: Part::Handle(id) }, |lp| {
                (handler.call)(lp, message)
            });
            if !lp.is_open(id) {
                return lp.dispose(scope, handler.site, handler);
            }
            lp.follow_up();
        }
        let is_active = lp.is_active(id);
        let Some(receiver) = lp.object_mut::<Self>(id) else {
            return lp.dispose(ScopeKey::SHARED, handler.site, handler);
        };
        receiver.handler = Some(handler);
        if !is_active || !receiver.batch.is_empty() {
            return;
        }
        let mailbox = receiver.shared.lock();
        let (is_empty, senders) = (mailbox.messages.is_empty(), mailbox.senders);
        drop(mailbox);
        match (is_empty, senders) {
            (true, 0) => lp.close_handle(id, Manner::Graceful),
            (true, _) => lp.clear_ready(id, Ready::READ),
            (false, _) => {}
        }
    }

    #[inline]
    fn next_message(lp: &mut Loop, id: Id) -> Option<(ScopeKey, T)> {
        let is_leaving = lp.is_leaving();
        let entry = lp.registry.get_mut(id).filter(|entry| entry.is_active() && !is_leaving)?;
        Some((entry.owner(), entry.object.downcast::<Self>()?.batch.pop_front()?))
    }

    fn close(lp: &mut Loop, id: Id, _: Manner) {
        let Some(receiver) = lp.object_mut::<Self>(id) else { return };
        receiver.batch.append(&mut receiver.shared.close());
        let undelivered = receiver.batch.len();
        let Some(entry) = lp.registry.get_mut(id) else { return };
        let (site, receiver) = (entry.site, mem::replace(&mut entry.object, Object::Empty));
        lp.discard(id, site, receiver);
        if undelivered > 0 {
            let error = Error::new(ErrorKind::Closed, "deliver", "channel");
            lp.report(site, error.detail(format_args!("{undelivered} messages were dropped")));
        }
        lp.retire(id);
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.batch.append(&mut self.shared.close());
        // One that panics leaves the rest to be dropped while it unwinds.
        drop(mem::take(&mut self.batch).into_iter().map(Contained::new).collect::<Vec<_>>());
    }
}

impl<T> Sender<T> {
    /// Sends `message`, and waits for room if the channel is full.
    ///
    /// # Errors
    /// If the channel is closed; or if it is full and this is the loop's own thread, which could
    /// only wait for ever.
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        let mut mailbox = self.0.lock();
        while mailbox.messages.len() >= self.0.capacity
            && thread::current().id() != self.0.loop_thread
        {
            mailbox.blocked_senders += 1;
            mailbox = self.0.room.wait(mailbox).unwrap_or_else(PoisonError::into_inner);
            mailbox.blocked_senders -= 1;
        }
        self.put(mailbox, message)
    }

    /// Sends `message` if there is room now.
    ///
    /// # Errors
    /// If the channel is closed or full.
    pub fn try_send(&self, message: T) -> Result<(), SendError<T>> {
        self.put(self.0.lock(), message)
    }

    fn put(&self, mut mailbox: MutexGuard<'_, Mailbox<T>>, message: T) -> Result<(), SendError<T>> {
        let waiting = mailbox.messages.len();
        if mailbox.closed {
            return Err(SendError::Closed(message));
        }
        if waiting >= self.0.capacity {
            return Err(SendError::Full(message));
        }
        mailbox.messages.push_back(message);
        drop(mailbox);
        if waiting == 0 {
            self.0.ring();
        }
        Ok(())
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        self.0.lock().senders += 1;
        Self(Arc::clone(&self.0))
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        let mut mailbox = self.0.lock();
        mailbox.senders -= 1;
        let was_last = mailbox.senders == 0 && !mailbox.closed;
        drop(mailbox);
        if was_last {
            self.0.ring();
        }
    }
}

impl<T> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").field("capacity", &self.0.capacity).finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if let Self::Full(_) = self { "Full(..)" } else { "Closed(..)" })
    }
}
