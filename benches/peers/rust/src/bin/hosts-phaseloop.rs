//! Simulated hosts in pairs, of which one pings the other.

use std::cell::Cell;
use std::time::Duration;

use peers::arguments::argument;
use peers::cost::{CpuClock, report};
use phaseloop::sim::{Link, Sim};
use phaseloop::{Failure, Loop, Stream, TcpListener};

const PORT: u16 = 7000;
const PINGS: u32 = 50;
const LONGEST_LINE: usize = 16;

thread_local! {
    static FINISHED_HOSTS: Cell<u64> = const { Cell::new(0) };
}

/// Answers each line with `answer` until there have been [`PINGS`], which finishes this host.
fn converse(lp: &mut Loop, conn: Stream, expected: &'static str, answer: &'static str) {
    let mut heard = 0;
    conn.on_line(lp, LONGEST_LINE, move |lp, line| {
        assert_eq!(line, expected);
        heard += 1;
        conn.write(lp, answer);
        if heard == PINGS {
            FINISHED_HOSTS.set(FINISHED_HOSTS.get() + 1);
            conn.close(lp);
        }
    });
}

fn server(lp: &mut Loop) -> Result<(), Failure> {
    TcpListener::bind(lp, format!("0.0.0.0:{PORT}"), |lp, conn| {
        converse(lp, conn, "ping", "pong\n");
    })?;
    Ok(())
}

fn client(lp: &mut Loop, server: &str) {
    let conn = Stream::connect(lp, format!("{server}:{PORT}"), |_, conn| Ok(conn.map(drop)?));
    conn.write(lp, "ping\n");
    converse(lp, conn, "pong", "ping\n");
}

fn simulate(hosts: u32) -> Result<Duration, Failure> {
    let sim = Sim::new(1);
    sim.set_default_link(Link::new().jitter(Duration::from_millis(1)));
    for pair in 0..hosts / 2 {
        let name = format!("server-{pair}");
        sim.host(&name, server)?;
        sim.client(&format!("client-{pair}"), |lp| client(lp, &name))?;
    }
    sim.run()?;
    Ok(sim.elapsed())
}

fn main() -> Result<(), Failure> {
    let hosts = argument(1, "an even number of hosts");
    let (cpu, simulated) = CpuClock::OWN.measure(|| simulate(hosts));
    report(cpu, FINISHED_HOSTS.get(), simulated?.as_nanos() as u64);
    Ok(())
}
