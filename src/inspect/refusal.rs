//! The error for a setting that an instrument cannot work with.

use std::fmt::Display;

use crate::error::{Error, ErrorKind};

pub(super) fn refuse(instrument: &str, reason: impl Display) -> Error {
    Error::new(ErrorKind::InvalidInput, "start", instrument).detail(reason)
}
