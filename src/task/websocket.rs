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

    /// Awaits [`WebSocket::read`]. It needs the `websocket` feature.
    #[track_caller]
    pub fn read_websocket(
        &self,
        socket: WebSocket,
    ) -> impl Future<Output = Result<Option<Message<'static>>, Error>> {
        self.wait_or_undo(
            move |lp, resume| socket.read(lp, resume),
            move |lp, ()| socket.stop_reading(lp),
        )
    }

    /// Awaits [`WebSocket::write_then`]. It needs the `websocket` feature.
    #[track_caller]
    pub fn write_websocket<'a>(
        &self,
        socket: WebSocket,
        message: impl Into<Message<'a>>,
    ) -> impl Future<Output = Result<(), Error>> {
        self.wait_for(move |lp, resume| socket.write_then(lp, message, resume))
    }
}
