//! Hearing of the 1xx responses that come before the final one.

use std::sync::Arc;

use http::{Extensions, Request, Response};

use crate::extend::{Custom, DropToken, HandleKind, Role};
use crate::{Failure, Loop, Outcome};

/// It is on loan while it runs.
type Hook = Option<Box<dyn FnMut(&mut Loop, Response<()>) -> Result<(), Failure>>>;

static HOOK: HandleKind<Hook> = HandleKind::new("http interim hook").role(Role::Service);

/// The hook closes with the last copy of its request.
#[derive(Clone)]
struct Extension(
    Custom<Hook>,
    #[expect(dead_code, reason = "it acts when dropped")] Arc<DropToken>,
);

/// Has a [`Client`](crate::http::Client) that sends `request` call `callback` with each interim
/// response to it, such as 103 Early Hints, as it arrives. The callback runs in the current scope.
///
/// ```
/// use phaseloop::http::{self, Request};
///
/// let lp = &mut phaseloop::Loop::new()?;
/// let mut request = Request::get("http://localhost/").body(())?;
/// http::on_interim(lp, &mut request, |_, hints| println!("{:?}", hints.headers().get("link")));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[track_caller]
pub fn on_interim<B, R: Outcome>(
    lp: &mut Loop,
    request: &mut Request<B>,
    mut callback: impl FnMut(&mut Loop, Response<()>) -> R + 'static,
) {
    let hook = HOOK.open(lp, Some(Box::new(move |lp, it| callback(lp, it).into_result())));
    request.extensions_mut().insert(Extension(hook, Arc::new(hook.drop_token(lp))));
}

pub(super) fn announce(lp: &mut Loop, request: &Extensions, response: Response<()>) {
    let Some(&Extension(hook, _)) = request.get() else { return };
    let Some(mut call) = hook.get_mut(lp).and_then(Option::take) else { return };
    hook.call(lp, |lp| {
        call(lp, response)?;
        hook.get_mut(lp).map(|slot| slot.insert(call));
        Ok(())
    });
}
