//! The places that call users' code. Each sets things up so that it calls the probe.

use std::io::Write;
use std::net::Ipv4Addr;
use std::os::unix::net::UnixStream;
use std::process::Command;

use phaseloop::extend::HandleKind;
use phaseloop::http::{Body, Client, Request, Responder, Response, Server, StatusCode};
use phaseloop::resilience::{Breaker, BreakerConfig, CallError, Done, Policy};
use phaseloop::web::{Event, MutationObserver, Priority, Reach, RenderStep, Window};
use phaseloop::{
    Callback, Channel, Check, Direction, FdWatcher, Idle, Loop, Prepare, Signal, SignalWatcher,
    State, Stream, TcpListener, Timer, UdpSocket, fs, process, watch,
};

use crate::identity::Identity;
use crate::support::{PATIENCE, ms};
use crate::{Probe, Verdict};

type Arrange = fn(&mut Loop, Probe) -> Verdict;

/// Each row is a name and a statement, in which `$lp` is the loop and `$p` the probe.
macro_rules! places {
    ($lp:ident, $p:ident; $($name:literal => $body:expr,)*) => {
        pub(crate) const PLACES: &[(&str, Arrange)] = &[$(($name, |$lp, $p| {
            $body;
            Ok(())
        })),*];
    };
}

places! { lp, p;
    "tick" => lp.next_tick(move |lp| p.run(lp)),
    "microtask" => lp.queue_microtask(move |lp| p.run(lp)),
    "immediate" => lp.set_immediate(move |lp| p.run(lp)),
    "timeout" => lp.set_timeout(ms(0), move |lp| p.run(lp)),
    "interval" => lp.set_interval(ms(1), move |lp, _| p.run(lp)),
    "timer" => Timer::new(lp, move |lp, _| p.run(lp)).start(lp, ms(0)),
    "idle" => Idle::start(lp, move |lp, _| p.run(lp)),
    "prepare" => Prepare::start(lp, move |lp, _| p.run(lp)),
    "check" => Check::start(lp, move |lp, _| p.run(lp)),
    "close_then" => State::new(lp, ()).close_then(lp, move |lp| p.run(lp)),
    "on_stop" => lp.spawn(async |_| {}).on_stop(lp, move |lp, _| p.run(lp)),
    "on_exit" => lp.spawn(async |_| {}).on_exit(lp, move |lp, _| p.run(lp)),
    "on_shutdown" => {
        Stream::pair(lp)?;
        lp.scope().on_shutdown(lp, move |lp| p.run(lp));
        lp.scope().drain(lp, PATIENCE);
    },
    "shared scope" => lp.shared(|lp| lp.set_interval(ms(1), move |lp, _| p.run(lp))),
    "stored callback" => Callback::new(lp, move |lp, ()| p.run(lp)).call(lp, ()),
    "join" => Callback::join(lp, 1, move |lp, _| p.run(lp)).remove(0).call(lp, ()),
    "join of any types" => lp.join().and(|lp, done| done(lp, ())).then(move |lp, _| p.run(lp)),
    "future's value" => lp.spawn_then(async |_| Ok(()), move |lp, _| p.run(lp)),
    "library's alarm" => {
        static LIBRARY: HandleKind<Probe> = HandleKind::<Probe>::new("library's").on_alarm(|lp, it| {
            let probe = it.get(lp).unwrap().clone();
            it.call(lp, |lp| probe.run(lp));
            it.close(lp);
        });
        let handle = LIBRARY.open(lp, p);
        handle.set_alarm(lp, lp.now());
        handle.set_active(lp, true);
    },
    "on_hang_up" => {
        let (near, far) = Stream::pair(lp)?;
        near.on_hang_up(lp, move |lp| p.run(lp));
        far.abort(lp);
    },
    "close hook" => {
        let (near, _far) = Stream::pair(lp)?;
        near.add_close_hook(lp, move |lp, _| p.run(lp));
        near.abort(lp);
    },
    "call_or_else" => {
        let mut rivals = Callback::race(lp, 2, |_, ()| {});
        rivals.remove(0).call(lp, ());
        rivals.remove(0).call_or_else(lp, (), move |lp, ()| p.run(lp));
    },
    "future" => lp.spawn(async move |task| {
        let start = move |lp: &mut Loop, resume: phaseloop::task::Resume<()>| {
            lp.shared(|lp| State::new(lp, resume));
            p.run(lp)
        };
        task.wait(start).await
    }),
    "channel" => Channel::open(lp, 1, move |lp, ()| p.run(lp))?.1.send(())?,
    "remote" => {
        let held = State::new(lp, p);
        lp.remote().post(move |lp| lp[held].clone().run(lp))?;
    },
    "descriptor" => {
        let (ours, _) = UnixStream::pair()?;
        FdWatcher::start(lp, ours, Direction::Write, move |lp, _, _| p.run(lp))?;
    },
    "on_data" => fed(lp, b"x")?.on_data(lp, move |lp, _| p.run(lp)),
    "on_line" => fed(lp, b"x\ny\n")?.on_line(lp, 8, move |lp, _| p.run(lp)),
    "on_frame" => fed(lp, &[0; 8])?.on_frame(lp, 8, move |lp, _| p.run(lp)),
    "on_end" => {
        let stream = fed(lp, b"")?;
        stream.on_data(lp, |_, _| {});
        stream.on_end(lp, move |lp| p.run(lp));
    },
    "on_drain" => {
        let (stream, _) = Stream::pair(lp)?;
        stream.set_high_water(lp, 1);
        stream.on_drain(lp, move |lp| p.run(lp));
        stream.write(lp, "x");
    },
    "write_then" => Stream::pair(lp)?.0.write_then(lp, "x", move |lp, _| p.run(lp)),
    "on_close" => {
        let (stream, _) = Stream::pair(lp)?;
        stream.on_close(lp, move |lp, _| p.run(lp));
        stream.abort(lp);
    },
    "pipe_to" => {
        let (sink, _) = Stream::pair(lp)?;
        fed(lp, b"x")?.pipe_to(lp, sink, move |lp, _| p.run(lp));
    },
    "accept" => {
        let listener = TcpListener::bind(lp, LOOPBACK, move |lp, _| p.run(lp))?;
        dial(lp, listener);
    },
    "connect" => {
        let address = TcpListener::bind(lp, LOOPBACK, |_, _| {})?.local_addr(lp).unwrap();
        Stream::connect(lp, address, move |lp, _| p.run(lp));
    },
    "TLS handshake" => {
        let (identity, (near, far)) = (Identity::of("localhost"), Stream::pair(lp)?);
        identity.acceptor().accept(lp, near, move |lp, _| p.run(lp));
        identity.connector().upgrade(lp, far, "localhost", |_, _| {});
    },
    "datagram" => {
        let socket = UdpSocket::bind(lp, LOOPBACK)?;
        socket.on_datagram(lp, move |lp, _| p.run(lp));
        socket.send_to(lp, "x", socket.local_addr(lp).unwrap());
    },
    "send_to_then" => {
        let socket = UdpSocket::bind(lp, LOOPBACK)?;
        socket.send_to_then(lp, "x", socket.local_addr(lp).unwrap(), move |lp, _| p.run(lp));
    },
    "lookup" => {
        lp.set_resolver(|lp, _, answer| answer.call(lp, Ok(vec![Ipv4Addr::LOCALHOST.into()])));
        lp.lookup("localhost", move |lp, _| p.run(lp));
    },
    "offload" => lp.offload(|_| {}, move |lp, _| p.run(lp)),
    "file" => fs::metadata(lp, ".", move |lp, _| p.run(lp)),
    "file watcher" => {
        let folder = tempfile::tempdir()?;
        watch::FileWatcher::start(lp, folder.path(), move |lp, _, _| p.run(lp))?;
        std::fs::write(folder.path().join("new"), "")?;
        State::new(lp, folder);
    },
    "signal" => {
        SignalWatcher::start(lp, Signal::WINCH, move |lp, _| p.run(lp))?;
        rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::WINCH)?;
    },
    "child" => process::output(lp, &mut own_listing()?, 1 << 16, move |lp, _| p.run(lp))?,
    "attempt" => attempt(lp, p)?,
    "call's result" => {
        let call = Policy::builder("p").build(lp)?.attempt(|lp, done: Unit| done.finish(lp, Ok(())));
        call.start(lp, move |lp, _| p.run(lp));
    },
    "breaker's change" => {
        let breaker = Breaker::new(lp, "b", BreakerConfig::new())?;
        breaker.on_change(lp, move |lp, _| p.run(lp));
        breaker.trip(lp);
    },
    "HTTP handler, before its reply" => request(lp, "", Server::new(move |lp, _, responder| {
        State::new(lp, responder);
        p.run(lp)
    }))?,
    "HTTP handler, after its reply" => request(lp, "", Server::new(move |lp, _, responder| {
        responder.text(lp, StatusCode::OK, "");
        p.run(lp)
    }))?,
    "HTTP body's data" => streaming(lp, p, |lp, body, p| body.on_data(lp, move |lp, _| p.run(lp)))?,
    "HTTP body collected" => {
        streaming(lp, p, |lp, body, p| body.collect(lp, 8, move |lp, _| p.run(lp)))?
    },
    "HTTP upgrade" => {
        let server = Server::new(move |lp, _, responder: Responder| {
            let (head, p) = (Response::builder().status(101).header("upgrade", "x"), p.clone());
            responder.upgrade(lp, head.body(()).unwrap(), move |lp, _, _| p.run(lp));
        });
        request(lp, "connection: upgrade\r\nupgrade: x\r\n", server)?;
    },
    "HTTP response" => {
        let server = Server::new(|lp, _, responder| responder.text(lp, StatusCode::OK, ""));
        let address = server.bind(lp, LOOPBACK)?.local_addr(lp).unwrap();
        Client::new(lp).get(lp, format!("http://{address}/"), move |lp, _| p.run(lp));
    },
    "task" => Window::new(lp).post_task(lp, Priority::Background, move |lp| p.run(lp)),
    "frame" => Window::new(lp).request_frame(lp, move |lp, _| p.run(lp)),
    "idle period" => Window::new(lp).request_idle(lp, move |lp, _| p.run(lp)),
    "render hook" => {
        let window = Window::new(lp);
        window.add_hook(lp, RenderStep::Paint, move |lp, _| p.run(lp));
        window.invalidate(lp, RenderStep::Paint);
    },
    "listener of an input" => {
        let node = Window::new(lp).create_node(lp);
        node.listen(lp, move |lp, _: &Event<()>| p.run(lp));
        node.input(lp, Event::new(()));
    },
    "listener of a dispatch" => {
        let node = Window::new(lp).create_node(lp);
        node.listen(lp, move |lp, _: &Event<()>| p.run(lp));
        lp.set_immediate(move |lp| _ = node.dispatch(lp, Event::new(())));
    },
    "mutation observer" => {
        let node = Window::new(lp).create_node(lp);
        MutationObserver::new(lp, move |lp, _| p.run(lp)).observe(lp, node, Reach::Subtree);
        node.mutate(lp, "class");
    },
}

const LOOPBACK: &str = "127.0.0.1:0";

type Unit = Done<(), String>;

/// A stream whose peer has sent `bytes` and then finished.
fn fed(lp: &mut Loop, bytes: &[u8]) -> Result<Stream, phaseloop::Failure> {
    let (ours, mut peer) = UnixStream::pair()?;
    peer.write_all(bytes)?;
    peer.shutdown(std::net::Shutdown::Write)?;
    let stream = Stream::from_std(lp, ours)?;
    stream.on_end(lp, move |_| _ = &peer);
    Ok(stream)
}

fn dial(lp: &mut Loop, listener: TcpListener) -> Stream {
    Stream::connect(lp, listener.local_addr(lp).unwrap(), |_, _| {})
}

fn own_listing() -> std::io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("--list");
    Ok(command)
}

/// An attempt's failure goes to its caller, who passes it on to the error hook.
fn attempt(lp: &mut Loop, probe: Probe) -> Verdict {
    let call = Policy::builder("p").build(lp)?.attempt(move |lp, done: Unit| {
        State::new(lp, done);
        probe.run(lp)
    });
    call.start(lp, |_, result| match result {
        Err(CallError::Failed(failure) | CallError::Panicked(failure)) => Err(failure),
        other => panic!("{other:?}"),
    });
    Ok(())
}

fn request(lp: &mut Loop, headers: &str, server: Server) -> Verdict {
    let listener = server.bind(lp, LOOPBACK)?;
    let request = format!("POST / HTTP/1.1\r\nhost: h\r\n{headers}");
    let body = if headers.is_empty() { "content-length: 1\r\n\r\nx" } else { "\r\n" };
    dial(lp, listener).write(lp, request + body);
    Ok(())
}

fn streaming(lp: &mut Loop, probe: Probe, read: fn(&mut Loop, Body, Probe)) -> Verdict {
    let server = Server::streaming(move |lp, request: Request<Body>, responder| {
        State::new(lp, responder);
        read(lp, request.into_body(), probe.clone());
    });
    request(lp, "", server)
}
