//! Addresses, as users write them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};

use crate::error::{Error, ErrorKind};

/// A host and a port: a [`SocketAddr`], a pair, or text such as `127.0.0.1:80` or `[::1]:80`.
/// It is sealed.
///
/// Only [`Stream::connect`](crate::Stream::connect) looks names up. Elsewhere the one name allowed
/// is `localhost`, which means `127.0.0.1`.
///
/// ```
/// use phaseloop::{Loop, UdpSocket};
/// use std::net::Ipv4Addr;
///
/// let lp = &mut Loop::new()?;
/// let by_text = UdpSocket::bind(lp, "localhost:0")?;
/// let by_pair = UdpSocket::bind(lp, (Ipv4Addr::LOCALHOST, 0))?;
/// assert_eq!(by_text.local_addr(lp).unwrap().ip(), by_pair.local_addr(lp).unwrap().ip());
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[expect(private_bounds, reason = "it is sealed")]
pub trait ToAddress: Sealed {
    /// The name or the IP address, without the port; `None` if it is malformed.
    fn host(&self) -> Option<String> {
        Some(match Target::of(&self)? {
            Target::Address(address) => address.ip().to_string(),
            Target::Host(host, _) => host,
        })
    }
}

trait Sealed {
    /// The error is the text, if that is not an IP address and a port.
    fn to_address(&self) -> Result<SocketAddr, String>;
}

pub(super) fn socket_addr(
    operation: &'static str,
    address: &impl ToAddress,
) -> Result<SocketAddr, Error> {
    match Target::of(address) {
        Some(Target::Address(address)) => Ok(address),
        Some(Target::Host(host, port)) if host.eq_ignore_ascii_case("localhost") => {
            Ok((Ipv4Addr::LOCALHOST, port).into())
        }
        _ => Err(malformed(operation, address, "an IP address or localhost")),
    }
}

pub(super) fn malformed(
    operation: &'static str,
    address: &impl ToAddress,
    expected: &str,
) -> Error {
    let text = address.to_address().map_or_else(|text| text, |address| address.to_string());
    Error::new(ErrorKind::InvalidInput, operation, format_args!("{text:?}"))
        .detail(format_args!("expected {expected}, and a port, such as 127.0.0.1:80"))
}

pub(super) enum Target {
    Address(SocketAddr),
    Host(String, u16),
}

impl Target {
    pub(super) fn of(address: &impl ToAddress) -> Option<Self> {
        let host = |text: String| {
            let (host, port) = text.trim().rsplit_once(':')?;
            let is_name = host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
                // The system would read such digits as an address of some other form.
                && !host.chars().all(|c| c.is_ascii_digit() || c == '.');
            port.parse().ok().filter(|_| is_name).map(|port| Self::Host(host.to_owned(), port))
        };
        address.to_address().map_or_else(host, |address| Some(Self::Address(address)))
    }
}

macro_rules! addresses {
    ($($type:ty),*) => {$(
        impl ToAddress for $type {}
        impl Sealed for $type {
            fn to_address(&self) -> Result<SocketAddr, String> {
                Ok(SocketAddr::from(*self))
            }
        }
    )*};
}

addresses!(SocketAddr, SocketAddrV4, SocketAddrV6, (IpAddr, u16), (Ipv4Addr, u16), (Ipv6Addr, u16));

impl ToAddress for str {}
impl Sealed for str {
    fn to_address(&self) -> Result<SocketAddr, String> {
        self.trim().parse().map_err(|_| self.to_owned())
    }
}

impl ToAddress for String {}
impl Sealed for String {
    fn to_address(&self) -> Result<SocketAddr, String> {
        self.as_str().to_address()
    }
}

impl ToAddress for (&str, u16) {}
impl Sealed for (&str, u16) {
    fn to_address(&self) -> Result<SocketAddr, String> {
        let (host, port) = *self;
        let ip = host.trim().parse::<IpAddr>();
        ip.map(|ip| SocketAddr::new(ip, port))
            .or_else(|_| format!("{}:{port}", host.trim()).to_address())
    }
}

impl<T: ToAddress + ?Sized> ToAddress for &T {}
impl<T: ToAddress + ?Sized> Sealed for &T {
    fn to_address(&self) -> Result<SocketAddr, String> {
        (**self).to_address()
    }
}
