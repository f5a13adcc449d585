//! The unchanged server and client on a simulated network.

use phaseloop::http::{Client, Request};
use phaseloop::resilience::{Policy, RetryConfig};
use phaseloop::sim::{self, Link, Sim};
use phaseloop::{Failure, Loop, State};

use crate::kit::{mirror, secs};
use crate::support::{Trace, ms};

fn serve(lp: &mut Loop) -> Result<(), Failure> {
    mirror().bind(lp, "0.0.0.0:80")?;
    Ok(())
}

/// Makes 20 calls across a crash of the server, and returns the `Date` of each answer.
fn calls_across_a_crash(sim: &Sim) -> Result<Vec<String>, Failure> {
    let dates = Trace::default();
    let seen = dates.clone();
    sim.set_default_link(Link::new().latency(ms(10)).jitter(ms(10)));
    sim.host("server", serve)?;
    sim.client("client", move |lp| {
        let retry = RetryConfig::new(50).backoff(ms(100), secs(1));
        let policy = Policy::builder("server").timeout(secs(1)).retry(retry).build(lp)?;
        let client = Client::builder().max_connections(3).build(lp)?;
        let unanswered = State::new(lp, 20);
        for number in 0..20 {
            let (body, seen) = (number.to_string().repeat(500), seen.clone());
            let call = client.call(policy, Request::put("http://server/").body(&body)?);
            lp.set_timeout(ms(100 * number), move |lp| {
                call.start(lp, move |lp, response| {
                    let response = response.unwrap();
                    assert!(response.body() == format!("PUT / {body}").as_bytes());
                    seen.push(response.headers()["date"].to_str().unwrap());
                    lp[unanswered] -= 1;
                    if lp[unanswered] == 0 {
                        client.close(lp);
                    }
                });
            });
        }
        Ok(())
    })?;
    sim.after(ms(515), |sim| sim.crash("server"));
    sim.after(ms(1500), |sim| Ok(sim.restart("server")?));
    sim.run()?;
    sim.check_leaks(secs(120))?;
    Ok(dates.take())
}

#[test]
fn every_call_gets_its_own_answer_across_a_crash() {
    sim::check(0..20, |sim| {
        assert_eq!(calls_across_a_crash(sim)?.len(), 20);
        Ok(())
    });
}

#[test]
fn a_seed_replays_exactly_dates_included() {
    let [first, second] = [(); 2].map(|()| {
        let sim = Sim::new(7);
        (calls_across_a_crash(&sim).unwrap(), sim.trace())
    });
    assert_eq!(first.0[0], "Sat, 01 Jan 2000 00:00:00 GMT");
    assert!(first == second);
}

#[test]
fn the_pooled_connection_of_a_futures_request_is_no_leak() -> Result<(), Failure> {
    let sim = Sim::new(0);
    sim.host("server", serve)?;
    let answers = Trace::default();
    let seen = answers.clone();
    sim.host("client", move |lp| {
        let (client, seen) = (Client::new(lp), seen.clone());
        lp.spawn(async move |task| {
            seen.push(task.wait(|lp, done| client.get(lp, "http://server/", done)).await?.status());
            Ok(())
        })
    })?;
    sim.check_leaks(secs(600))?;
    assert_eq!(answers.take(), ["200 OK"]);
    Ok(())
}
