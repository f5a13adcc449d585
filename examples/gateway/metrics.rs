//! One page of metrics for all the loops, whichever of them is asked.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use phaseloop::Loop;
use phaseloop::inspect::Metrics;

#[derive(Clone)]
pub(crate) struct Board {
    latest: Arc<Mutex<Vec<Metrics>>>,
    number: usize,
}

impl Board {
    pub(crate) fn new(loops: usize) -> Self {
        Self { latest: Arc::new(vec![Metrics::default(); loops].into()), number: 0 }
    }

    /// Has loop `number` leave its figures for the others once a second.
    pub(crate) fn join(&self, lp: &mut Loop, number: usize) -> Self {
        let own = Self { number, ..self.clone() };
        if self.is_shared() {
            let publisher = own.clone();
            lp.set_interval(Duration::from_secs(1), move |lp, _| publisher.publish(lp));
        }
        own
    }

    fn is_shared(&self) -> bool {
        self.latest.lock().unwrap().len() > 1
    }

    fn publish(&self, lp: &Loop) {
        let own = Metrics::read(lp).of_loop(self.number);
        self.latest.lock().unwrap()[self.number] = own;
    }

    /// With several loops, each sample has a `loop` label.
    pub(crate) fn page(&self, lp: &Loop) -> String {
        if !self.is_shared() {
            return Metrics::read(lp).to_string();
        }
        self.publish(lp);
        self.latest.lock().unwrap().iter().cloned().collect::<Metrics>().to_string()
    }
}
