//! Starting, reading and stopping the instruments that need no builder.

use std::fmt::Display;
use std::panic::Location;

use super::budget::Enforcer;
use super::explanation::Explanation;
use super::inspector::Inspector;
use super::instruments::{Ledger, Timeline, Vitals};
use super::records::{Accounts, Health};
use super::refusal::refuse;
use super::steps::{Narrator, Recorder};
use crate::chain::Chain;
use crate::error::{Error, ErrorKind};
use crate::runtime::Loop;

/// A chain is dropped by recursion, through up to twice as many links.
const GREATEST_DEPTH: usize = 256;

impl Accounts {
    /// Starts to keep accounts, from zero.
    pub fn start(lp: &mut Loop) {
        Inspector::change(lp, |inspector, _| inspector.ledger = Some(Ledger::default()));
    }

    /// The accounts so far, if they are being kept.
    pub fn read(lp: &Loop) -> Option<Self> {
        let ledger = Inspector::of(lp)?.ledger.as_ref()?;
        let connected = lp.accepted_connections().map(|(id, scope)| (scope, lp.peer_of(id)));
        Some(ledger.accounts(connected))
    }

    /// Stops keeping accounts, and forgets them.
    pub fn stop(lp: &mut Loop) {
        Inspector::change(lp, |inspector, _| inspector.ledger = None);
    }
}

impl Chain {
    /// Keeps chains of up to `depth` steps from now on. Memory stays flat on an endless chain.
    ///
    /// # Errors
    /// If `depth` is not from 1 to 256.
    pub fn start(lp: &mut Loop, depth: usize) -> Result<(), Error> {
        if !(1..=GREATEST_DEPTH).contains(&depth) {
            return Err(refuse("chains", format_args!("depth must be from 1 to {GREATEST_DEPTH}")));
        }
        Inspector::change(lp, |inspector, _| inspector.chain_depth = Some(depth));
        Ok(())
    }

    /// What led to the running callback. It is `None` outside callbacks, or with chains off.
    pub fn read(lp: &Loop) -> Option<Self> {
        lp.chain()
    }

    /// Stops keeping chains.
    pub fn stop(lp: &mut Loop) {
        Inspector::change(lp, |inspector, _| inspector.chain_depth = None);
    }
}

impl Health {
    /// Starts to measure, from zero.
    pub fn start(lp: &mut Loop) {
        let vitals = Vitals::new(lp.read_clock(), lp.turn(), lp.is_running());
        Inspector::change(lp, |inspector, _| inspector.vitals = Some(vitals));
    }

    /// The figures now, if they are being measured. It takes a pass over the handles.
    pub fn read(lp: &Loop) -> Option<Self> {
        let mut health = Inspector::of(lp)?.vitals.clone()?.into_health(lp.read_clock(), lp.turn());
        lp.handles().for_each(|handle| *health.handles.entry(handle.kind).or_default() += 1);
        health.scopes = lp.scope_count();
        if let Some(enforcer) = Enforcer::of(lp) {
            (health.budget_overruns, health.turned_away) =
                (enforcer.overruns(), enforcer.turned_away());
        }
        Some(health)
    }

    /// Stops measuring, and forgets the figures.
    pub fn stop(lp: &mut Loop) {
        Inspector::change(lp, |inspector, _| inspector.vitals = None);
    }
}

impl Timeline {
    /// Starts to record, in place of any earlier recording. It keeps the latest `capacity` events,
    /// and counts those that it [drops](Self::dropped).
    ///
    /// # Errors
    /// If `capacity` is zero.
    pub fn start(lp: &mut Loop, capacity: usize) -> Result<(), Error> {
        if capacity == 0 {
            return Err(refuse("timeline", "the capacity must be at least 1"));
        }
        Inspector::change(lp, |inspector, lp| {
            inspector.timeline = Some(Self::new(lp.read_clock(), capacity));
        });
        Ok(())
    }

    /// Like [`start`](Self::start), and also keeps the first `capacity` steps for
    /// [`explain`](Self::explain). A step is a callback that starts, something that it schedules or
    /// prints, or a wait. Each has the call stack and the first 100 entries of every queue.
    ///
    /// Each step takes a pass over the handles and queues, so this is for studying a program, and
    /// not for a server under load.
    ///
    /// # Errors
    /// If `capacity` is zero.
    #[track_caller]
    pub fn start_with_steps(lp: &mut Loop, capacity: usize) -> Result<(), Error> {
        Self::start_narrated(lp, capacity, Narrator::Rust)
    }

    #[track_caller]
    pub(super) fn start_narrated(
        lp: &mut Loop,
        capacity: usize,
        by: Narrator,
    ) -> Result<(), Error> {
        Self::start(lp, capacity)?;
        let recorder = Box::new(Recorder::start(lp, by, capacity, Location::caller()));
        Inspector::change(lp, |it, _| it.timeline.as_mut().map(|it| it.recorder = Some(recorder)));
        Ok(())
    }

    /// Adds a line to the output that the [`Explanation`] shows, as a step at the caller's line.
    /// It prints nothing, and does nothing unless steps are being recorded.
    #[track_caller]
    pub fn add_output(lp: &mut Loop, line: impl Display) {
        let site = Location::caller();
        Inspector::tell_recorder(lp, |recorder, lp| recorder.prints(lp, line.to_string(), site));
    }

    /// Puts the steps into words. It reads the source files that they point to.
    ///
    /// # Errors
    /// If the timeline was not [started with steps](Self::start_with_steps).
    pub fn explain(&self) -> Result<Explanation, Error> {
        let recorder = self.recorder.as_ref().ok_or_else(|| {
            Error::new(ErrorKind::InvalidInput, "explain", "timeline")
                .detail("it has no steps; begin it with `Timeline::start_with_steps`")
        })?;
        Ok(Explanation::new(recorder.recording()))
    }

    /// A copy of the recording so far, which goes on.
    pub fn read(lp: &Loop) -> Option<Self> {
        Inspector::of(lp)?.timeline.clone()
    }

    /// Ends the recording, and hands it over. It can be sent to another thread to be written.
    pub fn stop(lp: &mut Loop) -> Option<Self> {
        Inspector::change(lp, |inspector, _| inspector.timeline.take())
    }
}
