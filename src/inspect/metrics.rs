//! The loop's health and its resilience handles, in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt;

use prometheus::TextEncoder;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

use super::records::Health;
use crate::resilience::{self, BreakerState, Snapshot};
use crate::runtime::Loop;

const STATES: [BreakerState; 6] = {
    use BreakerState::{Closed, Disabled, ForcedOpen, HalfOpen, MetricsOnly, Open};
    [Closed, Open, HalfOpen, ForcedOpen, Disabled, MetricsOnly]
};

type Labels<'a> = &'a [(&'a str, &'a str)];

/// The loop's [`Health`], if that is being measured, and the figures of every resilience handle,
/// in Prometheus's text format. It needs the `prometheus` feature.
///
/// Handles that share a name and a kind are told apart by a `copy` label.
///
/// ```
/// use phaseloop::{Loop, inspect::{self, Health}};
///
/// let lp = &mut Loop::new()?;
/// Health::start(lp);
/// assert!(inspect::prometheus(lp).contains("phaseloop_turns_total 0"));
/// # Ok::<(), phaseloop::Error>(())
/// ```
pub fn prometheus(lp: &Loop) -> String {
    Metrics::read(lp).to_string()
}

/// What [`prometheus()`] prints, as a value that can be sent to another thread and joined with those
/// of other loops. It needs the `prometheus` feature.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::inspect::{Health, Metrics};
///
/// let mut loops = [Loop::new()?, Loop::new()?];
/// loops.iter_mut().for_each(Health::start);
/// let each = loops.iter().enumerate().map(|(number, lp)| Metrics::read(lp).of_loop(number));
/// let page = each.collect::<Metrics>().to_string();
/// assert!(page.contains("phaseloop_turns_total{loop=\"1\"} 0"));
/// assert_eq!(page.matches("# HELP phaseloop_turns_total").count(), 1);
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Metrics(BTreeMap<&'static str, MetricFamily>);

impl FromIterator<Self> for Metrics {
    fn from_iter<I: IntoIterator<Item = Self>>(pages: I) -> Self {
        let mut all = Self::default();
        for (name, mut family) in pages.into_iter().flat_map(|page| page.0) {
            let samples = family.take_metric();
            all.0.entry(name).or_insert(family).mut_metric().extend(samples);
        }
        all
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let families: Vec<_> = self.0.values().cloned().collect();
        let text = TextEncoder::new().encode_to_string(&families);
        f.write_str(&text.expect("each family has a name and a sample"))
    }
}

fn label(&(name, value): &(&str, &str)) -> LabelPair {
    let mut pair = LabelPair::default();
    pair.set_name(name.into());
    pair.set_value(value.into());
    pair
}

impl Metrics {
    /// The figures of one loop, now.
    pub fn read(lp: &Loop) -> Self {
        let mut page = Self::default();
        if let Some(health) = Health::read(lp) {
            page.add_health(&health);
        }
        for namesakes in
            resilience::snapshots(lp).chunk_by(|a, b| (&a.name, a.kind) == (&b.name, b.kind))
        {
            namesakes.iter().enumerate().for_each(|(copy, guard)| page.add_guard(guard, copy));
        }
        page
    }

    /// Gives every sample a `loop` label, which tells it from those of other loops.
    #[must_use]
    pub fn of_loop(mut self, name: impl fmt::Display) -> Self {
        let own = label(&("loop", &name.to_string()));
        for metric in self.0.values_mut().flat_map(MetricFamily::mut_metric) {
            let others = metric.take_label().into_iter().filter(|it| it.name() != own.name());
            metric.set_label([own.clone()].into_iter().chain(others).collect());
        }
        self
    }

    /// As Prometheus's naming rules have it, a name that ends in `_total` is a counter.
    fn add(&mut self, name: &'static str, help: &str, labels: Labels<'_>, value: f64) {
        let mut metric = Metric::from_label(labels.iter().map(label).collect());
        let family = self.0.entry(name).or_default();
        family.set_name(format!("phaseloop_{name}"));
        family.set_help(help.into());
        if name.ends_with("_total") {
            let mut counter = Counter::default();
            counter.set_value(value);
            metric.set_counter(counter);
            family.set_field_type(MetricType::COUNTER);
        } else {
            let mut gauge = Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
            family.set_field_type(MetricType::GAUGE);
        }
        family.mut_metric().push(metric);
    }

    fn add_health(&mut self, health: &Health) {
        for (name, help, value) in [
            ("utilisation_ratio", "Recent share of time at work.", health.utilisation),
            ("busy_seconds_total", "Time at work.", health.busy.as_secs_f64()),
            ("waiting_seconds_total", "Time waiting in polls.", health.waiting.as_secs_f64()),
            ("turns_total", "Turns begun.", health.turns as f64),
            ("events_total", "Events returned by polls.", health.events as f64),
            ("scopes", "Scopes besides the root.", health.scopes as f64),
            ("budget_overruns_total", "Connections over budget.", health.budget_overruns as f64),
            ("turned_away_total", "Connections reset by a ban.", health.turned_away as f64),
        ] {
            self.add(name, help, &[], value);
        }
        let lag = health.lag;
        for (rank, lag) in [("50", lag.p50), ("90", lag.p90), ("99", lag.p99), ("100", lag.max)] {
            self.add("lag_seconds", "Recent loop lag.", &[("percentile", rank)], lag.as_secs_f64());
        }
        for usage in &health.phases {
            let labels = [("phase", &*usage.phase.to_string())];
            self.add("phase_seconds_total", "Time at work.", &labels, usage.time.as_secs_f64());
            self.add("callbacks_total", "Callbacks run.", &labels, usage.callbacks as f64);
        }
        for (kind, &count) in &health.handles {
            self.add("handles", "Handles and operations.", &[("kind", kind)], count as f64);
        }
    }

    fn add_guard(&mut self, guard: &Snapshot, copy: usize) {
        let (kind, number) = (guard.kind.to_string(), copy.to_string());
        let mut own = vec![("kind", &*kind), ("name", &*guard.name)];
        own.extend((copy > 0).then_some(("copy", &*number)));
        let mut add = |name, help, more: Labels<'_>, value| {
            self.add(name, help, &[&own[..], more].concat(), value);
        };
        let Snapshot { total, latency, .. } = guard;
        for (outcome, calls) in [
            ("success", total.successes),
            ("failure", total.failures),
            ("timeout", total.timeouts),
            ("ignored", total.ignored),
            ("rejected", total.rejections),
            ("circuit_open", total.circuit_breaks),
            ("cancelled", total.cancelled),
        ] {
            add("guard_calls_total", "Calls ended.", &[("outcome", outcome)], calls as f64);
        }
        for (rank, time) in
            [("50", latency.p50), ("90", latency.p90), ("99", latency.p99), ("100", latency.max)]
        {
            add(
                "guard_latency_seconds",
                "Recent response times.",
                &[("percentile", rank)],
                time.as_secs_f64(),
            );
        }
        // A series that vanished would keep its last value in queries for minutes.
        for state in STATES.into_iter().filter(|_| guard.state.is_some()) {
            let (labels, is_current) =
                ([("state", &*state.to_string())], guard.state == Some(state));
            add("guard_state", "1 for the breaker's state.", &labels, is_current.into());
        }
        let response_time = total.response_time.as_secs_f64();
        for (name, help, value) in [
            ("guard_retries_total", "Attempts after a back-off.", Some(total.retries as f64)),
            ("guard_hedges_total", "Attempts beside another.", Some(total.hedges as f64)),
            ("guard_fallbacks_total", "Errors given to a fallback.", Some(total.fallbacks as f64)),
            ("guard_response_seconds_total", "Time taken by calls.", Some(response_time)),
            ("guard_in_flight", "Calls at work.", Some(guard.in_flight as f64)),
            ("guard_queued", "Calls waiting.", Some(guard.queued as f64)),
            ("guard_limit", "The bulkhead's limit.", guard.concurrency_limit.map(|n| n as f64)),
            ("guard_permits", "Permits left.", guard.available_permits.map(|n| n as f64)),
            ("guard_lag_seconds", "The shedder's lag.", guard.lag.map(|lag| lag.as_secs_f64())),
        ] {
            value.into_iter().for_each(|value| add(name, help, &[], value));
        }
    }
}
