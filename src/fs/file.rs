//! Open files.

use std::fs::{self, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;
use std::panic::Location;
use std::path::Path;
use std::sync::Arc;

use super::{READ_LIMIT, run, stdio, too_large};
use crate::error::{Error, ErrorKind};
use crate::runtime::{Id, Kind, Loop, Outcome, Role, handle_verbs};
use crate::stream::Stream;
use crate::work::{Access, Claim, Job};

static FILE: Kind = Kind::new("file", Role::Service);

/// An open file. The handle does not keep the loop alive. Closing it does not cancel the calls that
/// were already made.
///
/// ```
/// use phaseloop::{Loop, fs::File};
///
/// let lp = &mut Loop::new()?;
/// File::open(lp, "Cargo.toml", |lp, file| {
///     file?.read_at(lp, 1, 7, |_, bytes| assert_eq!(bytes.unwrap(), b"package"));
///     Ok(())
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct File {
    id: Id,
}

handle_verbs!(File);

struct Opened {
    file: Arc<fs::File>,
    /// Its path, as errors show it.
    name: String,
    claim: Claim,
}

impl File {
    /// Opens a file for reading.
    #[track_caller]
    pub fn open<R: Outcome>(
        lp: &mut Loop,
        path: impl AsRef<Path>,
        callback: impl FnOnce(&mut Loop, Result<File, Error>) -> R + 'static,
    ) -> Job {
        Self::open_for(lp, Access::Read, path.as_ref(), OpenOptions::new().read(true), callback)
    }

    /// Creates or truncates a file, and opens it for writing.
    #[track_caller]
    pub fn create<R: Outcome>(
        lp: &mut Loop,
        path: impl AsRef<Path>,
        callback: impl FnOnce(&mut Loop, Result<File, Error>) -> R + 'static,
    ) -> Job {
        Self::open_with(
            lp,
            path,
            OpenOptions::new().write(true).create(true).truncate(true),
            callback,
        )
    }

    /// Opens a file as `options` say.
    #[track_caller]
    pub fn open_with<R: Outcome>(
        lp: &mut Loop,
        path: impl AsRef<Path>,
        options: &OpenOptions,
        callback: impl FnOnce(&mut Loop, Result<File, Error>) -> R + 'static,
    ) -> Job {
        Self::open_for(lp, Access::Change, path.as_ref(), options, callback)
    }

    #[track_caller]
    fn open_for<R: Outcome>(
        lp: &mut Loop,
        access: Access,
        path: &Path,
        options: &OpenOptions,
        callback: impl FnOnce(&mut Loop, Result<File, Error>) -> R + 'static,
    ) -> Job {
        let (path, options, site) = (path.to_owned(), options.clone(), Location::caller());
        let (name, claim) = (format!("{path:?}"), Claim::new(access, &path));
        run(
            lp,
            "open",
            name.clone(),
            [claim.clone()],
            move || options.open(path),
            move |lp, opened| {
                let file = opened.map(|file| {
                    let id = lp.insert(&FILE, site, Opened { file: Arc::new(file), name, claim });
                    lp.admit(id);
                    Self { id }
                });
                callback(lp, file)
            },
        )
    }

    /// Reads `length` bytes from `offset`, or fewer at the end of the file. `length` is at most 1 GiB.
    #[track_caller]
    pub fn read_at<R: Outcome>(
        self,
        lp: &mut Loop,
        offset: u64,
        length: usize,
        callback: impl FnOnce(&mut Loop, Result<Vec<u8>, Error>) -> R + 'static,
    ) -> Job {
        self.run(lp, "read", Access::Read, move |file| read_up_to(file, offset, length), callback)
    }

    /// Writes all of `bytes` at `offset`.
    #[track_caller]
    pub fn write_at<R: Outcome>(
        self,
        lp: &mut Loop,
        offset: u64,
        bytes: impl Into<Vec<u8>>,
        callback: impl FnOnce(&mut Loop, Result<(), Error>) -> R + 'static,
    ) -> Job {
        let bytes = bytes.into();
        self.run(
            lp,
            "write",
            Access::Change,
            move |file| file.write_all_at(&bytes, offset),
            callback,
        )
    }

    /// Flushes all earlier writes to the disk.
    #[track_caller]
    pub fn sync<R: Outcome>(
        self,
        lp: &mut Loop,
        callback: impl FnOnce(&mut Loop, Result<(), Error>) -> R + 'static,
    ) -> Job {
        self.run(lp, "sync", Access::Read, fs::File::sync_all, callback)
    }

    /// Truncates the file to `length` bytes, or extends it with zeroes.
    #[track_caller]
    pub fn set_len<R: Outcome>(
        self,
        lp: &mut Loop,
        length: u64,
        callback: impl FnOnce(&mut Loop, Result<(), Error>) -> R + 'static,
    ) -> Job {
        self.run(lp, "resize", Access::Change, move |file| file.set_len(length), callback)
    }

    /// Reads the file's metadata.
    #[track_caller]
    pub fn metadata<R: Outcome>(
        self,
        lp: &mut Loop,
        callback: impl FnOnce(&mut Loop, Result<Metadata, Error>) -> R + 'static,
    ) -> Job {
        self.run(lp, "inspect", Access::Read, fs::File::metadata, callback)
    }

    /// Closes this handle, and returns a stream that reads or writes the file from its start in
    /// constant memory. Use the stream as the source or the destination of
    /// [`pipe_to`](Stream::pipe_to).
    ///
    /// Writes to the stream are not synced to the disk. Opening a directory succeeds and only the
    /// first read fails, so check [`metadata`](Self::metadata) before you start a reply to a
    /// client.
    ///
    /// # Errors
    /// If the file is closed, the current scope has stopped, or the system has no descriptors left.
    #[track_caller]
    pub fn into_stream(self, lp: &mut Loop) -> Result<Stream, Error> {
        let Opened { file, name, claim } =
            self.get(lp).ok_or_else(|| Error::new(ErrorKind::Closed, "stream", "file"))?;
        let (file, name) =
            (file.try_clone().map_err(|e| Error::io("stream", name, e))?, name.clone());
        let claim = claim.clone();
        self.close(lp);
        let stream = stdio::open(lp, file.into(), &name, None, Some(claim))?;
        if stream.is_closed(lp) {
            return Err(lp.explain_stopped(Error::new(ErrorKind::Closed, "stream", name)));
        }
        stream.mark_as_record(lp);
        Ok(stream)
    }

    fn get(self, lp: &Loop) -> Option<&Opened> {
        lp.object(self.id).filter(|_| !self.is_closed(lp))
    }

    #[track_caller]
    fn run<T: Send + 'static, R: Outcome>(
        self,
        lp: &mut Loop,
        operation: &'static str,
        access: Access,
        work: impl FnOnce(&fs::File) -> io::Result<T> + Send + 'static,
        callback: impl FnOnce(&mut Loop, Result<T, Error>) -> R + 'static,
    ) -> Job {
        let Some(Opened { file, name, claim }) = self.get(lp) else {
            return Job::failed(lp, Error::new(ErrorKind::Closed, operation, "file"), callback);
        };
        let (file, name, claim) = (Arc::clone(file), name.clone(), claim.with(access));
        run(lp, operation, name, [claim], move || work(&file), callback)
    }
}

fn read_up_to(file: &fs::File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    if length as u64 > READ_LIMIT {
        return Err(too_large());
    }
    let mut bytes = vec![0; length];
    let mut filled = 0;
    while filled < length {
        match file.read_at(&mut bytes[filled..], offset.saturating_add(filled as u64)) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    bytes.truncate(filled);
    bytes.shrink_to_fit();
    Ok(bytes)
}
