use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Output, Stdio};

use phaseloop::process::{self, Child};
use phaseloop::{Error, ErrorKind, Loop, Signal, SignalWatcher};

use crate::kit::*;
use crate::os;

pub(crate) fn spawn(
    lp: &mut Loop,
    command: &mut Command,
) -> (Child, Slot<Result<ExitStatus, Error>>) {
    let status = Slot::new();
    (Child::spawn(lp, command, status.callback()).unwrap(), status)
}

/// A shell that runs `script` once the pipe is dropped.
pub(crate) fn held(script: &str) -> (Command, std::io::PipeWriter) {
    let (input, release) = std::io::pipe().unwrap();
    let mut command = sh(&format!("read line; {script}"));
    command.stdin(input);
    (command, release)
}

fn output(lp: &mut Loop, command: &mut Command, limit: usize) -> Result<Output, Error> {
    ask(lp, |lp, reply| process::output(lp, command, limit, reply).unwrap())
}

#[test]
fn many_that_exit_at_once_each_get_their_own_code_and_others_children_are_left() {
    in_own_process(|| {
        let (lp, mut foreign) = (&mut real_loop(), sh("exit 99").spawn().unwrap());
        let before = os::open_descriptors();
        let statuses: Vec<_> = (0..40)
            .map(|code| spawn(lp, sh(&format!("exit {code}")).stdout(Stdio::piped())).1)
            .collect();
        lp.run().unwrap();
        for (code, status) in (0..).zip(statuses) {
            assert_eq!(status.take().unwrap().code(), Some(code));
        }
        assert_eq!(foreign.wait().unwrap().code(), Some(99));
        assert_eq!((os::has_children(), os::open_descriptors()), (false, before));
        assert_nothing_left(lp);
    });
}

#[test]
fn a_child_that_is_gone_before_the_loop_runs_is_reported_and_never_signalled() {
    let lp = &mut real_loop();
    let (child, status) = spawn(lp, &mut sh("exit 3"));
    let pid = child.pid(lp).unwrap();
    run_until(&mut real_loop(), |_| !os::exists(pid));
    // A signal that was sent would fail, since there is no such process.
    child.kill(lp, Signal::KILL).unwrap();
    lp.run().unwrap();
    assert_eq!((status.take().unwrap().code(), child.pid(lp)), (Some(3), None));
    child.kill(lp, Signal::KILL).unwrap();
}

#[test]
fn a_child_that_something_else_reaped_has_an_unknown_status() {
    in_own_process(|| {
        // The kernel then reaps children itself.
        os::set_handler(Signal::CHLD, libc::SIG_IGN);
        let lp = &mut real_loop();
        let (_, status) = spawn(lp, &mut sh("exit 3"));
        finish(lp);
        let error = status.take().unwrap_err();
        assert!(error.to_string().contains("status is unknown"), "{error}");
        let child = phaseloop::process::output(lp, &mut sh("exit 3"), 9, |_, _| {}).unwrap();
        os::await_exit(child.pid(lp).unwrap());
        // A signal that was sent would fail, since there is no such process.
        child.kill(lp, Signal::CONT).unwrap();
        let missing = Child::spawn(lp, &mut Command::new("/no/such/program"), |_, _| {});
        assert_eq!(missing.unwrap_err().operation(), "spawn");
    });
}

#[test]
fn a_failed_exec_is_an_error_from_spawn_and_leaves_nothing() {
    in_own_process(|| {
        let (lp, text) = (&mut real_loop(), tempfile::NamedTempFile::new().unwrap());
        let before = os::open_descriptors();
        for (program, kind) in [
            ("/no/such/program".as_ref(), ErrorKind::NotFound),
            (text.path(), ErrorKind::PermissionDenied),
        ] {
            let mut command = Command::new(program);
            command.stdin(Stdio::piped());
            let spawned = Child::spawn(lp, &mut command, |_, _| panic!("it never ran"));
            let collected = process::output(lp, &mut command, 9, |_, _| panic!("it never ran"));
            for error in [spawned, collected].map(Result::unwrap_err) {
                assert_eq!((error.kind(), error.subject()), (kind, &*format!("{program:?}")));
            }
        }
        finish(lp);
        assert_eq!((os::has_children(), os::open_descriptors()), (false, before));
        assert_nothing_left(lp);
    });
}

fn spawn_error(command: &mut Command) -> String {
    Child::spawn(&mut real_loop(), command, |_, _| {}).unwrap_err().to_string()
}

#[test]
fn a_working_directory_that_cannot_be_entered_is_named() {
    in_own_process(|| {
        let folder = tempfile::tempdir().unwrap();
        let [missing, file, locked] =
            ["missing", "file", "locked"].map(|it| folder.path().join(it));
        fs::write(&file, "").unwrap();
        fs::create_dir(&locked).unwrap();
        fs::set_permissions(&locked, fs::Permissions::from_mode(0o600)).unwrap();
        for (directory, kind) in
            [(missing, "not found"), (file, "not a directory"), ("".into(), "not found")]
        {
            assert_eq!(
                spawn_error(sh(":").current_dir(&directory)),
                format!(r#"spawn "sh": {kind} (cannot enter the working directory {directory:?})"#)
            );
        }
        let mut command = sh(":");
        // Nothing keeps root out.
        if rustix::process::geteuid().is_root() {
            command.uid(65534);
        }
        let error = spawn_error(command.current_dir(&locked));
        assert!(error.contains("permission denied"), "{error}");
        assert!(error.ends_with(&format!("the working directory {locked:?})")), "{error}");
    });
}

#[test]
fn an_interpreter_that_cannot_be_run_is_named() {
    // Another test's child would hold a script open for writing, between its fork and its exec.
    in_own_process(|| {
        let folder = tempfile::tempdir().unwrap();
        for (name, text, expected) in [
            ("a", "#! /no/shell -e\n", r#"not found (cannot run its interpreter "/no/shell")"#),
            ("b", "#!/bin/sh\r\n", r#"not found (cannot run its interpreter "/bin/sh\r")"#),
            ("c", "#!/dev/null\n", r#"denied (cannot run its interpreter "/dev/null")"#),
            #[cfg(target_os = "linux")]
            ("d", "#!./a\n", "(the program exists, so a loader or interpreter may be missing)"),
        ] {
            let script = folder.path().join(name);
            fs::write(&script, text).unwrap();
            fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
            for program in [script, format!("./{name}").into(), name.into()] {
                let mut command = Command::new(program);
                let error = spawn_error(command.env("PATH", folder.path()).current_dir(&folder));
                assert!(error.ends_with(expected), "{error}");
            }
        }
        assert_eq!(spawn_error(&mut Command::new("/no/tool")), r#"spawn "/no/tool": not found"#);
    });
}

#[test]
fn the_killing_signal_is_told_apart_from_an_exit_code() {
    let (lp, (mut command, _release)) = (&mut real_loop(), held(""));
    let (child, status) = spawn(lp, &mut command);
    assert_eq!(child.kill(lp, Signal::from_raw(-1)).unwrap_err().kind(), ErrorKind::InvalidInput);
    child.kill(lp, Signal::TERM).unwrap();
    let status = status.wait(lp).unwrap();
    assert_eq!((status.code(), status.signal()), (None, Some(libc::SIGTERM)));
}

#[test]
fn a_child_is_reaped_after_its_handle_is_closed_unreferenced_or_dropped() {
    let mut lp = real_loop();
    let [closed, unreferenced] = [(); 2].map(|()| {
        let (mut command, release) = held("");
        let (child, status) = spawn(&mut lp, &mut command);
        (child, status, child.pid(&lp).unwrap(), release)
    });
    closed.0.close(&mut lp);
    unreferenced.0.unref(&mut lp);
    lp.run().unwrap();
    assert_eq!((closed.1.kind(), unreferenced.1.is_set()), (ErrorKind::Closed, false));
    drop(lp);
    for (_, _, pid, release) in [closed, unreferenced] {
        assert!(os::exists(pid));
        drop(release);
        run_until(&mut real_loop(), |_| !os::exists(pid));
    }
}

#[test]
fn far_more_than_a_pipe_holds_goes_through_a_child_without_blocking_the_loop() {
    let (lp, mut cat) = (&mut real_loop(), Command::new("cat"));
    let (child, status) = spawn(lp, cat.stdin(Stdio::piped()).stdout(Stdio::piped()));
    let (input, output) = (child.stdin(lp).unwrap(), child.stdout(lp).unwrap());
    assert_eq!(child.stderr(lp), None);
    assert!([input, output].iter().all(|pipe| !os::is_blocking(pipe.raw_fd(lp).unwrap())));
    input.write(lp, noise(4 << 20));
    input.close(lp);
    assert!(read_to_end(lp, output) == noise(4 << 20));
    assert!(status.wait(lp).unwrap().success());
}

#[test]
fn output_may_end_before_the_exit() {
    let (lp, mut command) = (&mut real_loop(), sh("echo early; exec >&-; read line"));
    let (child, status) = spawn(lp, command.stdin(Stdio::piped()).stdout(Stdio::piped()));
    assert_eq!(read_to_end(lp, child.stdout(lp).unwrap()), b"early\n");
    assert!(!status.is_set());
    child.stdin(lp).unwrap().write(lp, "go\n");
    assert!(status.wait(lp).unwrap().success());
    finish(lp);
    assert_nothing_left(lp);
}

#[test]
fn a_grandchild_may_print_after_the_exit() {
    let (lp, (input, mut release)) = (&mut real_loop(), std::io::pipe().unwrap());
    let mut command = sh("exec 3<&0; echo early; (read line <&3; echo $line) &");
    let (child, status) = spawn(lp, command.stdin(input).stdout(Stdio::piped()));
    let output = child.stdout(lp).unwrap();
    assert!(status.wait(lp).unwrap().success());
    release.write_all(b"late\n").unwrap();
    assert_eq!(read_to_end(lp, output), b"early\nlate\n");
}

#[test]
fn a_write_to_a_child_that_does_not_read_is_an_error_and_no_signal() {
    in_own_process(|| {
        os::set_handler(Signal::PIPE, libc::SIG_DFL);
        let lp = &mut real_loop();
        let (child, _) = spawn(lp, sh("exit").stdin(Stdio::piped()));
        let input = child.stdin(lp).unwrap();
        let written = ask(lp, |lp, reply| input.write_then(lp, noise(1 << 20), reply));
        assert_eq!(written.unwrap_err().kind(), ErrorKind::BrokenPipe);
    });
}

#[test]
fn a_child_starts_with_no_signal_blocked_ignored_or_watched() {
    in_own_process(|| {
        let lp = &mut real_loop();
        let mut check = |signal: Signal, change: fn(&mut Loop, Signal)| {
            change(lp, signal);
            let (_, status) = spawn(lp, &mut sh(&format!("kill -{} $$", signal.as_raw())));
            assert_eq!(status.wait(lp).unwrap().signal(), Some(signal.as_raw()), "{signal}");
        };
        check(Signal::PIPE, |_, _| {});
        check(Signal::TERM, |lp, signal| {
            SignalWatcher::start(lp, signal, |_, _| {}).map(drop).unwrap()
        });
        check(Signal::USR1, |_, signal| assert!(!os::block(signal)));
        check(Signal::HUP, |_, signal| os::set_handler(signal, libc::SIG_IGN));
    });
}

#[test]
fn a_childs_stdio_is_blocking_even_with_our_stdin_closed() {
    let mut process = subject(|| assert!((0..3).all(os::is_blocking)));
    in_own_process(|| {
        let lp = &mut real_loop();
        // With a signal ignored, as under nohup, the child is started by another route.
        for hang_up in [libc::SIG_DFL, libc::SIG_IGN] {
            os::set_handler(Signal::HUP, hang_up);
            os::with_standard(0, None, || {
                assert!(output(lp, process.stdin(Stdio::piped()), 9999).unwrap().status.success());
                let (child, _) = spawn(lp, sh("cat").stdin(Stdio::piped()).stdout(Stdio::piped()));
                let input = child.stdin(lp).unwrap();
                input.write(lp, "through");
                input.close(lp);
                assert_eq!(read_to_end(lp, child.stdout(lp).unwrap()), b"through");
                finish(lp);
            });
        }
    });
}

#[test]
fn a_childs_stdout_and_stderr_can_be_ours_swapped() {
    in_own_process(|| {
        let lp = &mut real_loop();
        let [(out, out_end), (err, err_end)] = [(); 2].map(|()| std::io::pipe().unwrap());
        let run = || {
            let copy = |fd: std::os::fd::BorrowedFd<'_>| fd.try_clone_to_owned().unwrap();
            let mut command = sh("echo out; echo err >&2");
            command.stdout(copy(std::os::fd::AsFd::as_fd(&std::io::stderr())));
            command.stderr(copy(std::os::fd::AsFd::as_fd(&std::io::stdout())));
            spawn(lp, &mut command).1.wait(lp).unwrap();
        };
        os::with_standard(1, Some(out_end.into()), || {
            os::with_standard(2, Some(err_end.into()), run)
        });
        for (mut pipe, expected) in [(out, "err\n"), (err, "out\n")] {
            let mut text = String::new();
            pipe.read_to_string(&mut text).unwrap();
            assert_eq!(text, expected);
        }
    });
}

#[test]
fn output_collects_both_pipes_up_to_exactly_its_limit() {
    let (lp, script) = (&mut real_loop(), "printf out; printf error >&2; exit 4");
    let Output { status, stdout, stderr } = output(lp, &mut sh(script), 8).unwrap();
    assert_eq!((status.code(), &*stdout, &*stderr), (Some(4), &b"out"[..], &b"error"[..]));
    assert_eq!(output(lp, &mut sh(script), 7).unwrap_err().kind(), ErrorKind::TooLarge);
    finish(lp);
    assert_nothing_left(lp);
}

#[test]
fn output_kills_a_child_that_prints_too_much() {
    let (lp, collected) = (&mut real_loop(), Slot::new());
    let mut endless = sh("trap '' PIPE; while :; do echo 0123456789; done");
    let child = process::output(lp, &mut endless, 10_000, collected.callback()).unwrap();
    let pid = child.pid(lp).unwrap();
    finish(lp);
    assert_eq!((collected.kind(), os::exists(pid)), (ErrorKind::TooLarge, false));
    assert_nothing_left(lp);
}

#[test]
fn output_that_is_too_large_keeps_the_start_of_both_pipes() {
    let (lp, collected) = (&mut real_loop(), Slot::new());
    let mut command = sh("printf 0123456789; printf oops >&2");
    let child = process::output(lp, &mut command, 6, collected.callback()).unwrap();
    // Whichever pipe the loop reads first, the other has its bytes by then.
    os::await_exit(child.pid(lp).unwrap());
    let error = collected.wait(lp).unwrap_err();
    assert_eq!((error.child_stdout(), error.child_stderr()), (&b"012345"[..], &b"oops"[..]));
    assert_eq!(
        error.to_string(),
        r#"run "sh": too large (it printed more than 6 bytes; its stderr ends with "oops")"#
    );
}

#[test]
fn output_ends_a_piped_stdin_that_nobody_asked_for() {
    let lp = &mut real_loop();
    assert!(output(lp, sh("cat").stdin(Stdio::piped()), 0).unwrap().status.success());
    let collected = Slot::new();
    let child = process::output(lp, sh("cat").stdin(Stdio::piped()), 9, collected.callback());
    let input = child.unwrap().stdin(lp).unwrap();
    turns(lp, 3);
    input.write(lp, "asked");
    input.close(lp);
    assert_eq!(collected.wait(lp).unwrap().stdout, b"asked");
}

#[test]
#[allow(unsafe_code, reason = "it forks")]
fn a_forked_worker_hears_of_its_own_children() {
    in_own_process(|| {
        let (lp, mut held) = (&mut real_loop(), sh("read line"));
        Child::spawn(lp, held.stdin(Stdio::piped()), |_, _| {}).unwrap();
        // Once the reaper has answered for this one, it is waiting again, or about to.
        ask(lp, |lp, reply| Child::spawn(lp, &mut sh("true"), reply)).unwrap();
        lp.run_for(ms(50)).unwrap();
        // SAFETY: no other thread is at work.
        let worker = unsafe { libc::fork() };
        if worker == 0 {
            let status =
                ask(&mut real_loop(), |lp, reply| Child::spawn(lp, &mut sh("exit 7"), reply));
            // SAFETY: the call takes no pointers.
            unsafe { libc::_exit(status.unwrap().code().unwrap()) };
        }
        let mut status = 0;
        // SAFETY: `status` is valid to write.
        unsafe { libc::waitpid(worker, &raw mut status, 0) };
        assert_eq!(libc::WEXITSTATUS(status), 7);
    });
}
