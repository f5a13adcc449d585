//! An open WebSocket: what it does with its stream's input, and how it closes.
//!
//! The stream is in the handle's scope. That closes its newest member first, so the handle has its say.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use tungstenite::protocol::Role;
use tungstenite::protocol::frame::Frame;

use super::frames::{self, Break, Input, Mask, Reader};
use super::inbox::{Consumer, Inbox};
use super::message::{Close, Message};
use super::options::Options;
use crate::extend::{Closing, Custom, HandleKind};
use crate::http::Site;
use crate::{
    Decoded, Decoder, Error, ErrorKind, Failure, Instant, Loop, Scope, Stream, StreamTimeout,
};

pub(super) type Handle = Custom<Rc<Socket>>;
pub(super) type Ending = Result<Close, Error>;
type Outcome = Result<(), Failure>;
pub(super) type OnClose = Box<dyn FnOnce(&mut Loop, Ending) -> Outcome>;
pub(super) type OnDrain = Box<dyn FnMut(&mut Loop) -> Outcome>;

const INTERNAL_ERROR: u16 = 1011;
/// A peer that has the close frame and does not answer need not hold a drain up for long.
const LINGER_IN_A_DRAIN: Duration = Duration::from_secs(1);

static WEBSOCKET: HandleKind<Rc<Socket>> = HandleKind::<Rc<Socket>>::new("websocket")
    .on_alarm(|lp, it| Socket::with(lp, it, |lp, it| it.ring(lp)))
    .on_wake(|lp, it| Socket::with(lp, it, |lp, it| it.deliver_unread(lp)))
    .on_shutdown(|lp, it| Socket::with(lp, it, |lp, it| it.drain(lp)))
    .on_close(|lp, it, closing| Socket::with(lp, it, |lp, it| it.begin_close(lp, closing)))
    .describe(|it, details| details.peer = Some(it.peer.clone()));

pub(super) struct Socket {
    pub(super) stream: Stream,
    pub(super) role: Role,
    pub(super) protocol: Option<String>,
    pub(super) inbox: RefCell<Inbox>,
    pub(super) on_close: Cell<Option<OnClose>>,
    pub(super) on_drain: Cell<Option<(Site, OnDrain)>>,
    /// The first thing that ended it.
    ending: OnceCell<Ending>,
    handle: OnceCell<Handle>,
    site: Site,
    is_closing: Cell<bool>,
    /// The subject of its errors: the URL, or the client's address.
    peer: String,
    ping_interval: Duration,
    next_ping: Cell<Instant>,
    /// What went wrong while its last messages were being sent.
    loss: OnceCell<Error>,
}

struct Frames(Rc<Socket>, Reader);

impl Decoder for Frames {
    type Message<'a> = Input;

    fn decode(&mut self, input: &[u8]) -> Decoded<Input> {
        Ok(self.1.read(input, self.0.inbox.borrow().appetite()))
    }

    /// The end of input is an error wherever it comes.
    fn decode_last(&mut self, input: &[u8]) -> Decoded<Input> {
        self.decode(input)
    }

    /// The reader has a limit of its own.
    fn limit(&self) -> usize {
        usize::MAX
    }
}

/// What a handshake has settled.
pub(super) struct Agreement {
    pub(super) role: Role,
    pub(super) protocol: Option<String>,
    pub(super) peer: String,
}

impl Socket {
    /// Takes over a stream whose unread input is frames.
    pub(super) fn open(
        lp: &mut Loop,
        site: Site,
        stream: Stream,
        Agreement { role, protocol, peer }: Agreement,
        options: &Options,
    ) -> Handle {
        let this = Rc::new(Self {
            stream,
            role,
            protocol,
            inbox: RefCell::default(),
            on_close: None.into(),
            on_drain: None.into(),
            ending: OnceCell::new(),
            handle: OnceCell::new(),
            site,
            is_closing: false.into(),
            peer,
            ping_interval: options.ping_interval,
            next_ping: (lp.now() + options.ping_interval).into(),
            loss: OnceCell::new(),
        });
        let reader = Frames(Rc::clone(&this), Reader::new(role, options.max_message));
        stream.move_to(lp, lp.scope());
        let [receiver, at_end, at_drain, at_close] = [(); 4].map(|()| Rc::clone(&this));
        stream.on_message(lp, reader, move |lp, input| receiver.receive(lp, input));
        stream.on_end(lp, move |lp| {
            let error =
                Error::new(ErrorKind::UnexpectedEof, "read", "").detail("no close frame came");
            at_end.break_off(lp, Break { code: None, error });
        });
        stream.on_drain(lp, move |lp| at_drain.make_room(lp));
        stream.on_close(lp, move |lp, closed| at_close.finish_close(lp, closed));
        stream.resume(lp);
        let patience = options.ping_interval.checked_mul(2);
        stream.set_timeout(lp, StreamTimeout::Read, patience);
        stream.set_timeout(lp, StreamTimeout::Write, patience);
        let handle = WEBSOCKET.open_at(lp, site, Rc::clone(&this));
        this.handle.get_or_init(|| handle);
        handle.set_active(lp, true);
        this.set_alarm(lp);
        handle
    }

    pub(super) fn with(lp: &mut Loop, handle: Handle, act: impl FnOnce(&mut Loop, &Rc<Self>)) {
        if let Some(this) = handle.get(lp).cloned() {
            act(lp, &this);
        }
    }

    fn run(&self, lp: &mut Loop, site: Site, call: impl FnOnce(&mut Loop) -> Outcome) -> bool {
        self.scope(lp).is_some_and(|scope| scope.run_at(lp, site, call))
    }

    fn scope(&self, lp: &Loop) -> Option<Scope> {
        self.handle.get()?.scope(lp)
    }

    fn receive(&self, lp: &mut Loop, input: Input) {
        match input {
            Input::Text(text) => self.deliver(lp, text.as_str().into()),
            Input::Binary(bytes) => self.deliver(lp, (&*bytes).into()),
            Input::Ping(content) => self.write_control(lp, Frame::pong(content)),
            Input::Close(close) => {
                let reply = Close { code: close.code, reason: String::new() };
                self.end(lp, Ok(close), Some(reply));
            }
            Input::Break(last) => self.break_off(lp, last),
            Input::Nothing => {}
            Input::Unwanted { is_close } => self.hold(lp, is_close),
        }
    }

    /// The messages that came before it are read first.
    fn break_off(&self, lp: &mut Loop, last: Break) {
        if self.inbox.borrow().has_unread() {
            self.inbox.borrow_mut().last.get_or_insert(last);
            return self.hold(lp, true);
        }
        let farewell = last.code.map(|code| Close { code, reason: String::new() });
        self.end(lp, Err(last.error), farewell);
    }

    fn hold(&self, lp: &mut Loop, is_the_end: bool) {
        // A socket that only sends is not kept open for the sake of what its peer has said.
        let hope = || self.inbox.borrow().last_hope(self.scope(lp));
        if is_the_end && hope().is_some_and(|scope| !scope.has_work(lp)) {
            return self.stop_holding(lp, |_, _| false);
        }
        self.inbox.borrow_mut().hold(lp.now(), is_the_end);
        self.stream.pause(lp);
        self.set_alarm(lp);
    }

    fn deliver(&self, lp: &mut Loop, message: Message) {
        let mut inbox = self.inbox.borrow_mut();
        match &mut inbox.consumer {
            Consumer::Each(site, slot @ Some(_)) => {
                let (site, Some(mut call)) = (*site, slot.take()) else { return };
                drop(inbox);
                if !self.run(lp, site, |lp| call(lp, message)) {
                    // A failure in the shared scope stops no scope, and so would not stop this.
                    return self.close_with(lp, INTERNAL_ERROR, "");
                }
                if let Consumer::Each(_, slot @ None) = &mut self.inbox.borrow_mut().consumer {
                    *slot = Some(call);
                }
            }
            &mut Consumer::Next(.., reader) => {
                let asked = inbox.set_consumer(Consumer::BetweenReads(reader));
                drop(inbox);
                if let Consumer::Next(site, call, _) = asked {
                    self.run(lp, site, |lp| call(lp, Ok(Some(message.into_owned()))));
                }
            }
            Consumer::Dropping => {}
            _ => inbox.keep(message),
        }
    }

    fn deliver_unread(&self, lp: &mut Loop) {
        if !self.is_open(lp) {
            return;
        }
        let mut inbox = self.inbox.borrow_mut();
        if let Some(message) = inbox.take_unread() {
            drop(inbox);
            self.deliver(lp, message);
            self.read_on(lp);
        } else if let Some(last) = inbox.last.take() {
            drop(inbox);
            self.break_off(lp, last);
        }
    }

    /// Call it when more may be wanted.
    pub(super) fn read_on(&self, lp: &mut Loop) {
        let is_broken = self.inbox.borrow().last.is_some();
        if !is_broken {
            self.stream.resume(lp);
        }
        if is_broken || self.inbox.borrow().has_unread() {
            self.handle.get().into_iter().for_each(|handle| handle.wake(lp));
        }
    }

    fn make_room(&self, lp: &mut Loop) {
        let Some((site, mut call)) = self.on_drain.take() else { return };
        if self.run(lp, site, &mut call) {
            self.on_drain.set(self.on_drain.take().or(Some((site, call))));
        }
    }

    fn set_alarm(&self, lp: &mut Loop) {
        let held_until = self.inbox.borrow().held_until;
        let at = held_until.into_iter().fold(self.next_ping.get(), Instant::min);
        self.handle.get().into_iter().for_each(|handle| handle.set_alarm(lp, at));
    }

    fn ring(&self, lp: &mut Loop) {
        if !self.is_open(lp) {
            return;
        }
        if self.next_ping.get() <= lp.now() {
            self.next_ping.set(lp.now() + self.ping_interval);
            // A peer that has gone would answer with a reset, and that costs the unread messages.
            if self.inbox.borrow().last.is_none() {
                self.write_control(lp, Frame::ping(Vec::new()));
            }
        }
        if self.inbox.borrow().held_until.is_some_and(|until| until <= lp.now()) {
            self.stop_holding(lp, Scope::is_open);
        }
        self.set_alarm(lp);
    }

    fn stop_holding(&self, lp: &mut Loop, may_return: fn(Scope, &Loop) -> bool) {
        if self.inbox.borrow_mut().stop_holding(|reader| may_return(reader, lp)) {
            let why = "it has no reader, so its messages are dropped; call `on_message` or `pause`";
            let error = Error::new(ErrorKind::InvalidInput, "read", &self.peer).detail(why);
            lp.report(Failure::at(self.site, error));
        }
        self.read_on(lp);
    }

    fn write_control(&self, lp: &mut Loop, frame: Frame) {
        let bytes = frames::encode(mask_for(lp, self.role), frame);
        self.stream.write(lp, bytes);
    }

    fn drain(&self, lp: &mut Loop) {
        self.stream.set_timeout(lp, StreamTimeout::Linger, LINGER_IN_A_DRAIN);
        self.close_with(lp, Close::GOING_AWAY, "");
    }

    pub(super) fn is_open(&self, lp: &Loop) -> bool {
        self.ending.get().is_none() && !self.stream.is_closed(lp)
    }

    pub(super) fn close_with(&self, lp: &mut Loop, code: u16, reason: &str) {
        let close = Close { code, reason: reason.to_owned() };
        self.end(lp, Ok(close.clone()), Some(close));
    }

    /// Sends what is queued and then `farewell`, and discards input until the peer has closed too.
    fn end(&self, lp: &mut Loop, ending: Ending, farewell: Option<Close>) {
        if !self.is_open(lp) {
            return;
        }
        self.ending.get_or_init(|| ending.map_err(|error| error.with_subject(&self.peer)));
        farewell.into_iter().for_each(|it| self.write_control(lp, frames::close(&it)));
        self.stream.close(lp);
        self.handle.get().into_iter().for_each(|handle| handle.close(lp));
    }

    /// The handle lingers until the stream has closed.
    fn begin_close(self: &Rc<Self>, lp: &mut Loop, closing: Closing) {
        let Some(&handle) = self.handle.get() else {
            // Its scope took no more handles.
            return self.close_with(lp, Close::GOING_AWAY, "");
        };
        if closing == Closing::Graceful {
            let is_leaving = handle.scope(lp).is_some_and(|scope| !scope.is_open(lp));
            self.close_with(lp, if is_leaving { Close::GOING_AWAY } else { Close::NORMAL }, "");
            handle.linger(lp);
        } else {
            self.ending.get_or_init(|| Err(Error::new(ErrorKind::Aborted, "close", &self.peer)));
            // A scope that has stopped resets the stream itself, and knows what it may still deliver.
            if self.scope(lp).is_some_and(|scope| scope.is_open(lp)) {
                self.stream.abort(lp);
            }
        }
        // An abort may follow a graceful close.
        if !self.is_closing.replace(true) {
            let this = Rc::clone(self);
            handle.close_then(lp, move |lp| this.announce(lp));
        }
    }

    fn finish_close(&self, lp: &mut Loop, closed: Result<(), Error>) {
        use ErrorKind::{BrokenPipe, ConnectionReset};
        let closed = closed.map_err(|error| error.with_subject(&self.peer));
        let fallback = || Ok(Close { code: Close::GOING_AWAY, reason: String::new() });
        match (self.ending.get(), closed) {
            (None, closed) => _ = self.ending.set(closed.and_then(|()| fallback())),
            // A peer that has closed need not wait for our close frame.
            (Some(Ok(_)), Err(error)) if !matches!(error.kind(), BrokenPipe | ConnectionReset) => {
                self.loss.get_or_init(|| error);
            }
            (Some(_), _) => {}
        }
        if let Some(handle) = self.handle.get() {
            handle.close(lp);
            handle.take(lp);
        }
    }

    fn outcome(&self) -> Option<Ending> {
        self.loss.get().cloned().map(Err).or_else(|| self.ending.get().cloned())
    }

    /// Tells the callbacks how it ended.
    fn announce(&self, lp: &mut Loop) -> Outcome {
        let Some(ending) = self.outcome() else { return Ok(()) };
        let (consumer, on_close) = (self.inbox.take().consumer, self.on_close.take());
        self.on_drain.take();
        match (&consumer, &on_close, &ending) {
            (Consumer::Next(..), ..) | (_, Some(_), _) | (.., Ok(_)) => {}
            (.., Err(error)) if self.is_news(error) => {
                lp.report(Failure::at(self.site, error.clone()))
            }
            _ => {}
        }
        if let Consumer::Next(site, call, _) = consumer {
            let read = ending.clone().map(|_| None);
            lp.scope().run_at(lp, site, |lp| call(lp, read));
        }
        on_close.map_or(Ok(()), |call| call(lp, ending))
    }

    /// What a server's client does is that client's own affair.
    fn is_news(&self, error: &Error) -> bool {
        match self.role {
            Role::Server => error.kind() == ErrorKind::WriteQueueFull,
            Role::Client => error.kind() != ErrorKind::Aborted,
        }
    }
}

pub(super) fn mask_for(lp: &mut Loop, role: Role) -> Mask {
    (role == Role::Client).then(|| (lp.nonce() as u32).to_le_bytes())
}
