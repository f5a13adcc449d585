//! WebSockets for futures.

use super::Task;
use crate::error::Error;
use crate::http::{Message, WebSocket};

impl Task {
    /// Awaits [`WebSocket::connect`]. It needs the `websocket` feature.
    #[track_caller]
    pub fn connect_websocket(
        &self,
        url: impl AsRef<str>,
    ) -> impl Future<Output = Result<WebSocket, Error>> {
        self.wait_for(move |lp, resume| WebSocket::connect(lp, url, resume))
    }

    /// Awaits [`WebSocket::read`]. If a server's client has gone and the future returns that error, nothing is
    /// reported, and the same holds for a write. It needs the `websocket` feature.
    #[track_caller]
    pub fn read_websocket(
        &self,
        socket: WebSocket,
    ) -> impl Future<Output = Result<Option<Message<'static>>, Error>> {
        let read = self.wait_or_undo(
            move |lp, resume| socket.read(lp, resume),
            move |lp, ()| socket.stop_reading(lp),
        );
        self.excusing(read, move |_, error| socket.is_departure(error))
    }

    /// Awaits [`WebSocket::write_then`]. It needs the `websocket` feature.
    #[track_caller]
    pub fn write_websocket<'a>(
        &self,
        socket: WebSocket,
        message: impl Into<Message<'a>>,
    ) -> impl Future<Output = Result<(), Error>> {
        let written = self.wait_for(move |lp, resume| socket.write_then(lp, message, resume));
        self.excusing(written, move |_, error| socket.is_departure(error))
    }
}
