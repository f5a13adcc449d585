//! Running a child to its end, and collecting what it prints.

use std::panic::Location;
use std::process::{Command, ExitStatus, Output, Stdio};

use super::Child;
use crate::error::{Error, ErrorKind};
use crate::handles::State;
use crate::runtime::{Bond, Kind, Loop, Outcome, Request, Role};
use crate::stream::Stream;

static OUTPUT: Kind = Kind::new("child output", Role::Request);

struct Collection {
    request: Option<Request<Result<Output, Error>>>,
    name: String,
    limit: usize,
    printed: [Vec<u8>; 2],
    is_open: [bool; 2],
    status: Option<ExitStatus>,
}

/// Starts `command` with its standard output and error piped, and calls `callback` with both when
/// it has ended and closed them. A status other than success is not an error.
///
/// If the two come to more than `limit` bytes, the child is killed and the error is
/// [`ErrorKind::TooLarge`]. Standard input is as `command` says, which by default is inherited; if
/// it is piped, ask for [`Child::stdin`] at once, or it is closed. A background process that keeps
/// the pipes open delays the callback; [`Child::set_timeout`] or a scope's deadline bounds that,
/// and kills that process too if it is in a group that the child leads.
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
    let request = Request::new(lp, &OUTPUT, callback);
    // The pipes get a scope of their own, so that they outlast the end of the caller's.
    let scope = lp.add_scope(lp.current(), site, Bond::Request);
    let request_id = request.id;
    let Some(lp) = &mut lp.enter_scope(scope) else {
        return Err(Error::new(ErrorKind::Cancelled, "spawn", name));
    };
    let collection = Collection {
        request: Some(request),
        name,
        limit,
        printed: Default::default(),
        is_open: [true; 2],
        status: None,
    };
    let collection = State::new(lp, collection);
    let on_exit = Box::new(move |lp: &mut Loop, status| {
        advance(lp, collection, |collection| {
            collection.status = Some(status?);
            Ok(())
        });
        Ok(())
    });
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let child = Child::spawn_held(lp, site, command, on_exit).inspect_err(|_| {
        lp.free(request_id);
        lp.scope().end(lp);
    })?;
    for (which, pipe) in [child.stdout(lp), child.stderr(lp)].into_iter().flatten().enumerate() {
        collect(lp, collection, child, which, pipe);
    }
    lp.next_tick(move |lp| child.close_unclaimed_stdin(lp));
    Ok(child)
}

fn collect(lp: &mut Loop, collection: State<Collection>, child: Child, which: usize, pipe: Stream) {
    pipe.on_data(lp, move |lp, bytes| {
        let Collection { printed, limit, name, .. } = &mut lp[collection];
        if printed[0].len() + printed[1].len() + bytes.len() <= *limit {
            return printed[which].extend_from_slice(bytes);
        }
        let detail = format!("it printed more than {limit} bytes");
        let error = Error::new(ErrorKind::TooLarge, "run", name).detail(&detail);
        child.kill_for(lp, ErrorKind::TooLarge, &detail);
        advance(lp, collection, |_| Err(error));
    });
    let note_end = move |lp: &mut Loop| {
        let Some(Collection { is_open, .. }) = collection.get_mut(lp) else { return };
        is_open[which] = false;
        if *is_open == [false; 2] {
            child.release(lp);
        }
    };
    // The close phase comes after the timeout's check, which must know of an end that has arrived.
    pipe.on_end(lp, note_end);
    pipe.on_close(lp, move |lp, closed| {
        note_end(lp);
        advance(lp, collection, |_| closed);
    });
}

/// Answers at the first error, or with the status, which is held back until both pipes have ended.
fn advance(
    lp: &mut Loop,
    state: State<Collection>,
    step: impl FnOnce(&mut Collection) -> Result<(), Error>,
) {
    let Some(collection) = state.get_mut(lp) else { return };
    let result = match (step(collection), collection.status) {
        (Err(error), _) => Err(error),
        (Ok(()), Some(status)) => {
            let [stdout, stderr] = std::mem::take(&mut collection.printed);
            Ok(Output { status, stdout, stderr })
        }
        _ => return,
    };
    if let Some(request) = collection.request.take() {
        request.answer_later(lp, result);
    }
    if let Some(scope) = state.scope(lp) {
        scope.end(lp);
    }
}
