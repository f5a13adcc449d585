//! rustls between a stream and its socket.

use std::collections::VecDeque;
use std::io::{self, IoSlice, Read, Write};
use std::mem;
use std::os::fd::RawFd;

use super::settings::invalid;
use crate::error::Error;
use crate::stream::Layer;
use crate::sys::{Endpoint, Shape, SocketOption, Token, Transport, Untaken};

pub(super) struct TlsTransport {
    pub(super) tls: rustls::Connection,
    wire: Wire,
    /// How many bytes at the front of the stream's queue are encrypted and not yet sent.
    in_flight: usize,
    /// What the `close_notify` has taken on the wire.
    farewell_bytes: usize,
}

struct Wire {
    socket: Box<dyn Transport>,
    /// What the stream had read before the handshake began. It is never taken for plain text.
    early: VecDeque<u8>,
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.early.is_empty() { self.socket.read(buffer) } else { self.early.read(buffer) }
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.write(bytes)
    }

    /// One system call, and one packet, for a flight of records.
    fn write_vectored(&mut self, records: &[IoSlice<'_>]) -> io::Result<usize> {
        match records {
            [only] => self.write(only),
            _ => self.write(&records.iter().map(|record| &**record).collect::<Vec<_>>().concat()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl TlsTransport {
    pub(super) fn layer(
        tls: Result<impl Into<rustls::Connection>, rustls::Error>,
    ) -> Result<Layer, Error> {
        let tls = tls.map_err(|error| invalid("TLS settings", error))?.into();
        Ok(Box::new(|socket, early| {
            let wire = Wire { socket, early: early.into() };
            Box::new(Self { tls, wire, in_flight: 0, farewell_bytes: 0 })
        }))
    }

    fn send_records(&mut self) -> io::Result<()> {
        self.send_own().map_err(|error| self.cause_of(error))
    }

    /// Gives how many bytes came from the socket.
    fn receive_records(&mut self) -> io::Result<usize> {
        let count = self.tls.read_tls(&mut self.wire)?;
        if let Err(error) = self.tls.process_new_packets() {
            // The alert is a courtesy; the error to report is ours.
            let _ = self.send_own();
            return Err(explain(error));
        }
        Ok(count)
    }

    /// A peer that refuses us sends an alert and hangs up. A write meets the hang-up first.
    fn cause_of(&mut self, error: io::Error) -> io::Error {
        if !matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) {
            return error;
        }
        // rustls keeps the input that comes before the alert, and refuses more when it is full.
        loop {
            match self.receive_records() {
                Ok(1..) => {}
                Err(alert) if alert.kind() == io::ErrorKind::InvalidData => return alert,
                _ => return error,
            }
        }
    }
}

fn explain(error: rustls::Error) -> io::Error {
    // rustls passes this one on from its verifier, whose types it does not export.
    let is_authority = matches!(&error, rustls::Error::InvalidCertificate(why)
        if format!("{why:?}").contains("CaUsedAsEndEntity"));
    if !is_authority {
        return io::Error::new(io::ErrorKind::InvalidData, error);
    }
    let advice = format!(
        "{error}: the peer's certificate is marked as an authority's, as `openssl req -x509` does by \
         default; make it with `-addext basicConstraints=critical,CA:FALSE -addext \
         subjectAltName=DNS:localhost`, with the peer's name in place of localhost"
    );
    io::Error::new(io::ErrorKind::InvalidData, advice)
}

impl Transport for TlsTransport {
    fn finish_connect(&mut self) -> io::Result<()> {
        while self.tls.is_handshaking() {
            self.send_records()?;
            if self.receive_records()? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        match self.send_own() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(error),
            // A client may send all it has and leave before the session tickets. Its input counts.
            _ => Ok(()),
        }
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.tls.reader().read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.receive_records()?
                }
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    return Err(io::Error::new(error.kind(), "the peer sent no TLS close_notify"));
                }
                result => return result,
            };
        }
    }

    /// Bytes count as written only when their records have been sent. Until then this would block,
    /// and the stream offers the same bytes again.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.in_flight == 0 {
            self.send_records()?;
            self.in_flight = self.tls.writer().write(bytes)?;
        }
        self.send_records()?;
        Ok(mem::take(&mut self.in_flight))
    }

    fn shutdown(&mut self) -> io::Result<()> {
        self.send_records()?;
        self.tls.send_close_notify();
        while self.tls.wants_write() {
            let sent = self.tls.write_tls(&mut self.wire);
            self.farewell_bytes += sent.map_err(|error| self.cause_of(error))?;
        }
        self.wire.socket.shutdown().map_err(|error| self.cause_of(error))
    }

    fn send_own(&mut self) -> io::Result<()> {
        while self.tls.wants_write() {
            self.tls.write_tls(&mut self.wire)?;
        }
        Ok(())
    }

    fn take_leave(&mut self) {
        // If there is no room for it, the peer sees a cut.
        let _ = self.shutdown();
    }

    fn watch(&mut self, token: Token) -> io::Result<()> {
        self.wire.socket.watch(token)
    }

    fn shape(&self) -> Shape {
        Shape::Socket
    }

    /// It is no loss if the `close_notify` alone does not arrive: the peer then sees an error.
    fn untaken(&self) -> Untaken {
        let Untaken { bytes, is_at_risk } = self.wire.socket.untaken();
        Untaken::new(bytes.saturating_sub(self.farewell_bytes), is_at_risk)
    }

    fn take_error(&mut self) -> Option<io::Error> {
        self.wire.socket.take_error().map(|error| self.cause_of(error))
    }

    fn reset_on_drop(&mut self) {
        self.wire.socket.reset_on_drop();
    }

    fn set_option(&mut self, option: SocketOption) -> io::Result<()> {
        self.wire.socket.set_option(option)
    }

    fn local(&self) -> Endpoint {
        self.wire.socket.local()
    }

    fn raw_fd(&self) -> Option<RawFd> {
        self.wire.socket.raw_fd()
    }
}
