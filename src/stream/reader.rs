//! What a stream hands its input to.

use std::panic::{self, AssertUnwindSafe};

use super::decoder::{Decoder, next_message};
use crate::error::{Error, ErrorKind};
use crate::runtime::{CallResult, Callee, Loop};

/// How many bytes made a message, or `None` if more are needed.
type Fed = Result<Option<usize>, Error>;

/// It runs outside any guard, and makes at most one callback each time that it is fed.
pub(crate) trait Reader {
    fn feed(&mut self, lp: &mut Loop, callee: Callee, input: &[u8], is_last: bool) -> Fed;

    fn restart(&mut self) {}
}

/// A decoder, and the callback for its messages.
pub(super) struct Messages<D, F>(pub(super) D, pub(super) F);

impl<D, F> Reader for Messages<D, F>
where
    D: Decoder,
    F: FnMut(&mut Loop, D::Message<'_>) -> CallResult,
{
    fn feed(&mut self, lp: &mut Loop, callee: Callee, input: &[u8], is_last: bool) -> Fed {
        let Self(decoder, callback) = self;
        let decode = AssertUnwindSafe(|| next_message(decoder, input, is_last));
        let decoded = panic::catch_unwind(decode).unwrap_or_else(|payload| {
            lp.blame(callee, payload);
            Err(Error::new(ErrorKind::Aborted, "read", "").detail("its decoder panicked"))
        });
        let Some((message, length)) = decoded? else { return Ok(None) };
        lp.guard(callee, |lp| callback(lp, message));
        Ok(Some(length))
    }

    fn restart(&mut self) {
        self.0.restart();
    }
}
