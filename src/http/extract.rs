//! Reading values out of a request.

use http::{Request, StatusCode};
#[cfg(feature = "json")]
use serde::de::DeserializeOwned;

use super::StatusError;

/// Reads values out of a [`Request`]. Each error is the answer that the client should get, with the
/// cause in its text, so `?` is all that a handler needs.
///
/// ```
/// # #[cfg(all(feature = "json", feature = "router"))] {
/// use phaseloop::http::{RequestExt, Router, StatusCode};
///
/// #[derive(serde::Deserialize)]
/// struct Rename {
///     name: String,
/// }
///
/// let router = Router::new().put("/users/{id}", |lp, request, responder| {
///     let (id, change): (u32, Rename) = (request.param("id")?, request.json()?);
///     responder.text(lp, StatusCode::OK, format!("{id} is now {}", change.name));
///     Ok(())
/// });
/// # }
/// ```
#[expect(private_bounds, reason = "it is sealed")]
pub trait RequestExt<B>: Sealed {
    /// The path parameter `name`, decoded and parsed. It needs the `router` feature.
    ///
    /// # Errors
    /// 400 if it is not a `T`, and 500 if the route has no such parameter.
    #[cfg(feature = "router")]
    fn param<T: std::str::FromStr<Err: std::fmt::Display>>(
        &self,
        name: &str,
    ) -> Result<T, StatusError>;

    /// The query string. A name that is repeated fills a `Vec`. It needs the `json` feature.
    ///
    /// # Errors
    /// 400 if it is not a `T`.
    #[cfg(feature = "json")]
    fn query<T: DeserializeOwned>(&self) -> Result<T, StatusError>;

    /// The body, as JSON. It needs the `json` feature.
    ///
    /// # Errors
    /// 415 unless it is `application/json` or a `+json` type, in UTF-8 and not compressed. 400 if it is
    /// not a `T`.
    #[cfg(feature = "json")]
    fn json<T: DeserializeOwned>(&self) -> Result<T, StatusError>
    where
        B: AsRef<[u8]>;

    /// The body, as an HTML form. It needs the `json` feature.
    ///
    /// # Errors
    /// 415 unless it is `application/x-www-form-urlencoded`, in UTF-8 and not compressed. 400 if it is
    /// not a `T`.
    #[cfg(feature = "json")]
    fn form<T: DeserializeOwned>(&self) -> Result<T, StatusError>
    where
        B: AsRef<[u8]>;
}

trait Sealed {}

impl<B> Sealed for Request<B> {}

impl<B> RequestExt<B> for Request<B> {
    #[cfg(feature = "router")]
    fn param<T: std::str::FromStr<Err: std::fmt::Display>>(
        &self,
        name: &str,
    ) -> Result<T, StatusError> {
        let text = self.extensions().get::<super::router::Params>().and_then(|it| it.get(name));
        let text = text.ok_or_else(|| {
            StatusError::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                format!("the route has no {{{name}}}"),
            )
        })?;
        text.parse().map_err(|why| bad(format!("bad {name} in the path: {why}")))
    }

    #[cfg(feature = "json")]
    fn query<T: DeserializeOwned>(&self) -> Result<T, StatusError> {
        let query = self.uri().query().unwrap_or_default();
        super::json::from_form(query.as_bytes()).map_err(|why| bad(format!("bad query: {why}")))
    }

    #[cfg(feature = "json")]
    fn json<T: DeserializeOwned>(&self) -> Result<T, StatusError>
    where
        B: AsRef<[u8]>,
    {
        super::json::check_type(self.headers(), "application/json", self.body().as_ref())?;
        super::json::from_json(self.body().as_ref()).map_err(|why| bad(format!("bad JSON: {why}")))
    }

    #[cfg(feature = "json")]
    fn form<T: DeserializeOwned>(&self) -> Result<T, StatusError>
    where
        B: AsRef<[u8]>,
    {
        super::json::check_type(
            self.headers(),
            "application/x-www-form-urlencoded",
            self.body().as_ref(),
        )?;
        super::json::from_form(self.body().as_ref()).map_err(|why| bad(format!("bad form: {why}")))
    }
}

fn bad(text: String) -> StatusError {
    StatusError::new(StatusCode::BAD_REQUEST, text)
}
