//! What travels on a WebSocket.

use std::borrow::Cow;

/// One whole message. Strings convert into text, and bytes into binary.
///
/// ```
/// use phaseloop::http::Message;
///
/// assert_eq!(Message::from("hello").as_text(), Some("hello"));
/// assert_eq!(Message::from(vec![1, 2]).as_bytes(), [1, 2]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message<'a> {
    /// It is valid UTF-8.
    Text(Cow<'a, str>),
    /// Any bytes.
    Binary(Cow<'a, [u8]>),
}

impl Message<'_> {
    /// Its text, unless it is binary.
    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// Its bytes, whichever kind it is.
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Binary(bytes) => bytes,
        }
    }

    /// A message that can be kept after its callback has returned.
    pub fn into_owned(self) -> Message<'static> {
        match self {
            Self::Text(text) => text.into_owned().into(),
            Self::Binary(bytes) => bytes.into_owned().into(),
        }
    }
}

macro_rules! conversions {
    ($($kind:ident: $($type:ty),*;)*) => {$($(
        impl<'a> From<$type> for Message<'a> {
            fn from(content: $type) -> Self {
                Self::$kind(content.into())
            }
        }
    )*)*};
}

conversions! {
    Text: &'a str, &'a String, String, Cow<'a, str>;
    Binary: &'a [u8], &'a Vec<u8>, Vec<u8>, Cow<'a, [u8]>;
}

impl<'a, const N: usize> From<&'a [u8; N]> for Message<'a> {
    fn from(bytes: &'a [u8; N]) -> Self {
        bytes.as_slice().into()
    }
}

impl<'a> From<&'a Message<'_>> for Message<'a> {
    fn from(message: &'a Message<'_>) -> Self {
        message.as_text().map_or_else(|| message.as_bytes().into(), Self::from)
    }
}

/// Why a WebSocket was closed, as the side that closed it first said.
///
/// ```
/// use phaseloop::http::websocket::Close;
///
/// fn should_reconnect(close: &Close) -> bool {
///     close.code == Close::GOING_AWAY
/// }
/// assert!(!should_reconnect(&Close { code: Close::NORMAL, reason: "bye".into() }));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Close {
    /// One of RFC 6455, 7.4. It is 1005 if the peer gave none.
    pub code: u16,
    /// It may be empty.
    pub reason: String,
}

impl Close {
    /// What [`close`](super::WebSocket::close) sends.
    pub const NORMAL: u16 = 1000;
    /// What a drain sends.
    pub const GOING_AWAY: u16 = 1001;
}
