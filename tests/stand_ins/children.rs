//! Reaping, with macOS's `waitid`, without pidfds and without descriptors.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{io, thread};

use libc::c_int;
use phaseloop::process::{self, Child};
use phaseloop::{Error, ErrorKind, Loop, Signal};

use crate::kit::*;
use crate::{limit_descriptors, os, take_all_descriptors};

static QUESTIONS: AtomicUsize = AtomicUsize::new(0);
/// So many more times, a child that has exited is said to be unfinished.
static DENIALS: AtomicUsize = AtomicUsize::new(0);

/// As on macOS, it reports a stopped child to those who ask for one that has exited.
#[unsafe(no_mangle)]
unsafe extern "C" fn waitid(
    kind: libc::idtype_t,
    id: libc::id_t,
    info: &mut libc::siginfo_t,
    options: c_int,
) -> c_int {
    let (options, no_usage) = (options | libc::WSTOPPED, 0usize);
    // SAFETY: the caller meets the conditions of `waitid`, and the usage may be null.
    let status =
        unsafe { libc::syscall(libc::SYS_waitid, kind, id, &raw mut *info, options, no_usage) };
    let deny = || DENIALS.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
    if info.si_code == libc::CLD_EXITED && deny() {
        (info.si_signo, info.si_code) = (0, 0);
    }
    QUESTIONS.fetch_add(1, SeqCst);
    status as c_int
}

/// As a sandbox does, for this thread and those that it starts.
fn refuse_pidfds(error: c_int) {
    let step = |code: u32, k: u32, jf: u8| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, libc::SYS_pidfd_open as u32, 1),
        step(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | error as u32, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: this option takes integers.
    let status = unsafe { libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize) };
    assert_eq!(status, 0);
    let mode = libc::SECCOMP_MODE_FILTER as usize;
    // SAFETY: `filter` is a valid program.
    assert_eq!(unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const filter) }, 0);
}

fn spawn(lp: &mut Loop, command: &mut Command) -> (Child, Slot<Result<ExitStatus, Error>>) {
    let status = Slot::new();
    (Child::spawn(lp, command, status.callback()).unwrap(), status)
}

/// Each child of this command ends when the pipe is dropped.
fn waiting_cat() -> (Command, io::PipeWriter) {
    let ((input, release), mut cat) = (io::pipe().unwrap(), Command::new("cat"));
    cat.stdin(input);
    (cat, release)
}

fn assert_all_succeed(lp: &mut Loop, statuses: Vec<Slot<Result<ExitStatus, Error>>>) {
    finish(lp);
    assert!(statuses.iter().all(|status| status.take().unwrap().success()));
    assert!(!os::has_children());
}

/// Runs `cat` 400 times at once, under the usual limit on descriptors.
fn run_a_crowd(output: fn() -> Stdio) {
    limit_descriptors(1024);
    let (lp, (mut cat, release)) = (&mut real_loop(), waiting_cat());
    let (threads, descriptors) = (os::threads(), os::open_descriptors());
    cat.stdout(output()).stderr(output());
    let statuses = (0..400).map(|_| spawn(lp, &mut cat).1).collect();
    assert_eq!(os::threads(), threads + 1);
    drop(release);
    assert_all_succeed(lp, statuses);
    assert_eq!(os::open_descriptors(), descriptors - 1);
    run_until(lp, |_| os::threads() == threads);
}

#[test]
fn four_hundred_children_with_two_pipes_each_take_one_thread() {
    in_own_process(|| run_a_crowd(Stdio::piped));
}

#[test]
fn they_take_one_thread_where_pidfds_are_refused() {
    in_own_process(|| {
        // The last is what kqueue says of a child that has begun to exit.
        for error in [libc::ENOSYS, libc::ESRCH] {
            refuse_pidfds(error);
            run_a_crowd(Stdio::inherit);
        }
    });
}

#[test]
fn five_hundred_outputs_fit_in_1024_descriptors() {
    in_own_process(|| {
        limit_descriptors(1024);
        let (lp, (mut cat, release), done) = (&mut real_loop(), waiting_cat(), Trace::default());
        let threads = os::threads();
        for done in vec![done.clone(); 500] {
            process::output(lp, &mut cat, 0, move |_, it| done.push(it.unwrap().status.success()))
                .unwrap();
        }
        assert_eq!(os::threads(), threads + 1);
        drop(release);
        finish(lp);
        assert_eq!(done.take(), ["true"; 500]);
    });
}

#[test]
fn the_reaper_leaves_most_descriptors_free_and_gives_up_the_rest_to_a_spawn() {
    in_own_process(|| {
        limit_descriptors(128);
        let (lp, (mut cat, release)) = (&mut real_loop(), waiting_cat());
        let free = take_all_descriptors().len();
        let mut statuses: Vec<_> = (0..100).map(|_| spawn(lp, &mut cat).1).collect();
        assert!(take_all_descriptors().len() >= free - 20);
        // A pipe takes two at first, and then one.
        cat.stdout(Stdio::piped());
        statuses.extend((1..free).map(|_| spawn(lp, &mut cat).1));
        let error = Child::spawn(lp, &mut cat, |_, _| {}).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TooManyOpenFiles);
        drop(release);
        assert_all_succeed(lp, statuses);
    });
}

#[test]
fn a_child_is_reaped_with_no_descriptor_to_spare() {
    in_own_process(|| {
        limit_descriptors(64);
        let (lp, (mut cat, _release)) = (&mut real_loop(), waiting_cat());
        let _taken = take_all_descriptors();
        let (child, status) = spawn(lp, &mut cat);
        run_until(lp, |_| QUESTIONS.load(SeqCst) > 0);
        child.kill(lp, Signal::TERM).unwrap();
        assert_eq!(status.wait(lp).unwrap().signal(), Some(libc::SIGTERM));
    });
}

#[test]
fn a_child_with_a_pidfd_is_not_asked_about_while_it_runs() {
    in_own_process(|| {
        let (lp, (mut cat, release)) = (&mut real_loop(), waiting_cat());
        let (_, status) = spawn(lp, &mut cat);
        run_until(lp, |_| QUESTIONS.load(SeqCst) > 0);
        lp.run_for(ms(100)).unwrap();
        assert_eq!(QUESTIONS.load(SeqCst), 1);
        drop(release);
        assert_all_succeed(lp, vec![status]);
    });
}

#[test]
fn an_exit_that_is_announced_before_it_is_complete_is_not_missed() {
    in_own_process(|| {
        let (lp, (mut cat, release)) = (&mut real_loop(), waiting_cat());
        DENIALS.store(5, SeqCst);
        let (_, status) = spawn(lp, &mut cat);
        drop(release);
        assert_all_succeed(lp, vec![status]);
        assert_eq!(DENIALS.load(SeqCst), 0);
    });
}

#[test]
fn a_stopped_child_has_not_ended_and_can_be_continued_or_timed_out() {
    in_own_process(|| {
        // A frozen loop cannot fail the test itself.
        thread::spawn(|| {
            thread::sleep(PATIENCE);
            std::process::abort()
        });
        let lp = &mut real_loop();
        // So that the reaper meets the stopped child too.
        refuse_pidfds(libc::ENOSYS);
        let stop = |lp: &mut Loop| {
            // If the test fails, the child must not keep the harness's pipes open.
            let mut command = sh("kill -STOP $$; exit 7");
            let (child, status) = spawn(lp, command.stdout(Stdio::null()).stderr(Stdio::null()));
            os::await_exit(child.pid(lp).unwrap());
            let asked = QUESTIONS.load(SeqCst);
            run_until(lp, |_| QUESTIONS.load(SeqCst) >= asked + 2);
            assert!(!status.is_set());
            (child, status)
        };
        let (child, status) = stop(lp);
        child.kill(lp, Signal::CONT).unwrap();
        assert_eq!(status.wait(lp).unwrap().code(), Some(7));
        let (child, status) = stop(lp);
        child.set_timeout(lp, ms(0));
        let error = status.wait(lp).unwrap_err();
        assert_eq!(error.to_string(), r#"run "sh": timed out (it was killed)"#);
    });
}
