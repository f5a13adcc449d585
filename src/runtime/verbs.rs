//! The verbs that all handles share, as inherent methods so that no trait needs importing.

use super::{Immediate, Loop, Scope};

/// Any of this crate's handles, as [`Done::keep`](crate::resilience::Done::keep) takes them.
///
/// It is only a bound. The verbs, such as `close` and `unref`, are methods of each type.
///
/// ```
/// use phaseloop::{Loop, State, resilience::Policy};
///
/// let lp = &mut Loop::new()?;
/// let call = Policy::builder("load").build(lp)?.attempt(|lp, done| {
///     let rows = State::new(lp, vec![1, 2, 3]);
///     done.keep(lp, rows); // It would take a stream or a timer just as well.
///     done.finish(lp, Ok::<_, phaseloop::Failure>(rows));
/// });
/// call.start(lp, |lp, rows| assert_eq!(lp[rows.unwrap()], [1, 2, 3]));
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[expect(private_bounds, reason = "it is sealed")]
pub trait Handle: Copy + 'static + Movable {}

pub(crate) trait Movable {
    fn hand_to(self, lp: &mut Loop, scope: Scope);
}

impl Handle for Immediate {}

impl Movable for Immediate {
    fn hand_to(self, lp: &mut Loop, scope: Scope) {
        self.move_to(lp, scope);
    }
}

/// Gives the verbs to a `Copy` struct with an `id` field.
macro_rules! handle_verbs {
    ($name:ident $(<$parameter:ident>)?) => {
        impl $(<$parameter>)? $crate::runtime::Outcome for $name $(<$parameter>)? {}
        impl $(<$parameter>)? $crate::runtime::Sealed for $name $(<$parameter>)? {}
        impl $(<$parameter: 'static>)? $crate::runtime::Handle for $name $(<$parameter>)? {}

        impl $(<$parameter>)? $crate::runtime::Movable for $name $(<$parameter>)? {
            fn hand_to(self, lp: &mut $crate::runtime::Loop, scope: $crate::runtime::Scope) {
                self.move_to(lp, scope);
            }
        }

        impl $(<$parameter>)? $name $(<$parameter>)? {
            /// Closes it. Closing it again does nothing.
            pub fn close(self, lp: &mut $crate::runtime::Loop) {
                lp.close_handle(self.id, $crate::runtime::Manner::Graceful);
            }

            /// Closes it, and calls `callback` in the close phase once it is closed, even if it
            /// was closed already.
            #[track_caller]
            pub fn close_then<R: $crate::runtime::Outcome>(
                self,
                lp: &mut $crate::runtime::Loop,
                callback: impl FnOnce(&mut $crate::runtime::Loop) -> R + 'static,
            ) {
                lp.add_close_callback(self.id, callback);
                self.close(lp);
            }

            /// Lets the loop finish even while this is active. A timeout is then also dropped when
            /// its scope finishes.
            pub fn unref(self, lp: &mut $crate::runtime::Loop) {
                lp.set_referenced(self.id, false);
            }

            /// Undoes [`unref`](Self::unref).
            pub fn reref(self, lp: &mut $crate::runtime::Loop) {
                lp.set_referenced(self.id, true);
            }

            /// Whether it is waiting for something: started, and neither stopped nor closed.
            pub fn is_active(self, lp: &$crate::runtime::Loop) -> bool {
                lp.is_active(self.id)
            }

            /// Whether it has been closed, or has begun to close.
            pub fn is_closed(self, lp: &$crate::runtime::Loop) -> bool {
                !lp.is_open(self.id)
            }

            /// The scope that owns it.
            pub fn scope(self, lp: &$crate::runtime::Loop) -> Option<$crate::runtime::Scope> {
                lp.owner_of(self.id)
            }

            /// Makes `scope` its owner. If that scope has exited, the owner stays.
            pub fn move_to(self, lp: &mut $crate::runtime::Loop, scope: $crate::runtime::Scope) {
                lp.move_handle(self.id, scope);
            }
        }
    };
}

pub(crate) use handle_verbs;
