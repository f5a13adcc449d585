//! Connecting, and looking names up.

use std::net::IpAddr;
use std::path::Path;

use super::{Resume, Task};
use crate::error::Error;
use crate::net::ToAddress;
use crate::runtime::Loop;
use crate::stream::Stream;
#[cfg(feature = "tls")]
use crate::tls::{Acceptor, Connector};

impl Task {
    /// Awaits [`Stream::connect`].
    #[track_caller]
    pub fn connect(&self, address: impl ToAddress) -> impl Future<Output = Result<Stream, Error>> {
        self.dial(|lp, resume| Stream::connect(lp, address, resume))
    }

    /// Awaits [`Stream::connect_unix`].
    #[track_caller]
    pub fn connect_unix(
        &self,
        path: impl AsRef<Path>,
    ) -> impl Future<Output = Result<Stream, Error>> {
        self.dial(|lp, resume| Stream::connect_unix(lp, path, resume))
    }

    #[track_caller]
    fn dial(
        &self,
        start: impl FnOnce(&mut Loop, Resume<Result<Stream, Error>>) -> Stream,
    ) -> impl Future<Output = Result<Stream, Error>> {
        let start = |lp: &mut Loop, resume| {
            let stream = start(lp, resume);
            self.0.reads.borrow_mut().note_connected(lp, stream);
            stream
        };
        self.wait_or_undo(start, |lp, stream| stream.abort(lp))
    }

    /// Awaits [`Loop::lookup`].
    #[track_caller]
    pub fn lookup(&self, host: &str) -> impl Future<Output = Result<Vec<IpAddr>, Error>> {
        self.wait_for(|lp, resume| lp.lookup(host, resume))
    }
}

#[cfg(feature = "tls")]
impl Task {
    /// Awaits [`Connector::connect`]. It needs the `tls` feature.
    #[track_caller]
    pub fn connect_tls(
        &self,
        connector: &Connector,
        address: impl ToAddress,
    ) -> impl Future<Output = Result<Stream, Error>> {
        self.dial(|lp, resume| connector.connect(lp, address, resume))
    }

    /// Awaits [`Connector::upgrade`]. It needs the `tls` feature.
    #[track_caller]
    pub fn upgrade_tls(
        &self,
        connector: &Connector,
        stream: Stream,
        server_name: &str,
    ) -> impl Future<Output = Result<Stream, Error>> {
        self.wait_or_undo(
            move |lp, resume| connector.upgrade(lp, stream, server_name, resume),
            move |lp, ()| stream.abort(lp),
        )
    }

    /// Awaits [`Acceptor::accept`]. It needs the `tls` feature.
    #[track_caller]
    pub fn accept_tls(
        &self,
        acceptor: &Acceptor,
        stream: Stream,
    ) -> impl Future<Output = Result<Stream, Error>> {
        self.wait_or_undo(
            move |lp, resume| acceptor.accept(lp, stream, resume),
            move |lp, ()| stream.abort(lp),
        )
    }
}
