//! A typed, bounded channel from other threads into the loop.

use std::collections::VecDeque;
use std::mem;
use std::panic::Location;
use std::sync::Arc;

use derive_where::derive_where;

use crate::data::bounded::{Bounded, SendError};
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
/// let lp = &mut phaseloop::Loop::new()?;
/// let (_, first) = phaseloop::Channel::open(lp, 16, |_, n: u32| println!("thread {n}"))?;
/// let second = first.clone();
/// std::thread::spawn(move || first.send(1));
/// std::thread::spawn(move || second.send(2));
/// lp.run()?; // It runs for as long as a sender exists.
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive_where(Clone, Debug)]
pub struct Sender<T>(#[derive_where(skip(Debug))] Arc<Writer<T>>);

/// It tells the loop when the last sender has gone.
struct Writer<T>(Arc<Bounded<T>>, Bell);

type Deliver<T> = Box<dyn FnMut(&mut Loop, T) -> CallResult>;

struct Receiver<T> {
    shared: Arc<Bounded<T>>,
    /// Taken out in one go, so that the lock is not taken for each message.
    batch: VecDeque<T>,
    handler: Option<Handler<Deliver<T>>>,
    /// The line to blame for a message, if it is not the handler's.
    site_of: fn(&T) -> Option<Site>,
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
        let shared = Arc::new(Bounded::new(capacity));
        let deliver: Deliver<T> = Box::new(move |lp, message| callback(lp, message).into_result());
        let handler = Some(Handler::new(deliver));
        let receiver = Receiver { shared: shared.clone(), batch: [].into(), handler, site_of };
        let id = lp.insert(&Receiver::<T>::KIND, Location::caller(), receiver);
        Self { id }.resume(lp);
        lp.admit(id);
        (Self { id }, Sender(Arc::new(Writer(shared, lp.reactor.bell(id)))))
    }

    /// Holds messages back until [`resume`](Self::resume), so that senders wait when it is full.
    /// Meanwhile it does not keep the loop alive.
    ///
    /// To feed a slow stream from a channel, pause the channel when the stream
    /// [is full](crate::Stream::is_full), and resume it from [`on_drain`](crate::Stream::on_drain).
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
            receiver.shared.take_into(&mut receiver.batch);
        }
        let site_of = receiver.site_of;
        let Some(mut handler) = receiver.handler.take() else { return };
        lp.reactor.gather(true);
        for _ in 0..MESSAGES_PER_TURN {
            let Some((scope, message)) = Self::next_message(lp, id) else { break };
            let site = site_of(&message).unwrap_or(handler.site);
            let callee = Callee { scope, site, role: Part::Handle(id) };
            lp.guard(callee, |lp| (handler.call)(lp, message));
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
        let is_drained = is_active && receiver.batch.is_empty();
        match receiver.shared.has_writer_if_empty().filter(|_| is_drained) {
            Some(false) => lp.close_handle(id, Manner::Graceful),
            Some(true) => lp.clear_ready(id, Ready::READ),
            None => {}
        }
    }

    fn next_message(lp: &mut Loop, id: Id) -> Option<(ScopeKey, T)> {
        let is_leaving = lp.is_leaving();
        let entry = lp.registry.get_mut(id).filter(|entry| entry.is_active() && !is_leaving)?;
        Some((entry.owner(), entry.object.downcast::<Self>()?.batch.pop_front()?))
    }

    fn close(lp: &mut Loop, id: Id, _: Manner) {
        let (Some(site), Some(it)) = (lp.site_of(id), lp.object_mut::<Self>(id)) else { return };
        it.batch.append(&mut it.shared.close());
        let (undelivered, receiver) = (it.batch.len(), lp.swap_object(id, Object::Empty));
        lp.discard(id, site, receiver);
        if undelivered > 0 {
            let error = Error::new(ErrorKind::Closed, "deliver", "channel");
            lp.report_at(site, error.detail(format_args!("{undelivered} messages were dropped")));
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
    #[inline]
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        self.put(message, true)
    }

    /// Sends `message` if there is room now.
    ///
    /// # Errors
    /// If the channel is closed or full.
    pub fn try_send(&self, message: T) -> Result<(), SendError<T>> {
        self.put(message, false)
    }

    fn put(&self, message: T, may_wait: bool) -> Result<(), SendError<T>> {
        let Writer(queue, bell) = &*self.0;
        if queue.push(message, may_wait)? {
            bell.ring();
        }
        Ok(())
    }
}

impl<T> Drop for Writer<T> {
    fn drop(&mut self) {
        if self.0.drop_writer() {
            self.1.ring();
        }
    }
}
