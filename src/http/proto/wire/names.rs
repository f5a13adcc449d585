//! The names of header fields. Nearly all are among a few dozen, so the latest are remembered.

use http::HeaderName;
use http::header::{CONNECTION, CONTENT_LENGTH, EXPECT, HOST, TRANSFER_ENCODING};

const SLOTS: usize = 128;
/// A longer name is parsed each time.
const LONGEST: usize = 40;

/// What a field means to the protocol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Meaning {
    Host,
    Connection,
    /// It speaks of the body.
    Framing,
    None,
}

struct Known {
    /// As it was sent: so many bytes of these.
    spelling: (usize, [u8; LONGEST]),
    name: HeaderName,
    meaning: Meaning,
}

/// It spares a name its validation and, unless it is a standard one, an allocation.
pub(super) struct Names(Box<[Option<Known>; SLOTS]>);

impl Default for Names {
    fn default() -> Self {
        Self(Box::new([const { None }; SLOTS]))
    }
}

impl Names {
    /// `None` if it is not a name.
    #[inline]
    pub(super) fn parse(&mut self, spelling: &[u8]) -> Option<(HeaderName, Meaning)> {
        let slot = &mut self.0[slot_of(spelling)?];
        match slot {
            Some(known) if known.spelling.1[..known.spelling.0] == *spelling => {
                Some((known.name.clone(), known.meaning))
            }
            _ => learn(slot, spelling),
        }
    }
}

/// Related names, such as `Sec-Fetch-Mode` and `Sec-Fetch-Site`, differ at their ends.
#[inline]
fn slot_of(spelling: &[u8]) -> Option<usize> {
    let from_end = |back| spelling.get(spelling.len().saturating_sub(back)).copied();
    let key = [spelling.len() as u8, *spelling.first()?, from_end(3)?, from_end(1)?];
    Some((u32::from_le_bytes(key).wrapping_mul(0x9e37_79b1) >> (32 - SLOTS.ilog2())) as usize)
}

#[inline(never)]
fn learn(slot: &mut Option<Known>, spelling: &[u8]) -> Option<(HeaderName, Meaning)> {
    let name = HeaderName::from_bytes(spelling).ok()?;
    let meaning = match name {
        HOST => Meaning::Host,
        CONNECTION => Meaning::Connection,
        CONTENT_LENGTH | EXPECT | TRANSFER_ENCODING => Meaning::Framing,
        _ => Meaning::None,
    };
    let mut room = [0; LONGEST];
    if let Some(start) = room.get_mut(..spelling.len()) {
        start.copy_from_slice(spelling);
        *slot = Some(Known { spelling: (spelling.len(), room), name: name.clone(), meaning });
    }
    Some((name, meaning))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_share_a_slot_are_told_apart() {
        let mut names = Names::default();
        let spellings = ["Connection", "CONNECTION", "Cannectiun", "Co nection", "connection"];
        assert_eq!(slot_of(b"Connection"), slot_of(b"Cannectiun"));
        for spelling in spellings.repeat(2) {
            let parsed = names.parse(spelling.as_bytes());
            let is_connection = spelling.eq_ignore_ascii_case("connection");
            assert_eq!(
                parsed.as_ref().is_some_and(|it| it.1 == Meaning::Connection),
                is_connection
            );
            assert_eq!(parsed.map(|it| it.0), spelling.parse().ok());
        }
    }
}
