//! Replies, in RESP.

use itoa::Buffer;
use phaseloop::{Loop, Stream};

pub(crate) enum Reply<'a> {
    Status(&'static str),
    Error(String),
    Number(i64),
    Bytes(&'a [u8]),
    List(&'a [Reply<'a>]),
    NoBytes,
    NoList,
}

impl Reply<'_> {
    /// The pieces are only queued here. They leave together, with the replies to any other commands
    /// that came in the same read.
    pub(crate) fn send(&self, lp: &mut Loop, conn: Stream) {
        match self {
            Self::Status(text) => send_line(lp, conn, b'+', text),
            // It may quote the client, whose line break would end it early.
            Self::Error(text) => send_line(lp, conn, b'-', &text.replace(['\r', '\n'], " ")),
            Self::Number(number) => send_line(lp, conn, b':', Buffer::new().format(*number)),
            Self::Bytes(bytes) => {
                send_line(lp, conn, b'$', Buffer::new().format(bytes.len()));
                conn.write(lp, bytes);
                conn.write(lp, "\r\n");
            }
            Self::List(items) => {
                send_line(lp, conn, b'*', Buffer::new().format(items.len()));
                items.iter().for_each(|item| item.send(lp, conn));
            }
            Self::NoBytes => conn.write(lp, "$-1\r\n"),
            Self::NoList => conn.write(lp, "*-1\r\n"),
        }
    }
}

fn send_line(lp: &mut Loop, conn: Stream, kind: u8, text: &str) {
    conn.write(lp, [kind]);
    conn.write(lp, text);
    conn.write(lp, "\r\n");
}
