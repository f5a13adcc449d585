//! Which files have streams, so that a call on a file can follow what was written to its stream.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;

use crate::runtime::{Id, Loop};
use crate::stream::Stream;
use crate::work::{Access, Claim};

type Streams = Rc<RefCell<BTreeSet<(PathBuf, Option<Id>)>>>;

/// A stream's place in the list, for as long as it is kept.
pub(super) struct Listed(Streams, (PathBuf, Option<Id>));

impl Listed {
    pub(super) fn new(lp: &mut Loop, claim: &Claim, stream: Stream) -> Self {
        let listed =
            Self(Rc::clone(lp.singleton::<Streams>()), (claim.path.clone(), Some(stream.id)));
        listed.0.borrow_mut().insert(listed.1.clone());
        listed
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        self.0.borrow_mut().remove(&self.1);
    }
}

/// Gives the pool all that is queued for the files that `claim` concerns.
pub(super) fn hand_over_queues(lp: &mut Loop, Claim { path, access }: &Claim) {
    let is_concerned =
        |it: &PathBuf| it == path || (*access == Access::Move && it.starts_with(path));
    let all = lp.singleton::<Streams>().borrow();
    let concerned = all.range((path.clone(), None)..).take_while(|it| is_concerned(&it.0));
    let streams: Vec<_> = concerned.filter_map(|it| it.1).collect();
    drop(all);
    streams.into_iter().for_each(|id| Stream { id }.write_ahead(lp));
}
