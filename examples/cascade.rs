//! How a dependency that hardly matters takes a service down, and what stops it.
//!
//! A billing service has a few request slots. Charging a card is critical; showing the history is
//! not. For each way that the history service can go wrong, four copies of the whole system run
//! side by side on loopback, each with one more guard than the last.
//!
//! `cargo run --example cascade` takes about 20 seconds. With `--virtual-clock` it skips the waits,
//! and `--json` prints only the share of the charges that were answered in time.

use std::net::SocketAddr;
use std::time::Duration;

use bpaf::{Parser, construct, long};
use phaseloop::resilience::{BreakerConfig, Bulkhead, Done, Policy, Snapshot};
use phaseloop::{Error, Failure, Instant, Loop, State, Stream, TcpListener, Timer};
use serde_json::json;

const BILLING_SLOTS: usize = 20;
const HISTORY_SLOTS: usize = 5;
const HISTORY_TIMEOUT: Duration = Duration::from_millis(300);
const CHARGES_PER_SECOND: f64 = 100.0;
const CHARGE_TAKES: Duration = Duration::from_millis(5);
/// A charge counts only if the client has its answer this soon.
const IN_TIME: Duration = Duration::from_millis(500);
const TRAFFIC_LASTS: Duration = Duration::from_secs(6);

#[derive(Clone, Copy)]
struct Fault {
    name: &'static str,
    history_per_second: f64,
    /// `None` is never.
    history_takes: Option<Duration>,
}

const FAULTS: [Fault; 3] = [
    Fault { name: "hangs", history_per_second: 10.0, history_takes: None },
    Fault { name: "hangs, called often", history_per_second: 200.0, history_takes: None },
    Fault {
        name: "slow, called often",
        history_per_second: 200.0,
        history_takes: Some(Duration::from_millis(250)),
    },
];

/// Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Protection {
    None,
    Timeout,
    Breaker,
    Bulkhead,
}

impl Protection {
    const ALL: [Self; 4] = [Self::None, Self::Timeout, Self::Breaker, Self::Bulkhead];

    fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Timeout => "timeout",
            Self::Breaker => "breaker",
            Self::Bulkhead => "bulkhead",
        }
    }

    fn policy(self, lp: &mut Loop) -> Result<Policy, Error> {
        let mut policy = Policy::builder("history");
        if self >= Self::Timeout {
            policy = policy.timeout(HISTORY_TIMEOUT);
        }
        if self >= Self::Breaker {
            let wait = Duration::from_secs(2);
            policy = policy.breaker(BreakerConfig::new().last_calls(5).open_for(wait));
        }
        if self >= Self::Bulkhead {
            policy = policy.bulkhead(HISTORY_SLOTS);
        }
        policy.build(lp)
    }
}

/// Serves each connection with `serve`, on a port of the system's choice.
fn listen(
    lp: &mut Loop,
    serve: impl Fn(&mut Loop, Stream) + 'static,
) -> Result<SocketAddr, Failure> {
    let listener = TcpListener::bind(lp, "127.0.0.1:0", serve)?;
    Ok(listener.local_addr(lp).ok_or("the listener has no address")?)
}

fn start_dependency(lp: &mut Loop, takes: Option<Duration>) -> Result<SocketAddr, Failure> {
    listen(lp, move |lp, conn| {
        conn.on_line(lp, 64, move |lp, _| {
            if let Some(delay) = takes {
                lp.set_timeout(delay, move |lp| conn.write(lp, "ok\n"));
            }
        });
    })
}

/// One attempt at a dependency. The connection closes with the attempt, however that ends.
fn ask(lp: &mut Loop, dependency: SocketAddr, done: Done<(), Error>) {
    Stream::connect(lp, dependency, move |lp, conn| match conn {
        Ok(conn) => {
            conn.write(lp, "get\n");
            conn.on_line(lp, 64, move |lp, _| done.finish(lp, Ok(())));
        }
        Err(error) => done.finish(lp, Err(error)),
    });
}

/// Answers `charge N` and `history N` with `ok N` or `error N`. A request holds a slot until its
/// dependency has answered, and one that finds no slot is refused.
fn start_billing(lp: &mut Loop, fault: Fault, history: Policy) -> Result<SocketAddr, Failure> {
    let card_service = start_dependency(lp, Some(CHARGE_TAKES))?;
    let history_service = start_dependency(lp, fault.history_takes)?;
    let slots = Bulkhead::new(lp, "request slots", BILLING_SLOTS)?;
    listen(lp, move |lp, conn| {
        conn.on_line(lp, 64, move |lp, line| {
            let (kind, number) = parse(line)?;
            let is_charge = kind == "charge";
            let request = slots.attempt(move |lp, done| {
                if is_charge {
                    return ask(lp, card_service, done);
                }
                // The page is shown with or without its history.
                let call = history.attempt(move |lp, done| ask(lp, history_service, done));
                call.start(lp, move |lp, _| done.finish(lp, Ok(())));
            });
            request.start(lp, move |lp, result| {
                conn.write(lp, format!("{} {number}\n", result.map_or("error", |()| "ok")));
            });
            Ok(())
        });
    })
}

fn parse(line: &str) -> Result<(&str, usize), Failure> {
    let (word, number) = line.split_once(' ').ok_or("expected two words")?;
    Ok((word, number.parse()?))
}

/// Calls `send` at random moments, `per_second` times a second on average, while the traffic lasts.
fn send_at_random(lp: &mut Loop, per_second: f64, send: impl Fn(&mut Loop) + 'static) {
    let end = lp.read_clock() + TRAFFIC_LASTS;
    let timer = Timer::new(lp, move |lp, timer| {
        if lp.now() < end {
            send(lp);
            let gap = Duration::from_secs_f64(-(1.0 - lp.random()).ln() / per_second);
            timer.start(lp, gap);
        }
    });
    timer.start(lp, Duration::ZERO);
}

#[derive(Default)]
struct Charges {
    sent_at: Vec<Instant>,
    answered_in_time: usize,
}

fn start_clients(lp: &mut Loop, billing: SocketAddr, fault: Fault) -> State<Charges> {
    let charges = State::new(lp, Charges::default());
    let [paying, browsing] = [(); 2].map(|()| {
        Stream::connect(lp, billing, |lp, conn| -> Result<(), Failure> {
            Ok(conn?.set_nodelay(lp, true)?)
        })
    });
    send_at_random(lp, CHARGES_PER_SECOND, move |lp| {
        let (now, number) = (lp.now(), lp[charges].sent_at.len());
        lp[charges].sent_at.push(now);
        paying.write(lp, format!("charge {number}\n"));
    });
    paying.on_line(lp, 64, move |lp, line| {
        let (status, number) = parse(line)?;
        if status == "ok" && lp.now() - lp[charges].sent_at[number] <= IN_TIME {
            lp[charges].answered_in_time += 1;
        }
        Ok(())
    });
    send_at_random(lp, fault.history_per_second, move |lp| browsing.write(lp, "history 0\n"));
    browsing.on_data(lp, |_, _| {});
    charges
}

struct Row {
    fault: &'static str,
    protection: &'static str,
    critical_ok: f64,
    history: Snapshot,
}

fn measure(fault: Fault, is_virtual: bool) -> Result<Vec<Row>, Failure> {
    let lp =
        &mut Loop::builder().seed(1).virtual_clock(is_virtual).propagate_panics(true).build()?;
    let mut systems = Vec::new();
    for protection in Protection::ALL {
        let history = protection.policy(lp)?;
        let billing = start_billing(lp, fault, history)?;
        systems.push((protection, history, start_clients(lp, billing, fault)));
    }
    lp.run_for(TRAFFIC_LASTS + IN_TIME)?;
    let row = |(protection, history, charges): (Protection, Policy, State<Charges>)| {
        let Charges { sent_at, answered_in_time } = &lp[charges];
        Ok(Row {
            fault: fault.name,
            protection: protection.name(),
            critical_ok: *answered_in_time as f64 / sent_at.len() as f64,
            history: history.snapshot(lp).ok_or("the policy was closed")?,
        })
    };
    systems.into_iter().map(row).collect()
}

fn print_heading() {
    println!("Charges answered within {IN_TIME:?}, and the figures of the calls to history.");
    println!("Each protection includes those above it.\n");
    println!(
        "{:<21}{:<12}{:>11} |{:>6}{:>6}{:>9}{:>10}{:>9}{:>8}{:>11}  breaker",
        "history",
        "protection",
        "critical ok",
        "calls",
        "ok",
        "timeout",
        "rejected",
        "circuit",
        "p99",
        "in flight",
    );
}

fn print_row(Row { fault, protection, critical_ok, history }: &Row) {
    let counts = history.total;
    println!(
        "{fault:<21}{protection:<12}{:>10.1}% |{:>6}{:>5.0}%{:>8.0}%{:>9.0}%{:>8.0}%{:>5} ms{:>11}  {}",
        critical_ok * 100.0,
        counts.calls,
        counts.success_rate(),
        counts.timeout_rate(),
        counts.rejection_rate(),
        counts.circuit_break_rate(),
        history.latency.p99.as_millis(),
        history.in_flight,
        history.state.map_or("-".to_owned(), |state| state.to_string()),
    );
}

fn main() -> Result<(), Failure> {
    let (is_json, is_virtual) = (long("json").switch(), long("virtual-clock").switch());
    let (is_json, is_virtual) = construct!(is_json, is_virtual).run();
    if is_json {
        let mut rows = Vec::new();
        for fault in FAULTS {
            for Row { fault, protection, critical_ok, .. } in measure(fault, is_virtual)? {
                rows.push(
                    json!({ "fault": fault, "protection": protection, "critical_ok": critical_ok }),
                );
            }
        }
        println!("{}", serde_json::to_string_pretty(&rows)?);
    } else {
        print_heading();
        for fault in FAULTS {
            measure(fault, is_virtual)?.iter().for_each(print_row);
            println!();
        }
    }
    Ok(())
}
