//! Clients that a test drives step by step.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use h2::client::{Builder, Connection, ResponseFuture, SendRequest};
use h2::{RecvStream, SendStream};
use phaseloop::http::{Client, Next, Request, Responder, Response, Router, StatusCode, Trailers};
use phaseloop::{Loop, Stream};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

pub(crate) use crate::http1::{Ending, Peer, count, listen};
pub(crate) use crate::support::{
    Slot, Trace, ms, record_reports, secs, settle, spin_until, virtual_loop,
};

pub(crate) type Whole = Request<Vec<u8>>;
pub(crate) type Reply = Response<Vec<u8>>;

pub(crate) fn say(text: &'static str) -> impl Fn(&mut Loop, Whole, Responder) {
    move |lp, _, responder| responder.text(lp, StatusCode::OK, text)
}

/// Adds its name to `x-seen` on the way out.
pub(crate) fn mark<B: 'static>(
    name: &'static str,
) -> impl Fn(&mut Loop, Request<B>, Responder, Next<B>) {
    move |lp, request, mut responder, next| {
        responder.on_response(lp, move |_, it| {
            _ = it.headers_mut().append("x-seen", name.parse().unwrap())
        });
        next.run(lp, request, responder);
    }
}

/// `line` is a method and a target.
pub(crate) fn request(line: &str, fields: &[(&str, &str)], body: impl AsRef<[u8]>) -> Whole {
    let (method, target) = line.split_once(' ').unwrap();
    let head = Request::builder().method(method).uri(target);
    fields
        .iter()
        .fold(head, |head, &(name, it)| head.header(name, it))
        .body(body.as_ref().to_vec())
        .unwrap()
}

pub(crate) fn brief(reply: &Reply) -> String {
    format!("{} {}", reply.status().as_u16(), String::from_utf8_lossy(reply.body()).trim_end())
}

/// Text that gzip can shrink, but not to nothing.
pub(crate) fn prose(length: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..length).map(|_| random.u8(b'a'..=b'p')).collect()
}

/// `Files` keeps only such a file in memory.
pub(crate) fn write_long_ago(path: &std::path::Path, bytes: &[u8]) {
    let mut file = std::fs::File::create(path).unwrap();
    io::Write::write_all(&mut file, bytes).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
}

/// A client of a server in one version of HTTP. The clock stands still while it waits.
pub(crate) enum Visitor {
    Http1(Client, SocketAddr),
    Http2(Box<H2>),
}

/// Runs `test` over each version.
pub(crate) fn over_both<B: 'static>(
    build: impl Fn(&mut Loop) -> phaseloop::http::Server,
    test: impl Fn(&mut Loop, &mut Visitor) -> B,
) {
    for is_http2 in [false, true] {
        println!("over HTTP/{}", 1 + u8::from(is_http2));
        let lp = &mut virtual_loop();
        let server = build(lp);
        let address = listen(lp, server);
        let mut visitor = match is_http2 {
            false => Visitor::Http1(Client::builder().gzip(false).build(lp).unwrap(), address),
            true => Visitor::Http2(H2::connect(lp, address).into()),
        };
        test(lp, &mut visitor);
    }
}

pub(crate) fn with_routes(
    routes: impl Fn(&mut Loop) -> Router,
    test: impl Fn(&mut Loop, &mut Visitor),
) {
    over_both(|lp| routes(lp).into_server().unwrap(), test);
}

/// A request that has been sent. It gives `None` for a reply that was cut.
pub(crate) type Pending = Box<dyn FnOnce(&mut Loop, &mut Visitor) -> Option<Reply>>;

impl Visitor {
    pub(crate) fn begin(&mut self, lp: &mut Loop, mut request: Whole) -> Pending {
        match self {
            Self::Http1(client, address) => {
                *request.uri_mut() = format!("http://{address}{}", request.uri()).parse().unwrap();
                let reply = Slot::new();
                client.send(lp, request, reply.callback());
                Box::new(move |lp, _| {
                    spin_until(lp, |_| reply.is_set());
                    reply.take().ok()
                })
            }
            Self::Http2(client) => {
                let lane = client.send(lp, request);
                Box::new(move |lp, this| {
                    let Self::Http2(client) = this else { unreachable!() };
                    client.finish(lp, lane).ok()
                })
            }
        }
    }

    #[track_caller]
    pub(crate) fn send(&mut self, lp: &mut Loop, request: Whole) -> Reply {
        self.begin(lp, request)(lp, self).expect("the reply was cut")
    }

    #[track_caller]
    pub(crate) fn with(&mut self, lp: &mut Loop, line: &str, fields: &[(&str, &str)]) -> Reply {
        self.send(lp, request(line, fields, ""))
    }

    /// The status and the body.
    #[track_caller]
    pub(crate) fn ask(&mut self, lp: &mut Loop, line: &str) -> String {
        brief(&self.with(lp, line, &[]))
    }
}

#[derive(Default)]
struct Buffers {
    input: VecDeque<u8>,
    output: Vec<u8>,
    has_ended: bool,
    /// With this much input, the stream pauses.
    enough: Option<usize>,
}

struct Pipe(Rc<RefCell<Buffers>>);

impl AsyncRead for Pipe {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context,
        into: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let buffers = &mut *self.0.borrow_mut();
        let count = io::Read::read(&mut buffers.input, into.initialize_unfilled())?;
        into.advance(count);
        if count > 0 || buffers.has_ended { Poll::Ready(Ok(())) } else { Poll::Pending }
    }
}

impl AsyncWrite for Pipe {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(io::Write::write(&mut self.0.borrow_mut().output, bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

pub(crate) fn context() -> Context<'static> {
    Context::from_waker(Waker::noop())
}

/// h2's client, which does nothing except when the test turns it.
pub(crate) struct H2 {
    pub(crate) stream: Stream,
    /// Whether the server gets each byte in a read of its own.
    pub(crate) splits: bool,
    /// How the connection ended.
    pub(crate) end: Option<Result<(), h2::Error>>,
    buffers: Rc<RefCell<Buffers>>,
    connection: Option<Connection<Pipe>>,
    sender: SendRequest<Bytes>,
}

pub(crate) struct Lane {
    pub(crate) response: ResponseFuture,
    pub(crate) upload: SendStream<Bytes>,
}

impl H2 {
    pub(crate) fn connect(lp: &mut Loop, address: SocketAddr) -> Self {
        let stream = Stream::connect(lp, address, |_, connected| connected.unwrap());
        Self::over(lp, stream)
    }

    pub(crate) fn over(lp: &mut Loop, stream: Stream) -> Self {
        Self::with_window(lp, stream, 65_535)
    }

    pub(crate) fn with_window(lp: &mut Loop, stream: Stream, window: u32) -> Self {
        let buffers = Rc::<RefCell<Buffers>>::default();
        let (data, end) = (Rc::clone(&buffers), Rc::clone(&buffers));
        stream.on_data(lp, move |lp, bytes| {
            let buffers = &mut *data.borrow_mut();
            buffers.input.extend(bytes);
            if buffers.enough.take_if(|enough| buffers.input.len() >= *enough).is_some() {
                stream.pause(lp);
            }
        });
        stream.on_close(lp, move |_, _| end.borrow_mut().has_ended = true);
        let mut builder = Builder::new();
        builder.initial_window_size(window);
        builder.initial_connection_window_size(1 << 24).max_local_error_reset_streams(None);
        let Poll::Ready(Ok((sender, connection))) =
            pin!(builder.handshake(Pipe(Rc::clone(&buffers)))).poll(&mut context())
        else {
            panic!("a client's handshake waits for nothing");
        };
        Self { stream, splits: false, end: None, buffers, connection: Some(connection), sender }
    }

    /// Reads what has come, and sends what is due.
    pub(crate) fn turn(&mut self, lp: &mut Loop) {
        if let Some(Poll::Ready(end)) =
            self.connection.as_mut().map(|it| Pin::new(it).poll(&mut context()))
        {
            (self.end, self.connection) = (Some(end), None);
        }
        let output = std::mem::take(&mut self.buffers.borrow_mut().output);
        for piece in output.chunks(if self.splits { 1 } else { usize::MAX }) {
            if !self.stream.is_closed(lp) {
                self.stream.write(lp, piece);
            }
            if self.splits {
                settle(lp);
            }
        }
        lp.run_with(phaseloop::RunMode::NoWait).unwrap();
    }

    /// Takes about `bytes` from its paused socket, and tells h2 nothing yet.
    pub(crate) fn sip(&self, lp: &mut Loop, bytes: usize) {
        let enough = self.buffers.borrow().input.len() + bytes;
        self.buffers.borrow_mut().enough = Some(enough);
        self.stream.resume(lp);
        spin_until(lp, |_| self.buffers.borrow().enough.is_none());
    }

    /// Turns until both sides are quiet, which takes a few milliseconds of virtual time.
    pub(crate) fn settle(&mut self, lp: &mut Loop) {
        for _ in 0..4 {
            self.turn(lp);
            settle(lp);
        }
        self.turn(lp);
    }

    pub(crate) fn wait<T>(
        &mut self,
        lp: &mut Loop,
        mut poll: impl FnMut(&mut Context) -> Poll<T>,
    ) -> T {
        let began = std::time::Instant::now();
        loop {
            if let Poll::Ready(value) = poll(&mut context()) {
                return value;
            }
            assert!(began.elapsed() < crate::support::PATIENCE, "it never happened");
            self.turn(lp);
        }
    }

    /// Sends only the head.
    pub(crate) fn open(&mut self, lp: &mut Loop, request: Whole, is_all: bool) -> Lane {
        let mut head = request.map(drop);
        *head.uri_mut() = format!("http://h{}", head.uri()).parse().unwrap();
        let mut sender = self.sender.clone();
        self.wait(lp, |context| sender.poll_ready(context)).unwrap();
        let (response, upload) = sender.send_request(head, is_all).unwrap();
        self.turn(lp);
        Lane { response, upload }
    }

    pub(crate) fn send(&mut self, lp: &mut Loop, mut request: Whole) -> Lane {
        let body = std::mem::take(request.body_mut());
        let mut lane = self.open(lp, request, body.is_empty());
        if !body.is_empty() {
            // The server may have refused it already.
            _ = lane.upload.send_data(body.into(), true);
            self.turn(lp);
        }
        lane
    }

    pub(crate) fn get(&mut self, lp: &mut Loop, path: &str) -> Lane {
        self.send(lp, request(&format!("GET {path}"), &[], ""))
    }

    pub(crate) fn head_of(
        &mut self,
        lp: &mut Loop,
        lane: &mut Lane,
    ) -> Result<Response<RecvStream>, h2::Error> {
        self.wait(lp, |context| Pin::new(&mut lane.response).poll(context))
    }

    pub(crate) fn finish(&mut self, lp: &mut Loop, mut lane: Lane) -> Result<Reply, h2::Error> {
        let response = self.head_of(lp, &mut lane)?;
        self.collect(lp, response)
    }

    pub(crate) fn collect(
        &mut self,
        lp: &mut Loop,
        response: Response<RecvStream>,
    ) -> Result<Reply, h2::Error> {
        let ((mut head, mut source), mut body) = (response.into_parts(), Vec::new());
        while let Some(data) = self.wait(lp, |context| source.poll_data(context)).transpose()? {
            source.flow_control().release_capacity(data.len())?;
            body.extend_from_slice(&data);
        }
        let trailers = self.wait(lp, |context| source.poll_trailers(context))?;
        trailers.into_iter().for_each(|it| _ = head.extensions.insert(Trailers(it)));
        Ok(Response::from_parts(head, body))
    }
}
