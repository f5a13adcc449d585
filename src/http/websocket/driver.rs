//! An open WebSocket: what it does with its stream's input, and how it closes.
//!
//! The stream is in the handle's scope. That closes its newest member first, so the handle has its say.

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;

use tungstenite::protocol::Role;
use tungstenite::protocol::frame::Frame;

use super::frames::{self, Appetite, Input, Mask, Reader};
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
pub(super) type OnMessage = Box<dyn FnMut(&mut Loop, Message<'_>) -> Outcome>;
pub(super) type OnRead =
    Box<dyn FnOnce(&mut Loop, Result<Option<Message<'static>>, Error>) -> Outcome>;
pub(super) type OnClose = Box<dyn FnOnce(&mut Loop, Ending) -> Outcome>;
pub(super) type OnDrain = Box<dyn FnMut(&mut Loop) -> Outcome>;

const INTERNAL_ERROR: u16 = 1011;
const LONGEST_HOLD: Duration = Duration::from_secs(30);
/// A peer that has the close frame and does not answer need not hold a drain up for long.
const LINGER_IN_A_DRAIN: Duration = Duration::from_secs(1);

static WEBSOCKET: HandleKind<Rc<Socket>> = HandleKind::<Rc<Socket>>::new("websocket")
    .on_alarm(|lp, it| Socket::with(lp, it, |lp, it| it.ring(lp)))
    .on_shutdown(|lp, it| Socket::with(lp, it, |lp, it| it.drain(lp)))
    .on_close(|lp, it, closing| Socket::with(lp, it, |lp, it| it.begin_close(lp, closing)))
    .describe(|it, details| details.peer = Some(it.peer.clone()));

#[derive(Default)]
pub(super) enum Consumer {
    #[default]
    None,
    /// The callback is lifted out while it runs.
    Each(Site, Option<OnMessage>),
    Next(Site, OnRead),
    /// The peer's close waits for the next read, so that the last message can be answered.
    BetweenReads,
    /// The same, for so long that there may never be another. Only messages wait for it.
    Away,
}

pub(super) struct Socket {
    pub(super) stream: Stream,
    pub(super) role: Role,
    pub(super) protocol: Option<String>,
    consumer: RefCell<Consumer>,
    pub(super) is_paused: Cell<bool>,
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
    /// Since when a frame has waited for a reader.
    held_since: Cell<Option<Instant>>,
    /// What went wrong while its last messages were being sent.
    loss: OnceCell<Error>,
}

struct Frames(Rc<Socket>, Reader);

impl Decoder for Frames {
    type Message<'a> = Input;

    fn decode(&mut self, input: &[u8]) -> Decoded<Input> {
        let appetite = match *self.0.consumer.borrow() {
            Consumer::BetweenReads => Appetite::PingsOnly,
            Consumer::Each(..) | Consumer::Next(..) if !self.0.is_paused.get() => Appetite::All,
            _ => Appetite::NoMessages,
        };
        Ok(self.1.read(input, appetite))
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

/// The handle, with the verbs that its stream must follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tandem(pub(super) Handle);

impl Tandem {
    pub(super) fn move_to(self, lp: &mut Loop, scope: Scope) {
        Socket::with(lp, self.0, |lp, it| it.stream.move_to(lp, scope));
        self.0.move_to(lp, scope);
    }

    pub(super) fn unref(self, lp: &mut Loop) {
        Socket::with(lp, self.0, |lp, it| it.stream.unref(lp));
        self.0.unref(lp);
    }

    pub(super) fn reref(self, lp: &mut Loop) {
        Socket::with(lp, self.0, |lp, it| it.stream.reref(lp));
        self.0.reref(lp);
    }
}

impl Deref for Tandem {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.0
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
    ) -> Tandem {
        let this = Rc::new(Self {
            stream,
            role,
            protocol,
            consumer: RefCell::default(),
            is_paused: false.into(),
            on_close: None.into(),
            on_drain: None.into(),
            ending: OnceCell::new(),
            handle: OnceCell::new(),
            site,
            is_closing: false.into(),
            peer,
            ping_interval: options.ping_interval,
            next_ping: (lp.now() + options.ping_interval).into(),
            held_since: None.into(),
            loss: OnceCell::new(),
        });
        let reader = Frames(Rc::clone(&this), Reader::new(role, options.max_message));
        stream.move_to(lp, lp.scope());
        let [receiver, at_end, at_drain, at_close] = [(); 4].map(|()| Rc::clone(&this));
        stream.on_message(lp, reader, move |lp, input| receiver.receive(lp, input));
        stream.on_end(lp, move |lp| {
            let error =
                Error::new(ErrorKind::UnexpectedEof, "read", "").detail("no close frame came");
            at_end.end(lp, Err(error), None);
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
        Tandem(handle)
    }

    pub(super) fn with(lp: &mut Loop, handle: Handle, act: impl FnOnce(&mut Loop, &Rc<Self>)) {
        if let Some(this) = handle.get(lp).cloned() {
            act(lp, &this);
        }
    }

    fn run(&self, lp: &mut Loop, site: Site, call: impl FnOnce(&mut Loop) -> Outcome) -> bool {
        let scope = self.handle.get().and_then(|handle| handle.scope(lp));
        scope.is_some_and(|scope| scope.run_at(lp, site, call))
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
            Input::Fault(code, error) => {
                self.end(lp, Err(error), Some(Close { code, reason: String::new() }));
            }
            Input::Nothing => {}
            Input::Unwanted => {
                self.stream.pause(lp);
                self.held_since.update(|since| since.or(Some(lp.now())));
                self.set_alarm(lp);
            }
        }
    }

    fn deliver(&self, lp: &mut Loop, message: Message) {
        match self.consumer.take() {
            Consumer::Each(site, Some(mut call)) => {
                self.consumer.replace(Consumer::Each(site, None));
                if !self.run(lp, site, |lp| call(lp, message)) {
                    // A failure in the shared scope stops no scope, and so would not stop this.
                    return self.close_with(lp, INTERNAL_ERROR, "");
                }
                if let Consumer::Each(_, slot @ None) = &mut *self.consumer.borrow_mut() {
                    *slot = Some(call);
                }
            }
            Consumer::Next(site, call) => {
                self.consumer.replace(Consumer::BetweenReads);
                self.run(lp, site, |lp| call(lp, Ok(Some(message.into_owned()))));
            }
            _ => unreachable!("only what is wanted is read"),
        }
    }

    fn make_room(&self, lp: &mut Loop) {
        let Some((site, mut call)) = self.on_drain.take() else { return };
        if self.run(lp, site, &mut call) {
            self.on_drain.set(self.on_drain.take().or(Some((site, call))));
        }
    }

    fn set_alarm(&self, lp: &mut Loop) {
        let held_until = self.held_since.get().map(|since| since + LONGEST_HOLD);
        let at = held_until.into_iter().fold(self.next_ping.get(), Instant::min);
        self.handle.get().into_iter().for_each(|handle| handle.set_alarm(lp, at));
    }

    fn ring(&self, lp: &mut Loop) {
        if !self.is_open(lp) {
            return;
        }
        if self.next_ping.get() <= lp.now() {
            self.next_ping.set(lp.now() + self.ping_interval);
            self.write_control(lp, Frame::ping(Vec::new()));
        }
        if self.held_since.get().is_some_and(|since| since + LONGEST_HOLD <= lp.now()) {
            self.stop_holding(lp);
        }
        self.set_alarm(lp);
    }

    /// Input that waits hides the pongs and the close behind it, so it does not wait for ever for a
    /// reader that may never come.
    fn stop_holding(&self, lp: &mut Loop) {
        self.held_since.take();
        let next = match *self.consumer.borrow() {
            _ if self.is_paused.get() => return,
            Consumer::None => Consumer::Each(self.site, Some(Box::new(|_, _| Ok(())))),
            Consumer::BetweenReads => Consumer::Away,
            _ => return,
        };
        if matches!(self.consume(lp, next), Consumer::None) {
            let why = "it has no reader, so its messages are dropped; call `on_message` or `pause`";
            let error = Error::new(ErrorKind::InvalidInput, "read", &self.peer).detail(why);
            lp.report(Failure::at(self.site, error));
        }
    }

    /// Gives the one that it replaces.
    pub(super) fn consume(&self, lp: &mut Loop, consumer: Consumer) -> Consumer {
        self.held_since.take();
        self.stream.resume(lp);
        self.consumer.replace(consumer)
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
            self.stream.abort(lp);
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
        let (consumer, on_close) = (self.consumer.take(), self.on_close.take());
        self.on_drain.take();
        match (&consumer, &on_close, &ending) {
            (Consumer::Next(..), ..) | (_, Some(_), _) | (.., Ok(_)) => {}
            (.., Err(error)) if self.is_news(error) => {
                lp.report(Failure::at(self.site, error.clone()))
            }
            _ => {}
        }
        if let Consumer::Next(site, call) = consumer {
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
