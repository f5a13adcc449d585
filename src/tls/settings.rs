//! Reading and checking the settings that both sides take.

use std::fmt;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::{Error, ErrorKind};

/// Named here, since rustls has no default when a program links two providers. It is ring, which
/// builds in seconds; rustls deprecates it only for its lack of post-quantum key exchange.
#[allow(deprecated)]
pub(super) fn provider() -> Arc<CryptoProvider> {
    use rustls::crypto::ring::{default_provider, kx_group};
    // The provider's own order begins with P-384, which costs many times as much as these.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    Arc::new(CryptoProvider { kx_groups, ..default_provider() })
}

pub(super) fn invalid(subject: &'static str, why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidInput, "use", subject).detail(why)
}

pub(super) fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let certificates =
        CertificateDer::pem_slice_iter(without_bom(pem)).collect::<Result<Vec<_>, _>>();
    match certificates.map_err(|error| invalid("TLS certificates", error))? {
        none if none.is_empty() => {
            Err(invalid("TLS certificates", "there is no PEM certificate in them"))
        }
        certificates => Ok(certificates),
    }
}

/// Some editors put one before the first `-----BEGIN`, which would hide that item.
pub(super) fn without_bom(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}

pub(super) fn protocols(
    names: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> Result<Vec<Vec<u8>>, Error> {
    let check = |name: Vec<u8>| match name.len() {
        1..=255 => Ok(name),
        _ => Err(invalid("ALPN protocol", "a name has from 1 to 255 bytes")),
    };
    names.into_iter().map(|name| check(name.as_ref().to_vec())).collect()
}
