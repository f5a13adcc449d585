//! The server's memory, and how much of it may stay.

use std::{fmt, fs};

use crate::control::Server;
use crate::held::CONNECTIONS;
use crate::protocol::Query;

const KIB: usize = 1024;
/// Tables of this size do not shrink. They keep about 430 bytes for each connection of the peak.
const HEAP_KEPT_FOR_A_CONNECTION: usize = 600;
/// Nor does the allocator return the connections' pages: with the tables, about 1,250 bytes each.
const RESIDENT_KEPT_FOR_A_CONNECTION: usize = 2000;
const SPARE_BUFFERS: usize = 16 * 256 * KIB;
/// The wheel holds up to two markers of 16 bytes for each timer, in lists that grow by doubling.
const TIMER_MARKERS: usize = CONNECTIONS * 2 * 16 * 2;
/// Queues keep their room, and a later cycle can fill one further.
const HEAP_DRIFT: usize = 128 * KIB + TIMER_MARKERS;
/// The allocator keeps freed pages, such as those of the hoarders' write queues.
const RESIDENT_DRIFT: usize = 4096 * KIB;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Memory {
    /// Live bytes, without the spare buffers.
    heap: usize,
    spare_buffers: usize,
    resident: usize,
}

impl Memory {
    /// The clients must be at rest.
    pub(crate) fn measure(server: &Server) -> Self {
        let at_rest = server.holdings();
        let [with_spares] = server.ask(Query::HeapBytes);
        let [] = server.ask(Query::DropSpareBuffers);
        server.assert_returns_to(at_rest);
        let [heap] = server.ask(Query::HeapBytes);
        let spare_buffers = with_spares.saturating_sub(heap);
        assert!(spare_buffers <= SPARE_BUFFERS, "{spare_buffers} bytes of spare buffers");
        Self { heap, spare_buffers, resident: status_bytes(server, "VmRSS:") }
    }

    pub(crate) fn assert_keeps_only_tables(self, cold: Self) {
        let kept = self.heap.saturating_sub(cold.heap) / CONNECTIONS;
        assert!(kept <= HEAP_KEPT_FOR_A_CONNECTION, "{kept} heap bytes stay for each connection");
        let kept = self.resident.saturating_sub(cold.resident) / CONNECTIONS;
        assert!(kept <= RESIDENT_KEPT_FOR_A_CONNECTION, "{kept} bytes of RSS stay for each");
    }

    pub(crate) fn assert_no_growth(self, baseline: Self, when: fmt::Arguments) {
        let (from, to) = (baseline.heap, self.heap);
        assert!(to <= from + HEAP_DRIFT, "{when}, the heap has grown from {from} to {to} bytes");
        let (from, to) = (baseline.resident, self.resident);
        assert!(to <= from + RESIDENT_DRIFT, "{when}, RSS has grown from {from} to {to} bytes");
    }

    pub(crate) fn max_of_each(self, other: Self) -> Self {
        Self {
            heap: self.heap.max(other.heap),
            spare_buffers: self.spare_buffers.max(other.spare_buffers),
            resident: self.resident.max(other.resident),
        }
    }
}

fn status_bytes(server: &Server, field: &str) -> usize {
    let status = fs::read_to_string(server.proc_path("status")).unwrap();
    let kib = status.split_once(field).and_then(|(_, rest)| rest.split_whitespace().next());
    kib.unwrap().parse::<usize>().unwrap() * KIB
}

pub(crate) fn print_table(rows: &[(&str, Memory)]) {
    println!("{:<24}{:>8}{:>16}{:>8}", "KiB", "heap", "spare buffers", "RSS");
    for (when, Memory { heap, spare_buffers, resident }) in rows {
        println!("{when:<24}{:>8}{:>16}{:>8}", heap / KIB, spare_buffers / KIB, resident / KIB);
    }
}
