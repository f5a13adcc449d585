//! What the named handles have in common.

use crate::error::{Error, ErrorKind};
use crate::resilience::guards::{Flaw, require};
use crate::resilience::{Call, Done, GuardKind};
use crate::runtime::{Loop, Outcome};

/// A [`Policy`](crate::resilience::Policy), or a guard that is used alone. It is sealed.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::resilience::{Bulkhead, Done, Guard};
///
/// fn ping(lp: &mut Loop, guard: impl Guard) {
///     let call = guard.attempt(|lp, done: Done<&str, ()>| done.finish(lp, Ok("pong")));
///     call.start(lp, |_, reply| assert_eq!(reply.unwrap(), "pong"));
/// }
///
/// let lp = &mut Loop::new()?;
/// let bulkhead = Bulkhead::new(lp, "pings", 4)?;
/// ping(lp, bulkhead);
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[expect(private_bounds, reason = "it is sealed")]
pub trait Guard: Copy + 'static + Sealed {
    /// The same as the method of that name on each type.
    #[track_caller]
    fn attempt<T: 'static, E: 'static, R: Outcome>(
        self,
        operation: impl FnMut(&mut Loop, Done<T, E>) -> R + 'static,
    ) -> Call<T, E>;
}

pub(super) trait Sealed {}

/// Turns the outcome of checking a config into the error that `build` or `new` returns.
pub(super) fn vet(kind: GuardKind, name: &str, checked: Result<(), Flaw>) -> Result<(), Error> {
    require(!name.is_empty(), "name must not be empty").and(checked).map_err(|flaw| {
        Error::new(ErrorKind::InvalidInput, "build", format_args!("{kind} {name:?}")).detail(flaw)
    })
}

/// Gives a handle the common verbs, `attempt` and `snapshot`. `$plan` makes a call's plan from
/// the handle's guard.
macro_rules! guard_verbs {
    ($name:ident, $guard:ty, $plan:expr) => {
        $crate::runtime::handle_verbs!($name);

        impl $crate::resilience::handles::verbs::Sealed for $name {}

        impl $crate::resilience::Guard for $name {
            fn attempt<T: 'static, E: 'static, R: $crate::Outcome>(
                self,
                operation: impl FnMut(&mut $crate::Loop, $crate::resilience::Done<T, E>) -> R
                + 'static,
            ) -> $crate::resilience::Call<T, E> {
                self.attempt(operation)
            }
        }

        impl $name {
            /// Prepares a call, which does nothing until it is
            /// [started](crate::resilience::Call::start). The closure runs once for each attempt,
            /// in that attempt's own scope, and passes its result to the
            /// [`Done`](crate::resilience::Done) that it is given.
            #[track_caller]
            pub fn attempt<T: 'static, E: 'static, R: $crate::Outcome>(
                self,
                operation: impl FnMut(&mut $crate::Loop, $crate::resilience::Done<T, E>) -> R
                + 'static,
            ) -> $crate::resilience::Call<T, E> {
                let plan = |lp: &$crate::Loop, id| <$guard>::find(lp, id).map($plan);
                $crate::resilience::Call::new(self.id, plan, operation)
            }

            /// Returns the current metrics, or `None` if this handle is closed.
            pub fn snapshot(self, lp: &$crate::Loop) -> Option<$crate::resilience::Snapshot> {
                <$guard>::find(lp, self.id).map(|guard| guard.snapshot(lp))
            }
        }
    };
}

pub(super) use guard_verbs;
