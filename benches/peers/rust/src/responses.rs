//! Checking the HTTP/1.1 responses on one connection, however they are cut into reads.

use std::fs;
use std::io::ErrorKind::WouldBlock;
use std::io::{self, Read};
use std::mem::{self, MaybeUninit};
use std::path::PathBuf;

use crate::arguments::argument;

const STATUS_LINE: &[u8] = b"HTTP/1.1 200 OK\r\n";
const MOST_FIELDS: usize = 16;

/// A request, and the body that must answer it.
pub struct Exchange {
    pub request: Vec<u8>,
    body: Vec<u8>,
    content_length: String,
}

impl Exchange {
    /// Reads the request from the argument at `position`, and the body from the file that the next names.
    pub fn from_arguments(position: usize) -> io::Result<Self> {
        let request = argument::<String>(position, "the request").into_bytes();
        let body = fs::read(argument::<PathBuf>(position + 1, "a file with the expected body"))?;
        Ok(Self { request, content_length: body.len().to_string(), body })
    }

    /// Returns the length of the head that `bytes` start with, if all of it is there.
    fn checked_head(&self, bytes: &[u8]) -> Option<usize> {
        let mut fields = [const { MaybeUninit::uninit() }; MOST_FIELDS];
        let mut head = httparse::Response::new(&mut []);
        let parsed = httparse::ParserConfig::default().parse_response_with_uninit_headers(
            &mut head,
            bytes,
            &mut fields,
        );
        let httparse::Status::Complete(length) = parsed.expect("the response is HTTP") else {
            return None;
        };
        let has_length = head.headers.iter().any(|field| {
            field.name.eq_ignore_ascii_case("content-length")
                && field.value == self.content_length.as_bytes()
        });
        assert!(
            bytes.starts_with(STATUS_LINE) && has_length,
            "the head is wrong: {}",
            bytes[..length].escape_ascii()
        );
        Some(length)
    }
}

/// What one read brought.
#[derive(Default)]
pub struct Received {
    /// How many responses it completed.
    pub responses: u64,
    pub filled_buffer: bool,
    pub is_end: bool,
}

#[derive(Default)]
pub struct Responses {
    partial_head: Vec<u8>,
    /// How much of the body has come, once the head has.
    body_bytes: Option<usize>,
}

impl Responses {
    /// Reads once, and panics at a wrong status line, length or byte of a body.
    pub fn read(
        &mut self,
        mut stream: impl Read,
        buffer: &mut [u8],
        exchange: &Exchange,
    ) -> io::Result<Received> {
        let length = match stream.read(buffer) {
            Err(error) if error.kind() == WouldBlock => return Ok(Received::default()),
            read => read?,
        };
        let responses = if self.partial_head.is_empty() {
            self.check(&buffer[..length], exchange)
        } else {
            let mut joined = mem::take(&mut self.partial_head);
            joined.extend(&buffer[..length]);
            self.check(&joined, exchange)
        };
        let is_between_responses = self.partial_head.is_empty() && self.body_bytes.is_none();
        assert!(length > 0 || is_between_responses, "the server closed a connection in a response");
        Ok(Received { responses, filled_buffer: length == buffer.len(), is_end: length == 0 })
    }

    fn check(&mut self, mut bytes: &[u8], exchange: &Exchange) -> u64 {
        let mut completed = 0;
        while !bytes.is_empty() {
            if self.body_bytes.is_none() {
                let Some(length) = exchange.checked_head(bytes) else {
                    self.partial_head.extend(bytes);
                    break;
                };
                bytes = &bytes[length..];
            }
            let start = self.body_bytes.unwrap_or(0);
            let end = exchange.body.len().min(start + bytes.len());
            bytes = bytes.strip_prefix(&exchange.body[start..end]).expect("the body is wrong");
            self.body_bytes = (end < exchange.body.len()).then_some(end);
            completed += u64::from(self.body_bytes.is_none());
        }
        completed
    }
}
