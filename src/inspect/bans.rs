//! The addresses that a budget turns away.

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;

use crate::time::Instant;

const MOST_BANS: usize = 16_384;

#[derive(Default)]
pub(super) struct Bans {
    ends: HashMap<IpAddr, Instant>,
    /// All bans are equally long, so this is also the order in which they end.
    order: VecDeque<IpAddr>,
}

impl Bans {
    pub(super) fn contains(&self, address: IpAddr, now: Instant) -> bool {
        self.ends.get(&address).is_some_and(|&end| now < end)
    }

    /// Returns the address whose ban was cut short to make room.
    pub(super) fn add(&mut self, address: IpAddr, now: Instant, end: Instant) -> Option<IpAddr> {
        while let Some(served) = self.order.pop_front_if(|first| self.ends[first] <= now) {
            self.ends.remove(&served);
        }
        if self.ends.contains_key(&address) {
            return None;
        }
        self.ends.insert(address, end);
        self.order.push_back(address);
        let is_full = self.order.len() > MOST_BANS;
        self.order.pop_front_if(|_| is_full).inspect(|pardoned| _ = self.ends.remove(pardoned))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    // Loopback gives a test too few addresses to reach this through a listener.
    #[test]
    fn a_full_list_ends_its_oldest_ban_and_expired_ones_make_room() {
        let (mut bans, now) = (Bans::default(), Instant::ZERO);
        let end = now + Duration::from_secs(1);
        let address = |n: usize| IpAddr::from((n as u128).to_be_bytes());
        assert!((0..MOST_BANS).all(|n| bans.add(address(n), now, end).is_none()));
        assert_eq!(bans.add(address(MOST_BANS), now, end), Some(address(0)));
        assert_eq!(bans.ends.len(), MOST_BANS);
        assert_eq!(bans.add(address(0), end, Instant::NEVER), None);
        assert_eq!(bans.ends.len(), 1);
    }
}
