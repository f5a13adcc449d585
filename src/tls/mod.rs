//! TLS, by rustls. It needs the `tls` feature.
//!
//! A TLS connection is an ordinary [`Stream`]. Its input ends only with the peer's `close_notify`;
//! a connection that is cut without one fails with
//! [`UnexpectedEof`](crate::ErrorKind::UnexpectedEof).
//!
//! TLS 1.2 and 1.3 are supported. The cryptography comes from ring, which has no post-quantum key
//! exchange. If you need that, build a [`rustls`] configuration with aws-lc-rs, and pass it to
//! [`Acceptor::from_config`] or [`Connector::from_config`].
//!
//! ```no_run
//! use phaseloop::{Loop, TcpListener, tls::Acceptor};
//! use std::fs;
//!
//! let lp = &mut Loop::new()?;
//! let acceptor = Acceptor::from_pem(fs::read("chain.pem")?, fs::read("key.pem")?)?;
//! TcpListener::bind(lp, "127.0.0.1:7443", move |lp, conn| {
//!     acceptor.accept(lp, conn, |lp, conn| {
//!         let conn = conn?;
//!         conn.on_data(lp, move |lp, bytes| conn.write(lp, bytes));
//!         Ok(())
//!     });
//! })?;
//! lp.run()?;
//! # Ok::<(), phaseloop::Failure>(())
//! ```

mod acceptor;
mod connector;
mod layer;
mod settings;

pub use acceptor::Acceptor;
pub use connector::Connector;
/// rustls 0.23, whose types `from_config` takes and [`Session`] shows.
pub use rustls;
use rustls::pki_types::CertificateDer;

use crate::{Loop, Stream};
use layer::Tls;

/// What the handshake agreed.
///
/// ```
/// use phaseloop::tls::{Acceptor, Connector};
/// use phaseloop::{Loop, Stream};
///
/// # let made = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
/// # let (certificate, key) = (made.cert.pem(), made.signing_key.serialize_pem());
/// let lp = &mut Loop::new()?;
/// let (client, server) = Stream::pair(lp)?;
/// let acceptor = Acceptor::from_pem(&certificate, key)?.with_alpn(["chat/2", "chat/1"])?;
/// let connector = Connector::from_roots_pem(certificate)?.with_alpn(["chat/1"])?;
/// acceptor.accept(lp, server, |_, _| {});
/// connector.upgrade(lp, client, "localhost", |_, _| {});
/// lp.run()?;
///
/// let session = server.tls_session(lp).unwrap();
/// assert_eq!((session.alpn, session.server_name), (Some(&b"chat/1"[..]), Some("localhost")));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Session<'a> {
    /// The application protocol, if both sides offered one.
    pub alpn: Option<&'a [u8]>,
    /// On a server, the name that the client asked for.
    pub server_name: Option<&'a str>,
    /// The peer's certificate and then its chain; empty for a client that sent none.
    pub peer_certificates: &'a [CertificateDer<'static>],
}

impl<'a> Session<'a> {
    pub(crate) fn of(lp: &'a Loop, stream: Stream) -> Option<Self> {
        let Tls(tls) = stream.layer(lp).filter(|Tls(tls)| !tls.is_handshaking())?;
        Some(Session {
            alpn: tls.alpn_protocol(),
            server_name: match tls {
                rustls::Connection::Server(server) => server.server_name(),
                rustls::Connection::Client(_) => None,
            },
            peer_certificates: tls.peer_certificates().unwrap_or_default(),
        })
    }
}
