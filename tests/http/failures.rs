//! What a client is told of a handler's error, and a handler of its client's leaving.

use phaseloop::http::{Body, Client, Request, Response, Server};
use phaseloop::resilience::{BreakerConfig, Done, Policy};
use phaseloop::{Error, ErrorKind, Failure, Loop, State};

use crate::kit::*;
use crate::support::{Trace, ms, record_reports, virtual_loop};

/// The failures that a handler passes on with `?`, by its path.
#[derive(Clone)]
struct Troubles {
    client: Client,
    policy: Policy,
    open: Policy,
    silent: String,
    wordy: String,
}

impl Troubles {
    fn new(lp: &mut Loop) -> Self {
        let open = Policy::builder("open").breaker(BreakerConfig::new()).build(lp).unwrap();
        open.breaker(lp).unwrap().force_open(lp);
        Self {
            client: Client::builder().max_body(1).timeout(secs(2)).build(lp).unwrap(),
            policy: Policy::builder("slow").timeout(secs(1)).build(lp).unwrap(),
            open,
            silent: Puppet::start(lp).url,
            wordy: format!("http://{}/", listen(lp, mirror())),
        }
    }

    fn meet(
        &self,
        lp: &mut Loop,
        request: Request<Body>,
        then: impl FnOnce(&mut Loop, Failure) -> Result<(), Failure> + 'static,
    ) {
        let silent = Request::get(&self.silent).body(()).unwrap();
        match request.uri().path() {
            "/timeout" => {
                self.client.get(lp, &self.silent, |lp, it| then(lp, it.unwrap_err().into()))
            }
            "/policy" => self
                .client
                .call(self.policy, silent)
                .start(lp, |lp, it| then(lp, it.unwrap_err().into())),
            "/rejected" => (self.open.attempt(|_, _: Done<(), String>| {}))
                .start(lp, |lp, it| then(lp, it.unwrap_err().into())),
            "/own-body" => request.body().collect(lp, 1, |lp, it| then(lp, it.unwrap_err().into())),
            "/other-body" => {
                self.client.get(lp, &self.wordy, |lp, it| then(lp, it.unwrap_err().into()))
            }
            "/inner" => {
                let late = || Error::new(ErrorKind::TimedOut, "query", "database");
                let call =
                    self.policy.attempt(move |lp, done: Done<(), _>| done.finish(lp, Err(late())));
                call.start(lp, |lp, it| then(lp, it.unwrap_err().into()));
            }
            _ => lp.next_tick(|lp| then(lp, "anything else".into())),
        }
    }
}

#[test]
fn an_error_is_answered_by_its_kind_and_reported_once() {
    let styles: [fn(Troubles) -> Server; 3] = [
        |troubles| {
            Server::streaming(move |lp, request, responder| {
                troubles.meet(lp, request, |_, failure| (drop(responder), Err(failure)).1);
            })
        },
        |troubles| {
            Server::streaming(move |lp, request, responder| {
                let troubles = troubles.clone();
                lp.spawn(async move |task| {
                    let _unanswered = responder;
                    Err(task
                        .wait(|lp, resume| {
                            troubles.meet(lp, request, |lp, it| (resume(lp, it), Ok(())).1)
                        })
                        .await)
                })
            })
        },
        |troubles| {
            Server::streaming_async(async move |task, request| {
                let failure = task.wait(|lp, resume| {
                    troubles.meet(lp, request, |lp, it| (resume(lp, it), Ok(())).1)
                });
                Err::<Response<()>, _>(failure.await)
            })
        },
    ];
    for (number, style) in styles.into_iter().enumerate() {
        let lp = &mut virtual_loop();
        let (reports, server) = (record_reports(lp), style(Troubles::new(lp)));
        let peer = visit(lp, server);
        for (path, status) in [
            ("timeout", 504),
            ("policy", 504),
            ("inner", 504),
            ("rejected", 503),
            ("own-body", 413),
            ("other-body", 500),
            ("other", 500),
        ] {
            peer.stream.write(
                lp,
                format!("POST /{path} HTTP/1.1\r\nHost: h\r\nContent-Length: 2\r\n\r\nhi"),
            );
            lp.run_for(secs(3)).unwrap();
            assert_status(&peer.take(), status);
            assert_eq!(reports.take().len(), 1, "style {number}, {path}");
        }
    }
}

/// A long poll or an event stream, which has something to say after five seconds.
fn patient_server(is_streamed: bool, stops: &Trace) -> Server {
    let stops = stops.clone();
    Server::new(move |lp, _, responder| {
        let stops = stops.clone();
        lp.scope().on_stop(lp, move |_, _| stops.push("stop"));
        if is_streamed {
            let writer = responder.start(lp, Response::new(()));
            let writer = State::new(lp, writer);
            lp.set_timeout(secs(5), move |lp| {
                let writer = lp[writer].clone();
                writer.write(lp, "ok");
                writer.finish(lp);
            })
        } else {
            lp.set_timeout(secs(5), |lp| responder.send(lp, Response::new("ok")))
        }
    })
}

#[test]
fn a_handler_learns_at_once_that_its_client_has_closed() {
    for (is_streamed, requests) in [(false, 1), (true, 1), (false, 2)] {
        let (lp, stops) = (&mut virtual_loop(), Trace::default());
        let address = listen(lp, patient_server(is_streamed, &stops));
        let mut client = std::net::TcpStream::connect(address).unwrap();
        std::io::Write::write_all(&mut client, GET.repeat(requests).as_bytes()).unwrap();
        lp.run_for(ms(100)).unwrap();
        // With nothing unread, its close is a plain FIN.
        if is_streamed {
            assert!(std::io::Read::read(&mut client, &mut [0; 999]).unwrap() > 0);
        }
        assert_eq!(stops.take(), NOTHING);
        drop(client);
        settle(lp);
        assert_eq!(stops.take(), ["stop"], "{is_streamed} {requests}");
    }
}

#[test]
fn a_client_that_only_half_closes_still_gets_its_reply() {
    let chunked = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n02\r\nok\r\n0\r\n\r\n";
    for (is_streamed, expected) in [(false, OK), (true, chunked)] {
        let (lp, stops) = (&mut virtual_loop(), Trace::default());
        let peer = visit(lp, patient_server(is_streamed, &stops));
        peer.stream.write(lp, GET);
        peer.stream.shutdown(lp);
        lp.run_for(secs(4)).unwrap();
        assert_eq!(stops.take(), NOTHING);
        lp.run_for(secs(2)).unwrap();
        assert_eq!((peer.take().as_str(), peer.ending()), (expected, Ending::Closed));
    }
}

#[test]
fn the_body_of_a_client_that_sends_it_and_closes_can_still_be_read() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let bodies = trace.clone();
    let server = Server::streaming(move |lp, request, responder| {
        let bodies = bodies.clone();
        lp.set_timeout(secs(1), move |lp| {
            request.body().collect(lp, 9, move |lp, bytes| {
                bodies.push(bytes.unwrap().escape_ascii());
                responder.send(lp, Response::new(()));
            });
        })
    });
    let mut client = std::net::TcpStream::connect(listen(lp, server)).unwrap();
    std::io::Write::write_all(&mut client, format!("{POST}Content-Length: 2\r\n\r\nhi").as_bytes())
        .unwrap();
    drop(client);
    lp.run_for(secs(2)).unwrap();
    assert_eq!(trace.take(), ["hi"]);
}
