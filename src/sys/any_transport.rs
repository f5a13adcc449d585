//! A transport of any kind.

use std::io;
use std::ops::{Deref, DerefMut};

use super::Transport;
use super::socket::OsSocket;

/// Accepted sockets come by the thousand, so they are spared an allocation.
pub(crate) enum AnyTransport {
    Socket(OsSocket),
    Other(Box<dyn Transport>),
}

/// The calls that each message makes. A socket's are inlined, since a return that follows a system
/// call is mispredicted.
impl AnyTransport {
    #[inline(always)]
    pub(crate) fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Socket(socket) => socket.read(buffer),
            Self::Other(other) => other.read(buffer),
        }
    }

    #[inline(always)]
    pub(crate) fn short_read_drains(&self) -> bool {
        match self {
            Self::Socket(socket) => socket.short_read_drains(),
            Self::Other(other) => other.short_read_drains(),
        }
    }

    #[inline(always)]
    pub(crate) fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Socket(socket) => socket.write(bytes),
            Self::Other(other) => other.write(bytes),
        }
    }
}

impl From<Box<dyn Transport>> for AnyTransport {
    fn from(transport: Box<dyn Transport>) -> Self {
        Self::Other(transport)
    }
}

impl Deref for AnyTransport {
    type Target = dyn Transport;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Socket(socket) => socket,
            Self::Other(other) => &**other,
        }
    }
}

impl DerefMut for AnyTransport {
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Socket(socket) => socket,
            Self::Other(other) => &mut **other,
        }
    }
}
