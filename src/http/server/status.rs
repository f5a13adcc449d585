//! The status that a handler's failure is answered with.

use std::error::Error as StdError;
use std::{io, iter};

use http::StatusCode;

use crate::http::body::REQUEST_BODY;
use crate::http::client::AttemptError;
use crate::http::error::StatusError;
use crate::resilience::CallError;
use crate::{Error, ErrorKind, Failure};

type AnyError = dyn StdError + 'static;

/// Also tells whether the handler chose it.
pub(super) fn answer_to(failure: &Failure) -> (StatusError, bool) {
    let mut chain = iter::successors(Some(failure.as_error()), |&error| cause_of(error));
    let found = chain.find_map(|error| match error.downcast_ref::<StatusError>() {
        Some(chosen) => Some((chosen.clone(), true)),
        None => Some((own_status(error)?.into(), false)),
    });
    found.unwrap_or_else(|| (StatusCode::INTERNAL_SERVER_ERROR.into(), false))
}

/// The errors of operations are not sources, since they need not be errors.
fn cause_of(error: &AnyError) -> Option<&AnyError> {
    fn operation<E: std::fmt::Debug + std::fmt::Display + 'static>(error: &AnyError) -> Option<&E> {
        if let CallError::Operation(inner) = error.downcast_ref()? { Some(inner) } else { None }
    }
    if let Some(AttemptError::Transport(inner)) = error.downcast_ref() {
        return Some(inner);
    }
    (operation::<Failure>(error).map(Failure::as_error))
        .or_else(|| operation::<AttemptError>(error).map(|it| it as &AnyError))
        .or_else(|| operation::<Error>(error).map(|it| it as &AnyError))
        .or_else(|| operation::<io::Error>(error).map(|it| it as &AnyError))
        .or_else(|| error.source())
}

fn own_status(error: &AnyError) -> Option<StatusCode> {
    let own = error.downcast_ref::<Error>();
    let system =
        error.downcast_ref().filter(|it: &&io::Error| it.kind() == io::ErrorKind::TimedOut);
    let kind = own.map(Error::kind).or(system.map(|_| ErrorKind::TimedOut));
    match kind.or_else(|| error.downcast_ref().copied())? {
        ErrorKind::TimedOut => Some(StatusCode::GATEWAY_TIMEOUT),
        ErrorKind::Busy | ErrorKind::QueueFull => Some(StatusCode::SERVICE_UNAVAILABLE),
        ErrorKind::TooLarge if own?.subject() == REQUEST_BODY => {
            Some(StatusCode::PAYLOAD_TOO_LARGE)
        }
        _ => None,
    }
}
