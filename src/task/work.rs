//! Pool jobs and child processes.

use std::panic::Location;
use std::process::{Command, ExitStatus, Output};

use super::Task;
use super::handle::crediting;
use super::slot::Slot;
use crate::error::{Error, ErrorKind};
use crate::process::{self, Child};
use crate::work::{Cancellation, Pool};

impl Task {
    /// Awaits [`Loop::offload`](crate::Loop::offload).
    #[track_caller]
    pub fn offload<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Cancellation) -> T + Send + 'static,
    ) -> impl Future<Output = Result<T, Error>> {
        self.wait_or_undo(|lp, resume| lp.offload(work, resume), |lp, job| job.abort(lp))
    }

    /// Awaits [`Pool::run`].
    #[track_caller]
    pub fn offload_to<T: Send + 'static>(
        &self,
        pool: Pool,
        work: impl FnOnce(&Cancellation) -> T + Send + 'static,
    ) -> impl Future<Output = Result<T, Error>> {
        self.wait_or_undo(move |lp, resume| pool.run(lp, work, resume), |lp, job| job.abort(lp))
    }

    /// Awaits [`process::output`]. If this is dropped unfinished, the child is killed.
    ///
    /// ```
    /// use std::process::Command;
    ///
    /// let lp = &mut phaseloop::Loop::builder().propagate_panics(true).build()?;
    /// lp.spawn(async |task| {
    ///     let output = task.output(Command::new("echo").arg("hello"), 1024).await?;
    ///     assert_eq!(output.stdout, b"hello\n");
    ///     Ok(())
    /// });
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    #[track_caller]
    pub fn output(
        &self,
        command: &mut Command,
        limit: usize,
    ) -> impl Future<Output = Result<Output, Error>> {
        let site = Location::caller();
        async move {
            let (slot, filler) = Slot::new();
            let start = |lp: &mut _| process::output(lp, command, limit, |_, it| filler.fill(it));
            let child = self.reach_from(site, start).await?;
            let _unless_done = scopeguard::guard(child, |child| {
                self.try_lp(|lp| child.kill_for(lp, ErrorKind::Cancelled, "nobody waits for it"));
            });
            self.receive(site, &slot).await
        }
    }

    /// Starts a child as [`Child::spawn`] does, and gives it with a future for its status. The
    /// child goes on if that future is dropped.
    ///
    /// ```
    /// use std::process::{Command, Stdio};
    ///
    /// let lp = &mut phaseloop::Loop::builder().propagate_panics(true).build()?;
    /// lp.spawn(async |task| {
    ///     let mut echo = Command::new("echo");
    ///     let (child, status) = task.spawn_child(echo.arg("hello").stdout(Stdio::piped()))?;
    ///     let stdout = task.with(|lp| child.stdout(lp)).await.unwrap();
    ///     assert_eq!(task.read_line(stdout, 80).await?.unwrap(), "hello");
    ///     assert!(status.await?.success());
    ///     Ok(())
    /// });
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`Child::spawn`].
    #[track_caller]
    pub fn spawn_child(
        &self,
        command: &mut Command,
    ) -> Result<(Child, impl Future<Output = Result<ExitStatus, Error>> + use<'_>), Error> {
        let ((slot, filler), site) = (Slot::new(), Location::caller());
        let child =
            self.lp(crediting(site, |lp| Child::spawn(lp, command, |_, it| filler.fill(it))))?;
        Ok((child, async move { self.receive(site, &slot).await }))
    }
}
