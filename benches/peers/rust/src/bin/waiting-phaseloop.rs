//! Cancels HTTP requests that wait for one busy connection, in a random order.

use peers::arguments::argument;
use peers::cost::{CpuClock, report};
use peers::random::Random;
use phaseloop::http::{Client, Server};
use phaseloop::{Loop, RunMode, Scope, State};

fn main() {
    let requests: usize = argument(1, "the number of requests");
    let lp = &mut Loop::builder().virtual_clock(true).propagate_panics(true).build().unwrap();
    let unanswered = State::new(lp, Vec::new());
    let silent = Server::new(move |lp, _, responder| lp[unanswered].push(responder));
    let address = silent.bind(lp, "127.0.0.1:0").unwrap().local_addr(lp).unwrap();
    let url = format!("http://{address}/");
    let client = Client::builder().max_connections(1).max_waiting(requests).build(lp).unwrap();
    client.get(lp, &url, |_, _| panic!("the first request was answered"));
    while lp[unanswered].is_empty() {
        lp.run_with(RunMode::NoWait).unwrap();
    }

    let mut callers: Vec<_> = (0..requests).map(|_| Scope::new(lp)).collect();
    for caller in &callers {
        caller.enter(lp, |lp| client.get(lp, &url, |_, _| panic!("a waiter was answered")));
    }
    let mut random = Random::default();
    (1..requests).for_each(|last| callers.swap(last, random.below(last as u32 + 1) as usize));

    let waiting = |lp: &Loop| lp.handles().filter(|it| it.kind == "http fetch").count() as u64;
    let before = waiting(lp);
    let (cpu, ()) = CpuClock::OWN.measure(|| {
        callers.iter().for_each(|caller| caller.cancel(lp));
        lp.run_with(RunMode::NoWait).unwrap();
    });
    report(cpu, before - waiting(lp), waiting(lp));
}
