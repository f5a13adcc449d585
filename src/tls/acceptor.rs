//! The server's side.

use std::sync::Arc;

use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ServerConfig, ServerConnection};

use super::layer::secure;
use super::settings::{certificates, invalid, protocols, provider, without_bom};
use crate::{Error, Loop, Outcome, Stream};

/// A server's certificates and settings. Clones are cheap, and can go to other threads.
///
/// ```
/// use phaseloop::tls::{Acceptor, Connector};
/// use phaseloop::{Loop, TcpListener};
///
/// # let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
/// # let (certificate, key) = (made.cert.pem(), made.signing_key.serialize_pem());
/// let lp = &mut Loop::new()?;
/// let acceptor = Acceptor::from_pem(&certificate, key)?;
/// let listener = TcpListener::bind(lp, "127.0.0.1:0", move |lp, conn| {
///     acceptor.accept(lp, conn, |lp, conn| Ok(conn?.write(lp, "a secret\n")));
/// })?;
///
/// let (trusting, address) = (Connector::from_roots_pem(certificate)?, listener.local_addr(lp));
/// let client = trusting.connect(lp, address.unwrap(), |_, conn| Ok(conn.map(drop)?));
/// client.on_line(lp, 80, |lp, line| {
///     assert_eq!(line, "a secret");
///     lp.stop();
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug)]
pub struct Acceptor(Arc<ServerConfig>);

#[derive(Debug)]
struct ByName {
    name: String,
    identity: Arc<CertifiedKey>,
    otherwise: Arc<dyn ResolvesServerCert>,
}

impl ResolvesServerCert for ByName {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let asked = hello.server_name().unwrap_or_default();
        let (pattern, asked) = match self.name.strip_prefix("*.") {
            Some(parent) => (parent, asked.split_once('.').map_or("", |(_, parent)| parent)),
            None => (&*self.name, asked),
        };
        if pattern.eq_ignore_ascii_case(asked) {
            Some(Arc::clone(&self.identity))
        } else {
            self.otherwise.resolve(hello)
        }
    }
}

fn identity(chain: &[u8], key: &[u8]) -> Result<CertifiedKey, Error> {
    let chain = certificates(chain)?;
    let key = PrivateKeyDer::from_pem_slice(without_bom(key)).map_err(|error| {
        invalid("TLS key", format_args!("expected an unencrypted PEM key: {error}"))
    })?;
    CertifiedKey::from_der(chain, key, &provider()).map_err(|error| invalid("TLS key", error))
}

impl Acceptor {
    /// Serves this certificate, followed by its chain, to every client.
    ///
    /// # Errors
    /// If either is not PEM, or the key is not the certificate's.
    pub fn from_pem(chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Result<Self, Error> {
        let identity = SingleCertAndKey::from(identity(chain.as_ref(), key.as_ref())?);
        let builder =
            ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| invalid("TLS", error))?;
        Ok(Self::from_config(builder.with_no_client_auth().with_cert_resolver(Arc::new(identity))))
    }

    /// Uses rustls's own settings, as for client certificates.
    pub fn from_config(config: impl Into<Arc<ServerConfig>>) -> Self {
        Self(config.into())
    }

    /// Serves another certificate to clients that ask for `name` (SNI), which may start with `*.`.
    /// Of two that match, the one added later is served.
    ///
    /// # Errors
    /// As for [`from_pem`](Self::from_pem).
    pub fn with_name(
        mut self,
        name: &str,
        chain: impl AsRef<[u8]>,
        key: impl AsRef<[u8]>,
    ) -> Result<Self, Error> {
        let identity = Arc::new(identity(chain.as_ref(), key.as_ref())?);
        let config = Arc::make_mut(&mut self.0);
        let (name, otherwise) =
            (name.trim_end_matches('.').to_owned(), Arc::clone(&config.cert_resolver));
        config.cert_resolver = Arc::new(ByName { name, identity, otherwise });
        Ok(self)
    }

    /// Sets the application protocols, best first. A client that offers only others is refused.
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

    /// The application protocols that it accepts, best first. With none, it ignores what clients offer.
    pub fn alpn(&self) -> &[Vec<u8>] {
        &self.0.alpn_protocols
    }

    /// Turns a connected stream into a TLS one, and calls `callback` with that same stream or with
    /// the error, which closes it. The [handshake timeout](crate::StreamTimeout::Handshake) applies.
    ///
    /// Earlier writes leave in the clear, as STARTTLS needs, and later ones wait for the handshake.
    #[track_caller]
    pub fn accept<R: Outcome>(
        &self,
        lp: &mut Loop,
        stream: Stream,
        callback: impl FnOnce(&mut Loop, Result<Stream, Error>) -> R + 'static,
    ) {
        secure(lp, stream, Ok(ServerConnection::new(Arc::clone(&self.0))), callback);
    }
}
