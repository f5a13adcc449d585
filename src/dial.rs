//! Connecting to the first of several addresses that answers. The attempts are ordered and
//! staggered as in sections 4 and 5 of RFC 8305, after one lookup for both families.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;
use std::{io, mem};

use crate::error::Error;
use crate::sys::{Driver, Endpoint, Token, Transport};

/// The head start that each address has over the next, as the RFC recommends.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);
/// No event says when a Unix listener's full backlog has room. The waits double up to the longest.
const FIRST_RETRY: Duration = Duration::from_millis(1);
const LONGEST_RETRY: Duration = Duration::from_millis(100);
/// About as long as TCP goes on trying.
const PATIENCE: Duration = Duration::from_secs(120);

type Attempt = (Box<dyn Transport>, Endpoint);

#[derive(Default)]
pub(crate) struct Dial {
    untried: VecDeque<Endpoint>,
    attempts: Vec<Attempt>,
    failures: Vec<(Endpoint, io::Error)>,
    /// For room in a backlog.
    waited: Duration,
}

pub(crate) enum Progress {
    Connected(Attempt),
    /// One has failed, so the next need not wait.
    TryNext,
    Waiting,
}

impl Dial {
    pub(crate) fn new(untried: VecDeque<Endpoint>) -> Self {
        Self { untried, ..Self::default() }
    }

    /// Starts the next attempt, whose events carry `token`. Gives the time until the one after.
    ///
    /// # Errors
    /// If every address of `peer` has failed.
    pub(crate) fn try_next(
        &mut self,
        driver: &mut dyn Driver,
        token: Token,
        peer: &Endpoint,
    ) -> Result<Option<Duration>, Error> {
        while let Some(address) = self.untried.pop_front() {
            match driver.connect(&address).and_then(|mut it| it.watch(token).map(|()| it)) {
                Ok(transport) => {
                    self.attempts.push((transport, address));
                    return Ok((!self.untried.is_empty()).then_some(ATTEMPT_DELAY));
                }
                Err(full)
                    if full.kind() == io::ErrorKind::ResourceBusy && self.waited >= PATIENCE =>
                {
                    self.failures.push((address, io::Error::new(io::ErrorKind::TimedOut, full)));
                }
                Err(full) if full.kind() == io::ErrorKind::ResourceBusy => {
                    // Spread by token, or clients that came together would go on trying together.
                    let wait = self.waited.clamp(FIRST_RETRY, LONGEST_RETRY);
                    let wait = wait - wait * (token.0 % 64) / 128;
                    self.waited += wait;
                    self.untried.push_front(address);
                    return Ok(Some(wait));
                }
                Err(error) => self.failures.push((address, error)),
            }
        }
        if !self.attempts.is_empty() {
            return Ok(None);
        }
        let mut failures = self.failures.drain(..);
        let Some((address, first)) = failures.next() else { return Ok(None) };
        let mut error = Error::io("connect", peer, first);
        if let Endpoint::Named(_) = peer {
            error = error.detail(format_args!("at {address}"));
        }
        Err(failures
            .fold(error, |error, (address, why)| error.detail(format_args!("at {address}: {why}"))))
    }

    pub(crate) fn has_rivals(&self) -> bool {
        self.attempts.len() > 1
    }

    /// After an event. When one attempt has connected, the others are given up.
    pub(crate) fn check(&mut self) -> Progress {
        let failed_before = self.failures.len();
        for (mut transport, address) in mem::take(&mut self.attempts) {
            match transport.finish_connect() {
                Ok(()) => {
                    *self = Self::default();
                    return Progress::Connected((transport, address));
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.attempts.push((transport, address))
                }
                Err(error) => self.failures.push((address, error)),
            }
        }
        if self.failures.len() > failed_before { Progress::TryNext } else { Progress::Waiting }
    }
}

/// Keeps the resolver's order within each family, and takes turns between the families.
pub(crate) fn interleave(addresses: Vec<IpAddr>, port: u16) -> VecDeque<Endpoint> {
    let prefers_v6 = addresses.first().is_some_and(IpAddr::is_ipv6);
    let mut seen = [0usize; 2];
    let mut ranked: Vec<_> = addresses
        .into_iter()
        .map(|address| {
            let family = usize::from(address.is_ipv6() != prefers_v6);
            seen[family] += 1;
            (seen[family], family, address)
        })
        .collect();
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., address)| Endpoint::Tcp(SocketAddr::new(address, port))).collect()
}
