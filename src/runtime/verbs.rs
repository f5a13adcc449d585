//! The verbs that all handles share, as inherent methods so that no trait needs importing.

use super::{Id, Immediate, Loop, Manner, Outcome, Scope, Sealed};

/// Any handle, as [`Done::keep`](crate::resilience::Done::keep) takes them. A callback may return
/// one. [`handle_verbs!`](crate::handle_verbs) implements it for a type of your own.
///
/// The other verbs, such as `close` and `unref`, are methods of each type.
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
pub trait Handle: Copy + 'static {
    /// Makes `scope` its owner. If that scope has exited, the owner stays.
    fn move_to(self, lp: &mut Loop, scope: Scope);
}

#[diagnostic::do_not_recommend]
impl<H: Handle> Outcome for H {}
impl<H: Handle> Sealed for H {}

impl Handle for Immediate {
    fn move_to(self, lp: &mut Loop, scope: Scope) {
        self.move_to(lp, scope);
    }
}

/// What [`handle_verbs!`](crate::handle_verbs) passes this crate's own handles on to.
impl Id {
    #[inline]
    pub(crate) fn close(self, lp: &mut Loop) {
        lp.close_handle(self, Manner::Graceful);
    }

    #[track_caller]
    pub(crate) fn close_then<R: Outcome>(
        self,
        lp: &mut Loop,
        callback: impl FnOnce(&mut Loop) -> R + 'static,
    ) {
        lp.add_close_callback(self, callback);
        self.close(lp);
    }

    pub(crate) fn unref(self, lp: &mut Loop) {
        lp.set_referenced(self, false);
    }

    pub(crate) fn reref(self, lp: &mut Loop) {
        lp.set_referenced(self, true);
    }

    pub(crate) fn is_active(self, lp: &Loop) -> bool {
        lp.is_active(self)
    }

    pub(crate) fn is_closed(self, lp: &Loop) -> bool {
        !lp.is_open(self)
    }

    pub(crate) fn scope(self, lp: &Loop) -> Option<Scope> {
        lp.owner_of(self)
    }

    pub(crate) fn move_to(self, lp: &mut Loop, scope: Scope) {
        lp.move_handle(self, scope);
    }
}

/// Makes a `Copy` struct a [`Handle`], with the verbs that all handles have: `close`, `close_then`,
/// `unref`, `reref`, `is_active`, `is_closed`, `scope` and `move_to`. Each is passed on to the
/// handle in the field that you name, or in the field `id`.
///
/// ```
/// use phaseloop::{Loop, Stream, handle_verbs};
///
/// #[derive(Clone, Copy)]
/// struct Session(Stream);
///
/// handle_verbs!(Session, 0);
///
/// let lp = &mut Loop::new()?;
/// let session = Session(Stream::pair(lp)?.0);
/// session.close(lp);
/// assert!(session.is_closed(lp));
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[macro_export]
macro_rules! handle_verbs {
    ($name:ident $(<$parameter:ident>)?) => {
        $crate::handle_verbs!($name $(<$parameter>)?, id);
    };
    ($name:ident $(<$parameter:ident>)?, $field:tt) => {
        impl $(<$parameter: 'static>)? $crate::Handle for $name $(<$parameter>)? {
            fn move_to(self, lp: &mut $crate::Loop, scope: $crate::Scope) {
                self.$field.move_to(lp, scope);
            }
        }

        impl $(<$parameter>)? $name $(<$parameter>)? {
            /// Closes it. Closing it again does nothing.
            pub fn close(self, lp: &mut $crate::Loop) {
                self.$field.close(lp);
            }

            /// Closes it, and calls `callback` in the close phase once it is closed, even if it
            /// was closed already.
            #[track_caller]
            pub fn close_then<R: $crate::Outcome>(
                self,
                lp: &mut $crate::Loop,
                callback: impl FnOnce(&mut $crate::Loop) -> R + 'static,
            ) {
                self.$field.close_then(lp, callback);
            }

            /// Lets the loop finish even while this is active. A timeout is then also dropped when
            /// its scope finishes.
            pub fn unref(self, lp: &mut $crate::Loop) {
                self.$field.unref(lp);
            }

            /// Undoes [`unref`](Self::unref).
            pub fn reref(self, lp: &mut $crate::Loop) {
                self.$field.reref(lp);
            }

            /// Whether it is waiting for something: started, and neither stopped nor closed.
            pub fn is_active(self, lp: &$crate::Loop) -> bool {
                self.$field.is_active(lp)
            }

            /// Whether it has been closed, or has begun to close.
            pub fn is_closed(self, lp: &$crate::Loop) -> bool {
                self.$field.is_closed(lp)
            }

            /// The scope that owns it.
            pub fn scope(self, lp: &$crate::Loop) -> Option<$crate::Scope> {
                self.$field.scope(lp)
            }

            /// Makes `scope` its owner. If that scope has exited, the owner stays.
            pub fn move_to(self, lp: &mut $crate::Loop, scope: $crate::Scope) {
                self.$field.move_to(lp, scope);
            }
        }
    };
}

pub(crate) use handle_verbs;
