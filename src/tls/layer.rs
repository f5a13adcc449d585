//! rustls as a layer of a stream.

use std::io::{self, Read, Write};

use super::settings::invalid;
use crate::extend::{Layer, Wire};
use crate::{Error, Loop, Outcome, Stream};

pub(super) struct Tls(pub(super) rustls::Connection);

/// Stands in for TLS that could not be set up, so that the stream fails and sends nothing in the clear.
struct Refusal(Error);

#[track_caller]
pub(super) fn secure<R: Outcome>(
    lp: &mut Loop,
    stream: Stream,
    tls: Result<Result<impl Into<rustls::Connection>, rustls::Error>, Error>,
    callback: impl FnOnce(&mut Loop, Result<Stream, Error>) -> R + 'static,
) {
    match tls.and_then(|tls| tls.map_err(|error| invalid("TLS settings", error))) {
        Ok(tls) => stream.add_layer(lp, Tls(tls.into()), callback),
        Err(error) => stream.add_layer(lp, Refusal(error), callback),
    }
}

impl Tls {
    /// Gives how many bytes came from the socket.
    fn receive_records(&mut self, wire: &mut Wire) -> io::Result<usize> {
        let count = self.0.read_tls(wire)?;
        if let Err(error) = self.0.process_new_packets() {
            // The alert is a courtesy; the error to report is ours.
            let _ = self.flush(wire);
            return Err(advise(error));
        }
        Ok(count)
    }
}

fn advise(error: rustls::Error) -> io::Error {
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

impl Layer for Tls {
    fn handshake(&mut self, wire: &mut Wire) -> io::Result<()> {
        while self.0.is_handshaking() {
            self.flush(wire).map_err(|error| self.explain(wire, error))?;
            if self.receive_records(wire)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        match self.flush(wire) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(error),
            // A client may send all it has and leave before the session tickets. Its input counts.
            _ => Ok(()),
        }
    }

    fn read(&mut self, wire: &mut Wire, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.0.reader().read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.receive_records(wire)?
                }
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    return Err(io::Error::new(error.kind(), "the peer sent no TLS close_notify"));
                }
                result => return result,
            };
        }
    }

    fn write(&mut self, _: &mut Wire, bytes: &[u8]) -> io::Result<usize> {
        self.0.writer().write(bytes)
    }

    fn flush(&mut self, wire: &mut Wire) -> io::Result<()> {
        while self.0.wants_write() {
            self.0.write_tls(wire)?;
        }
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()> {
        self.0.send_close_notify();
        Ok(())
    }

    /// A peer that refuses us sends an alert and hangs up. A write meets the hang-up first.
    fn explain(&mut self, wire: &mut Wire, error: io::Error) -> io::Error {
        if !matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) {
            return error;
        }
        // rustls keeps the input that comes before the alert, and refuses more when it is full.
        loop {
            match self.receive_records(wire) {
                Ok(1..) => {}
                Err(alert) if alert.kind() == io::ErrorKind::InvalidData => return alert,
                _ => return error,
            }
        }
    }
}

impl Layer for Refusal {
    fn handshake(&mut self, _: &mut Wire) -> io::Result<()> {
        Err(io::Error::other(self.0.clone()))
    }

    fn read(&mut self, wire: &mut Wire, _: &mut [u8]) -> io::Result<usize> {
        self.handshake(wire).map(|()| 0)
    }

    fn write(&mut self, wire: &mut Wire, _: &[u8]) -> io::Result<usize> {
        self.handshake(wire).map(|()| 0)
    }
}
