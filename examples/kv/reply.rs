//! Replies, in RESP.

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
            Self::Status(text) => ["+", text, "\r\n"].iter().for_each(|it| conn.write(lp, it)),
            // It may quote the client, whose line break would end it early.
            Self::Error(text) => {
                conn.write(lp, format!("-{}\r\n", text.replace(['\r', '\n'], " ")))
            }
            Self::Number(number) => conn.write(lp, format!(":{number}\r\n")),
            Self::Bytes(bytes) => {
                conn.write(lp, format!("${}\r\n", bytes.len()));
                conn.write(lp, bytes);
                conn.write(lp, "\r\n");
            }
            Self::List(items) => {
                conn.write(lp, format!("*{}\r\n", items.len()));
                items.iter().for_each(|item| item.send(lp, conn));
            }
            Self::NoBytes => conn.write(lp, "$-1\r\n"),
            Self::NoList => conn.write(lp, "*-1\r\n"),
        }
    }
}
