//! Moments that a future can await without keeping anything else alive.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::slot::{Filler, Slot};
use crate::failure::Site;
use crate::handles::{Custom, HandleKind};
use crate::runtime::{DropToken, Loop};
use crate::time::Instant;

type Bell = Filler<()>;

static TIME_LIMIT: HandleKind<Bell> = HandleKind::new("time limit").on_alarm(ring);
static DRAIN: HandleKind<Bell> = HandleKind::new("wait for a drain").on_shutdown(ring);

fn ring(lp: &mut Loop, bell: Custom<Bell>) {
    bell.take(lp).into_iter().for_each(|filler| filler.fill(()));
}

pub(crate) struct Alarm {
    rung: Slot<()>,
    _token: DropToken,
}

impl Alarm {
    /// Unlike a sleep, it rings only after a poll for input.
    pub(crate) fn at(lp: &mut Loop, site: Site, time: Instant) -> Self {
        Self::new(lp, site, &TIME_LIMIT, Some(time))
    }

    pub(super) fn at_drain(lp: &mut Loop, site: Site) -> Self {
        Self::new(lp, site, &DRAIN, None)
    }

    fn new(
        lp: &mut Loop,
        site: Site,
        kind: &'static HandleKind<Bell>,
        time: Option<Instant>,
    ) -> Self {
        let (rung, filler) = Slot::new();
        let bell = kind.open_at(lp, site, filler);
        bell.set_alarm(lp, time);
        Self { rung, _token: bell.drop_token(lp) }
    }
}

impl Future for Alarm {
    type Output = ();

    /// Its entry closes early only with the scope of whoever awaits it.
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        self.rung.poll(context).map(drop)
    }
}
