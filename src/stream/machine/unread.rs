//! Input that was read from the transport and not yet delivered: at most one message and one read.

#[derive(Default)]
pub(crate) struct Unread {
    bytes: Vec<u8>,
    /// Those before this have been delivered. They stay, so that a message costs no move of the rest.
    from: usize,
    /// If the reader has found no whole message in it: whether that was as the last input.
    pub(super) was_short: Option<bool>,
}

impl Unread {
    pub(super) const EMPTY: Self = Self { bytes: Vec::new(), from: 0, was_short: None };

    pub(crate) fn append(&mut self, fresh: &[u8]) {
        if !fresh.is_empty() {
            self.bytes.drain(..self.from);
            self.bytes.extend_from_slice(fresh);
            (self.from, self.was_short) = (0, None);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }
}

/// Input at hand, whether in the loop's read buffer or left over from an earlier read.
pub(crate) trait Input: AsRef<[u8]> {
    fn was_short(&self) -> Option<bool>;

    fn into_last(self, count: usize) -> Unread;
}

impl Input for &[u8] {
    #[inline]
    fn was_short(&self) -> Option<bool> {
        None
    }

    fn into_last(self, count: usize) -> Unread {
        Unread { bytes: self[self.len() - count..].to_vec(), ..Unread::EMPTY }
    }
}

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.bytes[self.from..]
    }
}

impl Input for Unread {
    fn was_short(&self) -> Option<bool> {
        self.was_short
    }

    fn into_last(self, count: usize) -> Unread {
        if count == 0 { Self::EMPTY } else { Self { from: self.bytes.len() - count, ..self } }
    }
}
