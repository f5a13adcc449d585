//! A connection that has left HTTP, and the client's pool.

use crate::{ErrorKind, Loop, Scope, Stream, StreamTimeout};

/// The connection that a 101 has switched to another protocol, as an extension of that response. A
/// [`Client`](super::Client) gives one only to a request with `Connection: upgrade`.
///
/// The stream belongs to the caller's scope. It is paused, and holds whatever followed the 101, so
/// give it a reader and [`resume`](Stream::resume) it.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::http::{Client, Request, Response, Server, Upgraded};
///
/// let lp = &mut Loop::builder().propagate_panics(true).build()?;
/// let server = Server::new(|lp, _, responder| {
///     let head = Response::builder().status(101).header("upgrade", "lines").body(())?;
///     responder.switch_protocols(lp, head, |lp, stream| {
///         stream.write(lp, "welcome\n");
///         stream.close(lp);
///     });
///     Ok(())
/// });
/// let address = server.bind(lp, "127.0.0.1:0")?.local_addr(lp).unwrap();
///
/// let request = Request::get(format!("http://{address}/"));
/// let request = request.header("connection", "upgrade").header("upgrade", "lines").body(())?;
/// Client::new(lp).send(lp, request, |lp, response| {
///     let Upgraded(stream) = *response?.extensions().get().ok_or("refused")?;
///     stream.on_line(lp, 80, |lp, line| {
///         assert_eq!(line, "welcome");
///         lp.stop();
///     });
///     stream.resume(lp);
///     Ok(())
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Upgraded(pub Stream);

impl Upgraded {
    /// Puts the usual behaviour of a stream in the place of the client's callbacks.
    pub(super) fn take_over(lp: &mut Loop, stream: Stream, scope: Scope) -> Self {
        use ErrorKind::{Aborted, BrokenPipe, Cancelled, ConnectionReset};
        stream.pause(lp);
        stream.move_to(lp, scope);
        stream.set_timeout(lp, StreamTimeout::Idle, None);
        scope.enter(lp, |lp| {
            stream
                .on_data(lp, |_, _| Err("input came on an upgraded stream with no reader".into()));
            stream.on_end(lp, move |lp| stream.close(lp));
            stream.on_close(lp, |lp, closed| {
                let is_news =
                    |kind| ![Aborted, BrokenPipe, Cancelled, ConnectionReset].contains(&kind);
                closed
                    .err()
                    .filter(|it| is_news(it.kind()))
                    .into_iter()
                    .for_each(|it| lp.report(it));
            });
        });
        Self(stream)
    }
}
