//! Memory that is written once, so that the kernel may send from it for as long as it likes.
//!
//! A socket holds on to spliced pages until its peer has the bytes, and nothing tells when that is.
//! The allocator would use them again, so these are mapped for one buffer and then unmapped.

pub(crate) use platform::{freeze, is_frozen};

#[cfg(target_os = "linux")]
mod platform {
    use std::collections::BTreeMap;
    use std::ptr;
    use std::sync::Mutex;

    use bytes::Bytes;

    use crate::locking::lock;

    /// The start and end of each mapping.
    static MAPPED: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

    struct Mapping(*const [u8]);

    // SAFETY: it owns its pages, which any thread may read or unmap.
    unsafe impl Send for Mapping {}

    impl Mapping {
        fn copy_of(bytes: &[u8]) -> Option<Self> {
            let access = libc::PROT_READ | libc::PROT_WRITE;
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_POPULATE;
            // SAFETY: the system picks the address, so no memory in use is affected.
            let start = unsafe { libc::mmap(ptr::null_mut(), bytes.len(), access, flags, -1, 0) };
            if start == libc::MAP_FAILED {
                return None;
            }
            // SAFETY: so many bytes are mapped there, and nothing else knows of them.
            unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), start.cast(), bytes.len()) };
            lock(&MAPPED).insert(start.addr(), start.addr() + bytes.len());
            Some(Self(ptr::slice_from_raw_parts(start.cast(), bytes.len())))
        }
    }

    impl AsRef<[u8]> for Mapping {
        fn as_ref(&self) -> &[u8] {
            // SAFETY: the pages are mapped until the drop, and never written again.
            unsafe { &*self.0 }
        }
    }

    impl Drop for Mapping {
        fn drop(&mut self) {
            lock(&MAPPED).remove(&self.0.addr());
            // SAFETY: this is the whole mapping, and nothing refers to it any more.
            unsafe { libc::munmap(self.0.cast_mut().cast(), self.0.len()) };
        }
    }

    pub(crate) fn freeze(bytes: &[u8]) -> Bytes {
        Mapping::copy_of(bytes).map_or_else(|| Bytes::copy_from_slice(bytes), Bytes::from_owner)
    }

    /// Whether they are all or part of what [`freeze`] has mapped.
    pub(crate) fn is_frozen(bytes: &[u8]) -> bool {
        let start = bytes.as_ptr().addr();
        lock(&MAPPED)
            .range(..=start)
            .next_back()
            .is_some_and(|(_, &end)| start + bytes.len() <= end)
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use bytes::Bytes;

    pub(crate) fn freeze(bytes: &[u8]) -> Bytes {
        Bytes::copy_from_slice(bytes)
    }

    pub(crate) fn is_frozen(_: &[u8]) -> bool {
        false
    }
}
