//! An error that is also an answer.

use std::borrow::Cow;

use http::StatusCode;

/// An error with an HTTP status. If a handler returns it, the client gets this status, with the
/// text as a plain-text body.
///
/// A 4xx is the client's mistake, so it is not reported to the [error hook](crate::Loop::on_error),
/// unless the handler had already responded.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::http::{Client, Server, StatusCode, StatusError};
///
/// let lp = &mut Loop::new()?;
/// let server = Server::new(|lp, request, responder| {
///     let missing = || StatusError::new(StatusCode::UNAUTHORIZED, "send a token");
///     let token = request.headers().get("x-token").ok_or_else(missing)?;
///     responder.text(lp, StatusCode::OK, format!("{token:?}"));
///     Ok(())
/// });
/// let address = server.bind(lp, "127.0.0.1:0")?.local_addr(lp).unwrap();
/// Client::new(lp).get(lp, format!("http://{address}/"), |lp, response| {
///     assert_eq!(response.unwrap().body(), b"send a token\n");
///     lp.stop();
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text} ({})", status.as_u16())]
pub struct StatusError {
    status: StatusCode,
    text: Cow<'static, str>,
}

impl StatusError {
    /// The client sees `text`, so put no secret in it. A status under 400 becomes 500.
    pub fn new(status: StatusCode, text: impl Into<Cow<'static, str>>) -> Self {
        let is_error = status.as_u16() >= 400;
        let status = if is_error { status } else { StatusCode::INTERNAL_SERVER_ERROR };
        Self { status, text: text.into() }
    }

    /// The status of the answer.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The body of the answer.
    pub fn text(&self) -> &str {
        &self.text
    }
}

/// Its text is the usual name of the status.
impl From<StatusCode> for StatusError {
    fn from(status: StatusCode) -> Self {
        Self::new(status, status.canonical_reason().unwrap_or_default())
    }
}
