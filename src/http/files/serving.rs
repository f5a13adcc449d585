//! Answering a request with a file.

use std::io;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use http::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, LOCATION, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Method, Request, Response, StatusCode};

use super::cache::{Cache, Stamp, may_keep};
use super::conditions::Conditions;
use super::finding::{Folder, Found};
use super::reading::{READ_BYTES, Reader, is_change};
use super::sending::Rest;
use crate::http::{Responder, Router, Site};
use crate::work::Pool;
use crate::{Error, Failure, Loop};

/// How often a file is opened, if it changes each time before its first piece has been read.
const TRIES: usize = 3;

/// A folder whose files are served. It needs the `static-files` feature.
///
/// A reply has a `Content-Type` by the file's name, `Last-Modified`, an `ETag` made of that time and
/// the size, and `Cache-Control: no-cache`, so that a browser asks again and gets 304. One range gets 206
/// or 416, and a request for several gets the whole file. A folder is served as its `index.html`, after a
/// redirect that adds the final slash, and is never listed.
///
/// Each download holds a descriptor, and about 256 KiB, until its client has taken the file.
///
/// A file of 64 KiB or more that is asked for over three times in a second is sent from memory for the
/// rest of that second, as [frozen](crate::extend::freeze) bytes. A loop keeps at most 32 MiB in this way,
/// and no file that was modified in the last two seconds. Every request still opens the file and compares
/// its size and times. Only a change that alters neither, as through a memory map, shows a second late.
///
/// A running download is not disturbed if its file is appended to, deleted, or replaced by renaming
/// another over it. If a change in place would give the client a mixture of two versions, the download
/// is reported and reset before its end. A request that comes while another program is halfway through
/// writing a file gets what is there.
///
/// Nothing outside the folder is served, whether by `..` or by a symbolic link, and no name that starts
/// with a dot. Those get 404, as does a file that may not be read. Links are resolved just before the file
/// is opened, so do not let strangers make links in the folder.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::http::{Client, Files, Router};
///
/// let folder = tempfile::tempdir()?;
/// std::fs::write(folder.path().join("index.html"), "<h1>Hello</h1>")?;
///
/// let lp = &mut Loop::new()?;
/// let server = Router::new().files("/static", Files::new(folder.path())).into_server()?;
/// let address = server.bind(lp, "127.0.0.1:0")?.local_addr(lp).unwrap();
/// Client::new(lp).get(lp, format!("http://{address}/static/"), |lp, response| {
///     assert_eq!(response.unwrap().body(), b"<h1>Hello</h1>");
///     lp.stop();
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug)]
pub struct Files {
    root: PathBuf,
    shows_dot_files: bool,
}

/// With its first piece.
struct Opened(Response<()>, Bytes, Reader);

impl Files {
    /// Serves what is in `root`. If that is missing, each request is reported and gets 500.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), shows_dot_files: false }
    }

    /// Sets whether names that start with a dot are served; off by default. For `.well-known` alone,
    /// serve that folder on a route of its own.
    pub fn dot_files(mut self, on: bool) -> Self {
        self.shows_dot_files = on;
        self
    }

    /// Answers `request` with the file at `path` in the folder. This is for a handler that chooses the
    /// file itself. `path` may come from the client, and has no percent-escapes. A method other than
    /// `GET` and `HEAD` gets 405.
    #[track_caller]
    pub fn serve<B>(&self, lp: &mut Loop, path: &str, request: &Request<B>, responder: Responder) {
        self.answer(lp, Location::caller(), path, request, responder);
    }

    fn answer<B>(
        &self,
        lp: &mut Loop,
        site: Site,
        path: &str,
        request: &Request<B>,
        responder: Responder,
    ) {
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            let head = Response::builder()
                .status(StatusCode::METHOD_NOT_ALLOWED)
                .header(ALLOW, "GET, HEAD");
            return responder.send(lp, head.body(()).expect("its fields are fixed"));
        }
        let (is_head, uri) = (request.method() == Method::HEAD, request.uri().clone());
        let folder = Folder { root: self.root.clone(), shows_dot_files: self.shows_dot_files };
        let (conditions, now) = (Conditions::of(request.headers(), is_head), lp.system_time());
        let (path, is_under_slash) = (path.to_owned(), uri.path().ends_with('/'));
        let cache = Cache::of(lp);
        let full_path = self.root.join(&path);
        let open = move |_: &_| {
            let attempt =
                || open(folder.find(&path, is_under_slash)?, &conditions, is_head, now, &cache);
            let mut early = (1..TRIES).map(|_| attempt());
            early.find(|it| !it.as_ref().is_err_and(is_change)).unwrap_or_else(attempt)
        };
        let scope = responder.scope();
        let reply = move |lp: &mut Loop, opened: Result<io::Result<Option<Opened>>, Error>| {
            use crate::ErrorKind::{NotFound, PermissionDenied};
            match opened?.map_err(|why| Error::io("serve", full_path.display(), why)) {
                Ok(Some(Opened(head, fetched, reader)))
                    if reader.is_done() && fetched.len() <= READ_BYTES =>
                {
                    responder.send(lp, head.map(|()| fetched))
                }
                Ok(Some(Opened(head, fetched, reader))) => {
                    let writer = responder.start(lp, head);
                    Rest { fetched, reader, path: full_path, site }.send(lp, writer);
                }
                Ok(None) => responder.send(lp, to_folder(&uri)?),
                Err(it) if matches!(it.kind(), NotFound | PermissionDenied) => {
                    responder.text(lp, StatusCode::NOT_FOUND, "Not Found\n");
                }
                Err(error) => return Err(Failure::at(site, error)),
            }
            Ok(())
        };
        scope.enter(lp, |lp| Pool::for_files(lp).run(lp, open, reply));
    }
}

impl<B: 'static> Router<B> {
    /// Serves `files` for `GET` and `HEAD` under `prefix`. Other routes under it win over them. If
    /// `prefix` is `/`, this router's [fallback](Self::fallback) answers for a file that is missing. It needs
    /// the `static-files` feature.
    #[track_caller]
    pub fn files(self, prefix: &str, files: Files) -> Self {
        let site = Location::caller();
        self.get_under(prefix, move |lp, path, request, responder| {
            files.answer(lp, site, path, request, responder);
        })
    }
}

/// `None` for a folder. It blocks.
fn open(
    found: Found,
    conditions: &Conditions,
    is_head: bool,
    now: SystemTime,
    cache: &Cache,
) -> io::Result<Option<Opened>> {
    let Found::File(file, name) = found else { return Ok(None) };
    let metadata = file.metadata()?;
    let (length, modified) = (metadata.len(), metadata.modified().unwrap_or(UNIX_EPOCH));
    let (mut head, part) = conditions.answer(length, modified, now);
    head.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    if head.status().is_success() {
        head.headers_mut().insert(CONTENT_TYPE, type_of(&name));
        head.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    }
    let (stamp, part) = (Stamp::of(&metadata), if is_head { 0..0 } else { part });
    let mut reader = Reader::new(file, stamp, may_keep(length, modified, now), part);
    Ok(Some(Opened(head, reader.next(cache)?, reader)))
}

fn type_of(name: &Path) -> HeaderValue {
    let kind = mime_guess::from_path(name).first_or_octet_stream();
    let charset = if kind.type_() == mime::TEXT { "; charset=utf-8" } else { "" };
    format!("{kind}{charset}").parse().expect("a media type is a value")
}

/// The target is relative, so that it cannot name another host, and holds behind a proxy.
fn to_folder(uri: &http::Uri) -> http::Result<Response<()>> {
    let name = uri.path().rsplit('/').next().unwrap_or_default();
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    let head = Response::builder().status(StatusCode::MOVED_PERMANENTLY);
    head.header(LOCATION, format!("./{name}/{query}")).header(CACHE_CONTROL, "no-cache").body(())
}
