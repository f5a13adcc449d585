//! Measuring CPU time, and reporting it to the harness.

use std::hint::black_box;
use std::time::Duration;

/// The user and system time of a whole process.
pub struct CpuClock(libc::clockid_t);

impl CpuClock {
    pub const OWN: Self = Self(libc::CLOCK_PROCESS_CPUTIME_ID);

    pub fn of_process(pid: libc::pid_t) -> Self {
        let mut clock = 0;
        // SAFETY: `clock` is valid for the write.
        let status = unsafe { libc::clock_getcpuclockid(pid, &mut clock) };
        assert_eq!(status, 0, "process {pid} has no CPU clock");
        Self(clock)
    }

    /// Runs `work`, and returns the time that this clock counted meanwhile.
    pub fn measure<T>(&self, work: impl FnOnce() -> T) -> (Duration, T) {
        let before = self.read();
        peers_measurement_boundary();
        let result = work();
        peers_measurement_boundary();
        (self.read() - before, result)
    }

    fn read(&self) -> Duration {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is valid for the write.
        let status = unsafe { libc::clock_gettime(self.0, &mut time) };
        assert_eq!(status, 0, "the measured process is gone");
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
}

/// `harness/instructions.py` has callgrind count from one call of this to the next, by its name.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn peers_measurement_boundary() {
    // An empty body would let the calls be optimised away.
    black_box(0);
}

pub fn report(cost: Duration, completed: u64, checksum: u64) {
    let cost_ns = cost.as_nanos();
    println!(r#"{{"cost_ns": {cost_ns}, "completed": {completed}, "checksum": {checksum}}}"#);
}
