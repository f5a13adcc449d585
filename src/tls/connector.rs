//! The client's side.

use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use super::layer::secure;
use super::settings::{certificates, invalid, protocols, provider};
use crate::{Error, ErrorKind, Loop, Outcome, Stream, ToAddress};

/// A client's trusted roots and settings. It verifies the server's certificate and name. If either
/// is rejected, the stream fails with [`InvalidData`](crate::ErrorKind::InvalidData) and the reason.
///
/// Make one and clone it: loading the roots reads files, and clones share resumed sessions.
///
/// ```
/// use phaseloop::tls::{Acceptor, Connector};
/// use phaseloop::{ErrorKind, Loop, Stream};
///
/// # let made = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
/// # let (localhost, key) = (made.cert.pem(), made.signing_key.serialize_pem());
/// let lp = &mut Loop::new()?;
/// let (client, server) = Stream::pair(lp)?;
/// Acceptor::from_pem(&localhost, key)?.accept(lp, server, |_, _| {});
///
/// // The certificate is trusted, but it is for another name.
/// Connector::from_roots_pem(localhost)?.upgrade(lp, client, "bank.test", |_, conn| {
///     assert_eq!(conn.unwrap_err().kind(), ErrorKind::InvalidData);
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug)]
pub struct Connector(Arc<ClientConfig>);

impl Connector {
    /// Trusts the platform's roots, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR` if they are set.
    ///
    /// # Errors
    /// If there are none.
    pub fn new() -> Result<Self, Error> {
        let found = rustls_native_certs::load_native_certs();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(found.certs);
        if roots.is_empty() {
            let error = Error::new(ErrorKind::NotFound, "load", "the platform's TLS roots");
            return Err(found.errors.iter().fold(error, Error::detail));
        }
        Self::trusting(roots)
    }

    /// Trusts these PEM certificates and no others.
    ///
    /// # Errors
    /// If there is none, or one is malformed.
    pub fn from_roots_pem(pem: impl AsRef<[u8]>) -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        for certificate in certificates(pem.as_ref())? {
            roots.add(certificate).map_err(|error| invalid("TLS certificates", error))?;
        }
        Self::trusting(roots)
    }

    /// Uses rustls's own settings, as for a client certificate.
    pub fn from_config(config: impl Into<Arc<ClientConfig>>) -> Self {
        Self(config.into())
    }

    fn trusting(roots: RootCertStore) -> Result<Self, Error> {
        let builder =
            ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| invalid("TLS", error))?;
        Ok(Self::from_config(builder.with_root_certificates(roots).with_no_client_auth()))
    }

    /// Sets the application protocols to offer, best first.
    ///
    /// # Errors
    /// If a name is empty or over 255 bytes.
    pub fn with_alpn(
        mut self,
        names: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Self, Error> {
        Arc::make_mut(&mut self.0).alpn_protocols = protocols(names)?;
        Ok(self)
    }

    /// Like [`Stream::connect`], with a handshake before the callback. The certificate must be for
    /// the host in `address`. Writes wait for the handshake.
    #[track_caller]
    pub fn connect<R: Outcome>(
        &self,
        lp: &mut Loop,
        address: impl ToAddress,
        callback: impl FnOnce(&mut Loop, Result<Stream, Error>) -> R + 'static,
    ) -> Stream {
        // The handshake's callback hears of a failure to connect too.
        let stream = Stream::connect(lp, &address, |_, _| {});
        self.upgrade(lp, stream, &address.host().unwrap_or_default(), callback);
        stream
    }

    /// Turns a connected stream into a TLS one, whose certificate must be for `server_name`. It is
    /// the client's side of [`Acceptor::accept`](super::Acceptor::accept).
    #[track_caller]
    pub fn upgrade<R: Outcome>(
        &self,
        lp: &mut Loop,
        stream: Stream,
        server_name: &str,
        callback: impl FnOnce(&mut Loop, Result<Stream, Error>) -> R + 'static,
    ) {
        let tls = ServerName::try_from(server_name.to_owned())
            .map_err(|error| invalid("TLS server name", format_args!("{server_name:?}: {error}")))
            .map(|name| ClientConnection::new(Arc::clone(&self.0), name));
        secure(lp, stream, tls, callback);
    }
}
