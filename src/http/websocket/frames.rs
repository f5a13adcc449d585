//! Frames in and out, through tungstenite. No I/O.
//!
//! It is given one whole frame at a time, so that input which waits stays in the stream.

use std::io::{self, Cursor};

use tungstenite::error::{Error as Fault, ProtocolError};
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};
use tungstenite::protocol::frame::{CloseFrame, Frame, FrameHeader};
use tungstenite::protocol::{Role, WebSocketConfig, WebSocketContext};
use tungstenite::{Bytes, Message as Parsed, Utf8Bytes};

use super::message::{Close, Message};
use crate::{Error, ErrorKind};

/// tungstenite clears this much before each read, and an idle connection keeps it.
const READ_BUFFER: usize = 1024;
/// After a longer message it starts afresh, or its buffer would stay that large.
const LARGEST_KEPT: usize = 16 * 1024;
const SHORT_FRAME: usize = 128;
const LONGEST_CONTROL: u64 = 125;
const NO_CODE: u16 = 1005;

pub(super) enum Input {
    Text(Utf8Bytes),
    Binary(Bytes),
    Ping(Bytes),
    Close(Close),
    Break(Break),
    /// A pong, or a part of a message.
    Nothing,
    /// It is left where it is until someone wants it.
    Unwanted {
        is_close: bool,
    },
}

/// Input that is bad, or has ended with no close.
pub(super) struct Break {
    /// What tells the peer.
    pub(super) code: Option<u16>,
    pub(super) error: Error,
}

/// Which frames are wanted now.
#[derive(Clone, Copy)]
pub(super) struct Appetite {
    pub(super) messages: bool,
    pub(super) close: bool,
}

pub(super) struct Reader {
    context: WebSocketContext,
    role: Role,
    limit: usize,
    /// How much of a message in several frames has come.
    gathered: usize,
}

impl Reader {
    pub(super) fn new(role: Role, limit: usize) -> Self {
        let config = WebSocketConfig::default().read_buffer_size(READ_BUFFER);
        let config = config.max_message_size(None).max_frame_size(None);
        Self { context: WebSocketContext::new(role, Some(config)), role, limit, gathered: 0 }
    }

    /// Gives what the first frame holds and the bytes that it took, or `None` if it needs more.
    #[inline]
    pub(super) fn read(&mut self, input: &[u8], appetite: Appetite) -> Option<(Input, usize)> {
        let mut cursor = Cursor::new(input);
        let (header, length) = match FrameHeader::parse(&mut cursor) {
            Ok(parsed) => parsed?,
            Err(fault) => return Some((refusal(fault), input.len())),
        };
        let is_data = matches!(header.opcode, OpCode::Data(_));
        let is_close = header.opcode == OpCode::Control(Control::Close);
        if (is_data && !appetite.messages) || (is_close && !appetite.close) {
            return Some((Input::Unwanted { is_close }, 0));
        } else if is_data && length > (self.limit - self.gathered) as u64 {
            let why = format_args!("a message is longer than {} bytes", self.limit);
            let error = Error::new(ErrorKind::TooLarge, "read", "").detail(why);
            return Some((broken(CloseCode::Size, error), input.len()));
        } else if !is_data && length > LONGEST_CONTROL {
            return Some((refusal(ProtocolError::ControlFrameTooBig.into()), input.len()));
        }
        let frame = input.get(..(cursor.position() as usize).saturating_add(length as usize))?;
        let parsed = self.context.read(&mut Feed(frame));
        if is_data {
            self.gathered += length as usize;
        }
        if is_data && header.is_final && std::mem::take(&mut self.gathered) > LARGEST_KEPT {
            *self = Self::new(self.role, self.limit);
        }
        let found = match parsed {
            Ok(Parsed::Text(text)) => Input::Text(text),
            Ok(Parsed::Binary(bytes)) => Input::Binary(bytes),
            Ok(Parsed::Ping(bytes)) => Input::Ping(bytes),
            Ok(Parsed::Close(frame)) => Input::Close(Close {
                code: frame.as_ref().map_or(NO_CODE, |frame| frame.code.into()),
                reason: frame.map(|frame| frame.reason.to_string()).unwrap_or_default(),
            }),
            Ok(Parsed::Pong(_) | Parsed::Frame(_)) | Err(Fault::Io(_)) => Input::Nothing,
            Err(fault) => refusal(fault),
        };
        Some((found, frame.len()))
    }
}

fn refusal(fault: Fault) -> Input {
    let code =
        if matches!(fault, Fault::Utf8(_)) { CloseCode::Invalid } else { CloseCode::Protocol };
    broken(code, Error::new(ErrorKind::InvalidData, "read", "").detail(fault))
}

fn broken(code: CloseCode, error: Error) -> Input {
    Input::Break(Break { code: Some(code.into()), error })
}

/// One frame. The replies that tungstenite makes of its own accord are dropped, since ours are written
/// in order with the messages.
struct Feed<'a>(&'a [u8]);

impl io::Read for Feed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.is_empty() { Err(io::ErrorKind::WouldBlock.into()) } else { self.0.read(buffer) }
    }
}

impl io::Write for Feed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A client's frames have one, and a server's none.
pub(super) type Mask = Option<[u8; 4]>;

/// Gives `put` the bytes of a message, in order.
pub(super) fn write_message(mask: Mask, message: &Message, mut put: impl FnMut(&[u8])) {
    let kind = if message.as_text().is_some() { Data::Text } else { Data::Binary };
    let (opcode, bytes) = (OpCode::Data(kind), message.as_bytes());
    if mask.is_some() {
        return put(&encode(mask, Frame::message(bytes.to_vec(), opcode, true)));
    }
    // Without a mask, the content need not be copied. But one write costs less than two.
    let (mut frame, header) = ([0; SHORT_FRAME], FrameHeader { opcode, ..FrameHeader::default() });
    let mut room = &mut frame[..];
    header.format(bytes.len() as u64, &mut room).expect("it has room for the longest");
    let start = SHORT_FRAME - room.len();
    if let Some(content) = frame.get_mut(start..start + bytes.len()) {
        content.copy_from_slice(bytes);
        return put(&frame[..start + bytes.len()]);
    }
    put(&frame[..start]);
    put(bytes);
}

/// A code that may not be sent is left out, and a long reason is cut.
pub(super) fn close(Close { code, reason }: &Close) -> Frame {
    let reason = &reason[..reason.floor_char_boundary(LONGEST_CONTROL as usize - size_of::<u16>())];
    let frame = CloseFrame { code: (*code).into(), reason: reason.into() };
    Frame::close(frame.code.is_allowed().then_some(frame))
}

pub(super) fn encode(mask: Mask, mut frame: Frame) -> Vec<u8> {
    frame.header_mut().mask = mask;
    let mut bytes = Vec::with_capacity(frame.len());
    frame.format(&mut bytes).expect("a vector takes any bytes");
    bytes
}
