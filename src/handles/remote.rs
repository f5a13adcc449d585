//! Posting closures to the loop from other threads.

use super::channel::{Channel, Sender};
use crate::data::bounded::SendError;
use crate::error::{Error, ErrorKind};
use crate::runtime::{CallResult, Handler, Loop, Outcome};

/// Far more than a loop that keeps up ever has waiting, and some tens of megabytes at most.
const CAPACITY: usize = 1 << 20;

type Posted = Handler<Box<dyn FnOnce(&mut Loop) -> CallResult + Send>>;

/// Runs closures on a loop, from any thread.
///
/// The loop stays alive until every clone is dropped, unless the [`channel`](Self::channel) is
/// unreferenced or closed. For many messages of one type, a [`Channel`] is faster.
///
/// ```
/// let lp = &mut phaseloop::Loop::new()?;
/// let remote = lp.remote();
/// std::thread::spawn(move || remote.post(|lp| println!("in turn {}", lp.turn())));
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Remote {
    channel: Channel,
    sender: Sender<Posted>,
}

impl Loop {
    /// Opens a [`Remote`] whose closures run in the current scope.
    #[track_caller]
    pub fn remote(&mut self) -> Remote {
        let site_of = |posted: &Posted| Some(posted.site);
        let call = |lp: &mut Loop, posted: Posted| posted.call.into_inner()(lp);
        let (channel, sender) = Channel::open_unchecked(self, CAPACITY, site_of, call);
        Remote { channel, sender }
    }
}

impl Remote {
    /// Queues `callback` for the loop's poll phase. It never waits.
    ///
    /// # Errors
    /// If the remote is closed, its loop is gone, or 2²⁰ closures are waiting already.
    #[track_caller]
    pub fn post<R: Outcome>(
        &self,
        callback: impl FnOnce(&mut Loop) -> R + Send + 'static,
    ) -> Result<(), Error> {
        let call = Box::new(move |lp: &mut Loop| callback(lp).into_result());
        self.sender.try_send(Handler::new(call)).map_err(|error| {
            let full = matches!(error, SendError::Full(_));
            let kind = if full { ErrorKind::QueueFull } else { ErrorKind::Closed };
            Error::new(kind, "post to", "remote")
        })
    }

    /// The loop's end, to close or unreference.
    pub fn channel(&self) -> Channel {
        self.channel
    }
}
