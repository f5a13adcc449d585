//! Running a child to its end, and collecting what it prints.

use std::mem;
use std::panic::Location;
use std::process::{Command, ExitStatus, Output, Stdio};

use super::Child;
use crate::error::{Error, ErrorKind};
use crate::handles::State;
use crate::runtime::{Bond, Kind, Loop, Operation, Outcome, Role};
use crate::stream::Stream;
use crate::sys;

/// Enough for the last few lines, which tend to say what went wrong.
const QUOTED_STDERR_BYTES: usize = 256;

static OUTPUT: Kind = Kind::new("child output", Role::Operation);

struct Collection {
    operation: Option<Operation<Result<Output, Error>>>,
    name: String,
    limit: usize,
    printed: [Vec<u8>; 2],
    /// Those that have not ended.
    pipes: [Option<Stream>; 2],
}

/// Runs `command`, and collects its standard output and standard error. `callback` is called when
/// the child has exited and both pipes have closed. An unsuccessful exit status is not an error.
///
/// If the child prints more than `limit` bytes in total, it is killed and the error is
/// [`ErrorKind::TooLarge`].
///
/// Standard input is inherited unless `command` says otherwise. If it is piped, call
/// [`Child::stdin`] right away, or the pipe is closed.
///
/// A background process that keeps the pipes open delays the callback. To bound the delay, use
/// [`Child::set_timeout`] or a scope's deadline. Either also kills the background process, if that
/// is in a process group that the child leads.
///
/// After an error, [`Error::child_stdout`] and [`Error::child_stderr`] return what the child had
/// printed, up to `limit` bytes each. The error's message quotes the end of the standard error.
///
/// # Errors
/// As for [`Child::spawn`].
#[track_caller]
pub fn output<R: Outcome>(
    lp: &mut Loop,
    command: &mut Command,
    limit: usize,
    callback: impl FnOnce(&mut Loop, Result<Output, Error>) -> R + 'static,
) -> Result<Child, Error> {
    let site = Location::caller();
    let name = format!("{:?}", command.get_program());
    let operation = Operation::new(lp, &OUTPUT, callback);
    // The pipes get a scope of their own, so that they outlast the end of the caller's.
    let scope = lp.add_scope(lp.current(), site, Bond::Operation);
    let operation_id = operation.id;
    let Some(lp) = &mut lp.enter_scope(scope) else {
        return Err(Error::new(ErrorKind::Cancelled, "spawn", name));
    };
    let collection = Collection {
        operation: Some(operation),
        name,
        limit,
        printed: Default::default(),
        pipes: [None; 2],
    };
    let collection = State::new(lp, collection);
    let on_exit = Box::new(move |lp: &mut Loop, status| {
        answer(lp, collection, status);
        Ok(())
    });
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let child = Child::spawn_held(lp, site, command, on_exit).inspect_err(|_| {
        lp.free(operation_id);
        lp.scope().end(lp);
    })?;
    for (which, pipe) in [child.stdout(lp), child.stderr(lp)].into_iter().flatten().enumerate() {
        collect(lp, collection, child, which, pipe);
    }
    lp.next_tick(move |lp| child.close_unclaimed_stdin(lp));
    Ok(child)
}

fn collect(lp: &mut Loop, collection: State<Collection>, child: Child, which: usize, pipe: Stream) {
    lp[collection].pipes[which] = Some(pipe);
    pipe.on_data(lp, move |lp, bytes| {
        let Collection { printed, limit, name, .. } = &mut lp[collection];
        printed[which].extend_from_slice(bytes);
        if printed[0].len() + printed[1].len() > *limit {
            let detail = format!("it printed more than {limit} bytes");
            let error = Error::new(ErrorKind::TooLarge, "run", name).detail(&detail);
            child.kill_for(lp, ErrorKind::TooLarge, &detail);
            answer(lp, collection, Err(error));
        }
    });
    let note_end = move |lp: &mut Loop| {
        let Some(Collection { pipes, .. }) = collection.get_mut(lp) else { return };
        pipes[which] = None;
        if *pipes == [None; 2] {
            child.release(lp);
        }
    };
    // The close phase comes after the timeout's check, which must know of an end that has arrived.
    pipe.on_end(lp, note_end);
    pipe.on_close(lp, move |lp, closed| {
        note_end(lp);
        if let Err(error) = closed {
            answer(lp, collection, Err(error));
        }
    });
}

/// The first outcome counts: an error, or the status, which is held back until both pipes have ended.
fn answer(lp: &mut Loop, state: State<Collection>, outcome: Result<ExitStatus, Error>) {
    let Some(Collection { operation, printed, pipes, limit, .. }) = state.get_mut(lp) else {
        return;
    };
    let Some(operation) = operation.take() else { return };
    let (mut printed, pipes, limit) = (mem::take(printed), *pipes, *limit);
    for (pipe, bytes) in pipes.into_iter().zip(&mut printed) {
        if let Some(fd) = pipe.and_then(|pipe| pipe.raw_fd(lp)) {
            sys::read_waiting(fd, bytes);
        }
    }
    let quotation = quote_end(&printed[1]);
    printed.iter_mut().for_each(|bytes| bytes.truncate(limit));
    let result = match (outcome, printed) {
        (Ok(status), [stdout, stderr]) => Ok(Output { status, stdout, stderr }),
        (Err(error), printed) => {
            Err(quotation.into_iter().fold(error, Error::detail).with_printed(printed))
        }
    };
    operation.answer_later(lp, result);
    if let Some(scope) = state.scope(lp) {
        scope.end(lp);
    }
}

/// It is escaped, so that a child can neither forge a line of a log nor steer a terminal.
fn quote_end(stderr: &[u8]) -> Option<String> {
    let stderr = stderr.trim_ascii_end();
    let end = &stderr[stderr.len().saturating_sub(QUOTED_STDERR_BYTES)..];
    let text = String::from_utf8_lossy(end);
    // The cut may have split a character.
    let text = text.trim_start_matches(char::REPLACEMENT_CHARACTER);
    (!text.is_empty()).then(|| format!("its stderr ends with {text:?}"))
}
