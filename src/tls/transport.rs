//! rustls between a stream and its socket.

use std::collections::VecDeque;
use std::io::{self, IoSlice, Read, Write};
use std::mem;
use std::os::fd::RawFd;

use super::settings::invalid;
use crate::error::Error;
use crate::stream::Layer;
use crate::sys::{Endpoint, Shape, SocketOption, Token, Transport};

pub(super) struct TlsTransport {
    pub(super) tls: rustls::Connection,
    wire: Wire,
    /// How many bytes at the front of the stream's queue are encrypted and not yet sent.
    in_flight: usize,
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
            Box::new(Self { tls, wire: Wire { socket, early: early.into() }, in_flight: 0 })
        }))
    }

    fn send_records(&mut self) -> io::Result<()> {
        while self.tls.wants_write() {
            self.tls.write_tls(&mut self.wire)?;
        }
        Ok(())
    }

    /// Gives how many bytes came from the socket.
    fn receive_records(&mut self) -> io::Result<usize> {
        let count = self.tls.read_tls(&mut self.wire)?;
        if let Err(error) = self.tls.process_new_packets() {
            // The alert is a courtesy; the error to report is ours.
            let _ = self.send_records();
            return Err(io::Error::new(io::ErrorKind::InvalidData, error));
        }
        Ok(count)
    }
}

impl Transport for TlsTransport {
    fn finish_connect(&mut self) -> io::Result<()> {
        while self.tls.is_handshaking() {
            self.send_records()?;
            if self.receive_records()? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        match self.send_records() {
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
        self.tls.send_close_notify();
        self.send_records()?;
        self.wire.socket.shutdown()
    }

    fn watch(&mut self, token: Token) -> io::Result<()> {
        self.wire.socket.watch(token)
    }

    fn shape(&self) -> Shape {
        Shape::Socket
    }

    fn take_error(&mut self) -> Option<io::Error> {
        self.wire.socket.take_error()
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
