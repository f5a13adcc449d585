//! HTTP/1.1 framing (RFC 9112). Nothing here does I/O or names the rest of the crate, so the
//! fuzzer compiles this module alone.

mod decoder;
mod encoder;
mod fields;
mod flaw;
mod head;
mod names;

pub(crate) use decoder::*;
pub(crate) use encoder::*;
pub(crate) use fields::*;
pub(crate) use flaw::Flaw;
pub(crate) use head::*;
