//! HTTP/1.1 framing (RFC 9112). Nothing here does I/O or names the rest of the crate, so the
//! fuzzer compiles this module alone.

mod decoder;
mod encoder;
mod fields;
mod flaw;
mod head;

pub(crate) use decoder::{Decoder, Framing};
pub(crate) use encoder::{Encoder, Output, write_field, write_length, write_status_line};
pub(crate) use fields::{
    BYTES_PER_FIELD, content_length, has_token, keep_alive_timeout, parse_decimal, size_of_fields,
};
pub(crate) use flaw::Flaw;
pub(crate) use head::{HeadReader, RequestHead, ResponseHead};
