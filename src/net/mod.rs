//! TCP, UDP and Unix sockets, and host names.

mod address;
mod backlog;
mod connect;
#[cfg(feature = "sim")]
mod directory;
mod inherited;
mod listener;
mod names;
mod offers;
mod options;
mod udp;

pub use address::ToAddress;
pub use connect::StdStream;
pub use inherited::{Inherited, InheritedSocket};
pub(crate) use listener::pause_listener;
pub use listener::{TcpListener, UnixListener};
pub use options::{ListenOptions, UdpBindOptions};
pub use udp::{Datagram, UdpSocket};

#[cfg(feature = "sim")]
pub(crate) use directory::Directory;
