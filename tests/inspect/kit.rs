//! Reading the instruments in a form that is easy to compare.

use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use phaseloop::Loop;
use phaseloop::inspect::{Accounts, Stall, StallStage, Timeline, Usage, Watchdog};

use crate::support::PATIENCE;

/// Blocks its caller until the watchdog's thread has reported a running stall.
pub(crate) struct Gate(Receiver<()>);

impl Gate {
    pub(crate) fn wait(&self) {
        self.0.recv_timeout(PATIENCE).expect("the watchdog did not report");
    }
}

pub(crate) fn watch(lp: &mut Loop, threshold: Duration) -> (Receiver<Stall>, Gate) {
    let ((tell, told), (open, opened)) = (mpsc::channel(), mpsc::channel());
    let hook = move |stall: &Stall| {
        _ = tell.send(stall.clone());
        if stall.stage == StallStage::Running {
            _ = open.send(());
        }
    };
    Watchdog::new(threshold).on_stall(hook).start(lp).unwrap();
    (told, Gate(opened))
}

pub(crate) fn stages(stalls: &Receiver<Stall>) -> Vec<(u32, StallStage)> {
    stalls.try_iter().map(|stall| (stall.location.line(), stall.stage)).collect()
}

#[track_caller]
pub(crate) fn usage_at(lp: &Loop, line: u32) -> Usage {
    let sites = Accounts::read(lp).unwrap().sites;
    sites.iter().find(|site| site.location.line() == line).expect("no call at that line").usage
}

/// The lines of a timeline, without their times and sites.
pub(crate) fn outline(timeline: &Timeline) -> Vec<String> {
    let shorten = |line: &str| {
        let (_, length_on) = line.split_once(' ').unwrap();
        let (_, what) = length_on.trim_start().split_once(' ').unwrap();
        let Some((head, site_on)) = what.split_once(" at ") else { return what.to_owned() };
        format!("{head}{}", site_on.find(',').map_or("", |comma| &site_on[comma..]))
    };
    timeline.to_string().lines().map(shorten).collect()
}
