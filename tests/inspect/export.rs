use phaseloop::inspect::{self, Health, Metrics};
use phaseloop::resilience::{BreakerConfig, Done, Policy, RateLimiterConfig};

use crate::support::{ms, virtual_loop};

#[test]
fn every_guard_is_exported_once_and_names_stay_text() {
    let lp = &mut virtual_loop();
    Health::start(lp);
    for _ in 0..2 {
        let policy = Policy::builder("a\"} 1\nb\\").breaker(BreakerConfig::new()).bulkhead(2);
        let policy = policy.rate_limiter(RateLimiterConfig::new(5, ms(100))).shedder(ms(100));
        let policy = policy.build(lp).unwrap();
        policy.attempt(|lp, done: Done<(), ()>| done.finish(lp, Ok(()))).start(lp, |_, _| {});
    }
    lp.run().unwrap();
    let page = inspect::prometheus(lp);
    assert!(page.contains(r#"_calls_total{kind="policy",name="a\"} 1\nb\\",outcome="success"} 1"#));
    assert!(page.contains("phaseloop_handles{kind=\"breaker\"} 2"));
    assert_eq!(page.matches("outcome=\"success\"").count(), 10);
    let series: Vec<_> = page.lines().map(|line| line.rsplit_once(' ').unwrap().0).collect();
    assert_eq!(series.iter().collect::<std::collections::BTreeSet<_>>().len(), series.len());
    // For .ci/metrics, which gives it to promtool.
    if let Some(path) = std::env::var_os("METRICS_PAGE") {
        std::fs::write(path, page).unwrap();
    }
}

#[test]
fn a_breaker_has_a_sample_for_each_state_and_each_loop() {
    let pages = ["a", "b"].map(|name| {
        let lp = &mut virtual_loop();
        let policy = Policy::builder("db").breaker(BreakerConfig::new()).build(lp).unwrap();
        if name == "b" {
            policy.breaker(lp).unwrap().trip(lp);
        }
        Metrics::read(lp).of_loop(name)
    });
    let page = pages.into_iter().collect::<Metrics>().to_string();
    assert_eq!(page.matches("# TYPE phaseloop_guard_state ").count(), 1);
    for (name, current) in [("a", "closed"), ("b", "open")] {
        let series = format!("phaseloop_guard_state{{loop=\"{name}\",kind=\"breaker\",name=\"db\"");
        let samples: Vec<_> = page.lines().filter_map(|line| line.strip_prefix(&series)).collect();
        let (zeros, others): (Vec<&str>, Vec<&str>) =
            samples.into_iter().partition(|it| it.ends_with(" 0"));
        assert_eq!((zeros.len(), others), (5, vec![&*format!(",state=\"{current}\"}} 1")]));
    }
}
