//! A transport of any kind.

use std::ops::{Deref, DerefMut};

use super::Transport;
use super::socket::OsSocket;

/// Accepted sockets come by the thousand, so they are spared an allocation.
pub(crate) enum AnyTransport {
    Socket(OsSocket),
    Other(Box<dyn Transport>),
}

impl From<Box<dyn Transport>> for AnyTransport {
    fn from(transport: Box<dyn Transport>) -> Self {
        Self::Other(transport)
    }
}

impl Deref for AnyTransport {
    type Target = dyn Transport;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        match self {
            Self::Socket(socket) => socket,
            Self::Other(other) => &**other,
        }
    }
}

impl DerefMut for AnyTransport {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Socket(socket) => socket,
            Self::Other(other) => &mut **other,
        }
    }
}
