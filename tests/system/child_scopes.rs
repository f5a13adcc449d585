//! Timeouts and the scope rules, for child processes.

use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use phaseloop::process::{self, Child};
use phaseloop::{Error, ErrorKind, Exit, Loop, Scope};

use crate::children::{held, spawn};
use crate::kit::*;
use crate::os;

#[test]
fn a_timeout_kills_the_child() {
    let (lp, (mut command, _release)) = (&mut virtual_loop(), held(""));
    let ((child, status), began) = (spawn(lp, &mut command), lp.now());
    let pid = child.pid(lp).unwrap();
    child.set_timeout(lp, secs(30));
    lp.run().unwrap();
    assert_eq!((status.kind(), lp.now() - began), (ErrorKind::TimedOut, secs(30)));
    assert!(!os::exists(pid));
}

#[test]
fn a_timeout_takes_the_group_that_the_child_leads() {
    let (lp, (input, _release)) = (&mut virtual_loop(), std::io::pipe().unwrap());
    let mut command = sh("exec 3<&0; (echo started; read line <&3) & wait");
    let (child, status) = spawn(lp, command.stdin(input).stdout(Stdio::piped()).process_group(0));
    let output = child.stdout(lp).unwrap();
    assert!(os::is_readable(output.raw_fd(lp).unwrap(), PATIENCE));
    child.set_timeout(lp, ms(0));
    assert_eq!(status.wait(lp).unwrap_err().kind(), ErrorKind::TimedOut);
    // The grandchild held the pipe too.
    assert_eq!(read_to_end(lp, output), b"started\n");
}

#[test]
fn a_timeout_on_output_holds_even_after_the_child_has_left_its_pipes_to_another() {
    let (lp, collected) = (&mut virtual_loop(), Slot::new());
    let ((input, _release), mut command) = (std::io::pipe().unwrap(), sh("exec 3<&0; cat <&3 &"));
    let child = process::output(lp, command.stdin(input), 99, collected.callback()).unwrap();
    child.set_timeout(lp, secs(30));
    os::await_exit(child.pid(lp).unwrap());
    lp.run_for(secs(29)).unwrap();
    assert!(!collected.is_set());
    lp.run_for(secs(1)).unwrap();
    assert_eq!(collected.wait(lp).unwrap_err().kind(), ErrorKind::TimedOut);
    finish(lp);
    assert_nothing_left(lp);
}

/// The error from `stop`ping a script when it has printed, and the loop has read none of that.
fn stopped_after(script: &str, stop: fn(Child, &mut Loop)) -> Error {
    let (lp, collected, folder) = (&mut real_loop(), Slot::new(), tempfile::tempdir().unwrap());
    let mut command = sh(&format!("read line; {script}; : >printed; read line"));
    let (input, mut go) = std::io::pipe().unwrap();
    command.stdin(input).current_dir(&folder);
    let child = process::output(lp, &mut command, 9999, collected.callback()).unwrap();
    // After the loop's poll, so that it has no chance to read.
    lp.set_immediate(move |lp| {
        go.write_all(b"\n").unwrap();
        run_until(&mut real_loop(), |_| folder.path().join("printed").exists());
        stop(child, lp);
        lp.set_timeout(PATIENCE, |_| drop(go)).unref(lp);
    });
    collected.wait(lp).unwrap_err()
}

#[test]
fn output_that_times_out_or_is_closed_keeps_what_was_printed() {
    let script = "echo step 1; echo waiting for the lock >&2";
    let timed_out = stopped_after(script, |child, lp| child.set_timeout(lp, ms(0)));
    assert_eq!(
        timed_out.to_string(),
        r#"run "sh": timed out (it was killed; its stderr ends with "waiting for the lock")"#
    );
    for error in [timed_out, stopped_after(script, Child::close)] {
        assert_eq!(error.child_stdout(), b"step 1\n");
        assert_eq!(error.child_stderr(), b"waiting for the lock\n");
    }
}

#[test]
fn the_stderr_in_a_message_is_short_and_plain() {
    let script = format!(r"printf '{}\033[2J\r\nline:\377!\n' >&2", "é".repeat(1000));
    let error = stopped_after(&script, Child::close);
    let message = error.to_string();
    assert!(message.contains("ends with \"éé"), "{message}");
    assert!(message.ends_with("é\\u{1b}[2J\\r\\nline:\u{fffd}!\")"), "{message}");
    assert!(message.len() < 350 && error.child_stderr().len() > 2000, "{message}");
}

#[test]
fn a_timeout_that_is_not_needed_holds_nothing_up() {
    let (lp, collected) = (&mut virtual_loop(), Slot::new());
    let child = process::output(lp, &mut sh("echo hi"), 99, collected.callback()).unwrap();
    child.set_timeout(lp, secs(30));
    finish(lp);
    assert_eq!(collected.take().unwrap().stdout, b"hi\n");
    assert_nothing_left(lp);
}

#[test]
fn children_go_on_when_their_scope_ends_or_drains() {
    let stops: [fn(Scope, &mut Loop); 2] = [Scope::end, |scope, lp| scope.drain(lp, secs(5))];
    for stop in stops {
        let (lp, collected) = (&mut virtual_loop(), Slot::new());
        let ((mut quiet, first), (mut loud, second)) = (held("exit 5"), held("echo done"));
        let scope = Scope::new(lp);
        let (_, status) = scope.enter(lp, |lp| spawn(lp, &mut quiet)).unwrap();
        scope.enter(lp, |lp| process::output(lp, &mut loud, 99, collected.callback()).unwrap());
        let exit = exit_of(lp, scope);
        stop(scope, lp);
        lp.run_for(secs(1)).unwrap();
        assert!(!exit.is_set());
        drop((first, second));
        assert_eq!(exit.wait(lp), Exit::Ended);
        assert_eq!(status.take().unwrap().code(), Some(5));
        assert_eq!(collected.take().unwrap().stdout, b"done\n");
    }
}

#[test]
fn children_are_killed_and_reaped_before_a_stopped_scope_exits() {
    type Stop = fn(Scope, &mut Loop);
    let stops: [(Stop, _); 4] = [
        (Scope::cancel, Exit::Cancelled),
        (|scope, lp| scope.set_deadline(lp, lp.now() + secs(1)), Exit::TimedOut),
        (|scope, lp| scope.drain(lp, secs(5)), Exit::Cancelled),
        (
            |scope, lp| scope.enter(lp, |lp| lp.next_tick(|_| Err("no".into()))).unwrap(),
            Exit::Failed,
        ),
    ];
    for (stop, expected) in stops {
        let (lp, (mut command, _release)) = (&mut virtual_loop(), held(""));
        let (scope, reports, exit) = (Scope::new(lp), record_reports(lp), Slot::new());
        let start = |lp: &mut Loop| {
            let spawned = Child::spawn(lp, &mut command, |_, _| panic!("it was answered"));
            let collected = process::output(lp, &mut command, 9, |_, _| panic!("it was answered"));
            [spawned, collected].map(|child| child.unwrap().pid(lp).unwrap())
        };
        let (pids, note) = (scope.enter(lp, start).unwrap(), exit.callback());
        scope.on_exit(lp, move |lp, exit| note(lp, (exit, pids.map(os::exists))));
        let began = lp.now();
        stop(scope, lp);
        lp.run().unwrap();
        assert_eq!(exit.take(), (expected, [false; 2]));
        let reports = reports.take();
        assert_eq!(
            reports.len(),
            usize::from(expected != Exit::Cancelled || lp.now() - began == secs(5)),
            "{reports:?}"
        );
        assert_nothing_left(lp);
    }
}

#[test]
fn a_cancelled_scope_starts_no_child() {
    let lp = &mut real_loop();
    let scope = Scope::new(lp);
    let attempts = scope.enter(lp, |lp| {
        scope.cancel(lp);
        [Child::spawn(lp, &mut sh(":"), |_, _| {}), process::output(lp, &mut sh(":"), 0, |_, _| {})]
    });
    assert_eq!(attempts.unwrap().map(|child| child.unwrap_err().kind()), [ErrorKind::Cancelled; 2]);
    finish(lp);
    assert_nothing_left(lp);
}

#[test]
fn a_child_and_its_pipe_can_be_moved_out_of_a_scope() {
    let (lp, (mut command, release)) = (&mut real_loop(), held("echo survived"));
    let scope = Scope::new(lp);
    let (child, status) = scope.enter(lp, |lp| spawn(lp, command.stdout(Stdio::piped()))).unwrap();
    let output = child.stdout(lp).unwrap();
    child.move_to(lp, lp.root_scope());
    output.move_to(lp, lp.root_scope());
    scope.cancel(lp);
    drop(release);
    assert_eq!(read_to_end(lp, output), b"survived\n");
    assert!(status.wait(lp).unwrap().success());
}

#[test]
fn stopping_output_takes_the_group_even_after_its_leader_has_exited() {
    let stops: [fn(&mut Loop, Child, Scope); 2] =
        [|lp, child, _| child.set_timeout(lp, ms(0)), |lp, _, scope| scope.cancel(lp)];
    for stop in stops {
        let (lp, (input, feed)) = (&mut real_loop(), std::io::pipe().unwrap());
        let (scope, mut command) = (Scope::new(lp), sh("exec 3<&0; cat <&3 >&2 &"));
        command.stdin(input).process_group(0);
        let start = |lp: &mut Loop| process::output(lp, &mut command, usize::MAX, |_, _| {});
        let child = scope.enter(lp, start).unwrap().unwrap();
        drop(command);
        let pid = child.pid(lp).unwrap();
        os::await_exit(pid);
        turns(lp, 3);
        stop(lp, child, scope);
        finish(lp);
        assert!(!os::exists(pid));
        // The grandchild was the pipe's only reader.
        assert!(os::is_broken(feed.as_raw_fd(), PATIENCE), "the grandchild lives on");
    }
}

#[test]
fn a_stalled_loop_does_not_time_out_a_child_that_has_finished() {
    // Another test's child would hold the pipes between its fork and its exec.
    in_own_process(|| {
        let (lp, collected) = (&mut real_loop(), Slot::new());
        let (quiet, status) = spawn(lp, &mut sh("exit 3"));
        let loud = process::output(lp, &mut sh("echo hi"), 99, collected.callback()).unwrap();
        for child in [quiet, loud] {
            child.set_timeout(lp, ms(0));
            os::await_exit(child.pid(lp).unwrap());
        }
        finish(lp);
        assert_eq!(status.take().unwrap().code(), Some(3));
        assert_eq!(collected.take().unwrap().stdout, b"hi\n");
    });
}
