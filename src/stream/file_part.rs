//! A part of a file that a socket can send without a copy.

use std::fs::File;
use std::ops::Range;
use std::{fmt, io};

use crate::sys::Conduit;

/// Up to 1 MiB of a file, which the system holds in memory for
/// [`Stream::write_file_part`](crate::Stream::write_file_part). It is loaded on a pool, so sending
/// it never makes the loop wait for a disk.
///
/// A part holds a pipe, which is two descriptors, and a process has at most 16 such pipes. Up to 8
/// empty ones are kept for as long as any stream that has sent a part is open.
///
/// The bytes are the system's own cache of the file, as with `sendfile`. Until the peer has received
/// them, a write into the file changes them, and cutting the file short can turn them into zeros. So use
/// it only for files that are appended to, or replaced by renaming, or never changed.
///
/// ```
/// use phaseloop::extend::FilePart;
/// use phaseloop::{Loop, Stream};
///
/// let file = tempfile::NamedTempFile::new()?;
/// std::fs::write(&file, "hello\n")?;
///
/// let lp = &mut Loop::new()?;
/// let (near, far) = Stream::pair(lp)?;
/// lp.offload(move |_| FilePart::load(file.as_file(), 0..6), move |lp, part| {
///     match part? {
///         Some(part) => near.write_file_part(lp, part),
///         None => near.write(lp, "hello\n"), // A real program reads the file here.
///     }
///     Ok(())
/// });
/// far.on_line(lp, 80, move |lp, line| {
///     assert_eq!(line, "hello");
///     near.close(lp);
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
pub struct FilePart(pub(super) Conduit);

impl FilePart {
    /// Loads the start of `range`, and [`size`](Self::size) tells how much that is. It blocks.
    ///
    /// If it returns `None`, read the bytes in the usual way, which also reports any error. That
    /// happens on systems other than Linux, at the limit of parts, when descriptors are scarce, and at
    /// the end of the file.
    pub fn load(file: &File, range: Range<u64>) -> Option<Self> {
        let mut conduit = Conduit::open()?;
        let count = conduit.load(file, range.start, range.end.saturating_sub(range.start)).ok()?;
        (count > 0).then_some(Self(conduit))
    }

    /// How many bytes it holds, which is at least one.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Copies the bytes out. This does not block.
    ///
    /// # Errors
    /// If the system has lost them.
    pub fn into_bytes(self) -> io::Result<Vec<u8>> {
        self.0.into_bytes()
    }
}

impl fmt::Debug for FilePart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FilePart").field("size", &self.size()).finish()
    }
}
