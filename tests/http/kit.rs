//! Peers that speak raw bytes, and record what they see.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::rc::Rc;

use phaseloop::http::{AttemptError, Client, Response, Server, StatusCode};
use phaseloop::resilience::Call;
use phaseloop::{Error, ErrorKind, Loop, Stream, TcpListener};

use crate::support::Trace;
pub(crate) use crate::support::{secs, settle, spin_until};

pub(crate) const GET: &str = "GET / HTTP/1.1\r\nHost: h\r\n\r\n";
pub(crate) const POST: &str = "POST / HTTP/1.1\r\nHost: h\r\n";
pub(crate) const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";

pub(crate) fn listen(lp: &mut Loop, server: Server) -> SocketAddr {
    let listener = server.bind(lp, "127.0.0.1:0").unwrap();
    listener.unref(lp);
    listener.local_addr(lp).unwrap()
}

/// Answers with the method, target and body.
pub(crate) fn mirror() -> Server {
    Server::new(|lp, request, responder| {
        let body = String::from_utf8_lossy(request.body());
        responder.send(lp, Response::new(format!("{} {} {body}", request.method(), request.uri())));
    })
}

pub(crate) fn reply_of(body: &str) -> String {
    format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

pub(crate) fn with_status(status: u16) -> Response<()> {
    Response::builder().status(StatusCode::from_u16(status).unwrap()).body(()).unwrap()
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Ending {
    #[default]
    Open,
    Closed,
    Reset,
}

#[derive(Clone)]
pub(crate) struct Peer {
    pub(crate) stream: Stream,
    seen: Rc<RefCell<(Vec<u8>, Ending)>>,
}

impl Peer {
    pub(crate) fn connect(lp: &mut Loop, address: SocketAddr) -> Self {
        let stream = Stream::connect(lp, address, |_, connected| connected.unwrap());
        Self::of(lp, stream)
    }

    pub(crate) fn of(lp: &mut Loop, stream: Stream) -> Self {
        let peer = Self { stream, seen: Rc::default() };
        let [data, end, close] = [(); 3].map(|()| Rc::clone(&peer.seen));
        stream.on_data(lp, move |_, bytes| data.borrow_mut().0.extend_from_slice(bytes));
        stream.on_end(lp, move |_| end.borrow_mut().1 = Ending::Closed);
        stream.on_close(lp, move |_, result| {
            if result.is_err_and(|error| error.kind() == ErrorKind::ConnectionReset) {
                close.borrow_mut().1 = Ending::Reset;
            }
        });
        peer
    }

    /// Sends `bytes`, and returns what comes back.
    pub(crate) fn ask(&self, lp: &mut Loop, bytes: impl AsRef<[u8]>) -> String {
        self.stream.write(lp, bytes);
        settle(lp);
        self.take()
    }

    /// What has come since the last call, without `Date` lines.
    pub(crate) fn take(&self) -> String {
        let bytes = std::mem::take(&mut self.seen.borrow_mut().0);
        let text = String::from_utf8_lossy(&bytes);
        text.split_inclusive('\n').filter(|line| !line.starts_with("date: ")).collect()
    }

    pub(crate) fn received(&self) -> usize {
        self.seen.borrow().0.len()
    }

    pub(crate) fn ending(&self) -> Ending {
        self.seen.borrow().1
    }
}

pub(crate) fn visit(lp: &mut Loop, server: Server) -> Peer {
    let address = listen(lp, server);
    Peer::connect(lp, address)
}

#[track_caller]
pub(crate) fn assert_status(reply: &str, status: u16) {
    assert!(reply.starts_with(&format!("HTTP/1.1 {status} ")), "expected {status}: {reply:?}");
}

/// A server whose side of each connection the test plays by hand.
pub(crate) struct Puppet {
    pub(crate) url: String,
    peers: Rc<RefCell<Vec<Peer>>>,
    pauses: Rc<Cell<bool>>,
}

impl Puppet {
    pub(crate) fn start(lp: &mut Loop) -> Self {
        let peers = Rc::<RefCell<Vec<Peer>>>::default();
        let pauses = Rc::<Cell<bool>>::default();
        let (accepted, is_paused) = (Rc::clone(&peers), Rc::clone(&pauses));
        let accept = move |lp: &mut Loop, conn: Stream| {
            accepted.borrow_mut().push(Peer::of(lp, conn));
            if is_paused.get() {
                conn.pause(lp);
            }
        };
        let address = TcpListener::bind(lp, "127.0.0.1:0", accept).unwrap().local_addr(lp).unwrap();
        Self { url: format!("http://{address}/"), peers, pauses }
    }

    pub(crate) fn pause_new_peers(&self) {
        self.pauses.set(true);
    }

    #[track_caller]
    pub(crate) fn peer(&self, lp: &mut Loop, number: usize) -> Peer {
        settle(lp);
        self.peers.borrow()[number].clone()
    }

    pub(crate) fn connections(&self) -> usize {
        self.peers.borrow().len()
    }
}

/// A client's callback that records the status and body, or the kind of error.
pub(crate) fn note(trace: &Trace) -> impl Fn(&mut Loop, Result<Response<Vec<u8>>, Error>) + use<> {
    let trace = trace.clone();
    move |_, response| match response {
        Ok(it) => trace.push(format!("{} {}", it.status().as_u16(), it.body().escape_ascii())),
        Err(error) => trace.push(format!("{:?}", error.kind())),
    }
}

/// Starts a call, and records its status or its error.
pub(crate) fn start(lp: &mut Loop, call: Call<Response<Vec<u8>>, AttemptError>) -> Trace {
    let trace = Trace::default();
    let results = trace.clone();
    call.start(lp, move |_, result| match result {
        Ok(response) => results.push(response.status().as_u16()),
        Err(error) => results.push(error),
    });
    trace
}

/// Leaves the client with an idle connection, and gives the server's end of it.
pub(crate) fn pool_one(lp: &mut Loop, client: Client, server: &Puppet, response: &str) -> Peer {
    client.get(lp, &server.url, |_, response| assert!(response.is_ok()));
    let peer = server.peer(lp, server.connections());
    peer.ask(lp, response);
    peer
}

pub(crate) const NOTHING: [&str; 0] = [];

pub(crate) fn count(lp: &Loop, kind: &str) -> usize {
    lp.handles().filter(|handle| handle.kind == kind).count()
}
