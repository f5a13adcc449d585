//! Checks what `src/sys` takes from the libc crate against this system's C headers.
//!
//! Each of the crate's values becomes a C static assertion, for `cc -fsyntax-only` to judge.

use std::collections::BTreeSet;
use std::io::Write;
use std::mem::offset_of;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

const HEADERS: &str = "#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <linux/sockios.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#else
#include <sys/event.h>
#include <sys/filio.h>
#endif
typedef int c_int;
typedef short c_short;
";

/// A C expression about the libc item `name`, and the value that Rust gives it.
#[derive(Clone)]
struct Fact {
    name: &'static str,
    expression: String,
    value: i128,
}

#[derive(Default)]
struct Facts {
    here: Vec<Fact>,
    /// Also the names that only other systems have.
    names: BTreeSet<&'static str>,
}

impl Facts {
    fn add(&mut self, name: &'static str, expression: String, value: i128) {
        self.names.insert(name);
        self.here.push(Fact { name, expression, value });
    }

    fn layout<T>(&mut self, name: &'static str, c_type: &str) {
        self.add(name, format!("sizeof({c_type})"), size_of::<T>() as i128);
        self.add(name, format!("_Alignof({c_type})"), align_of::<T>() as i128);
    }
}

fn field_size<S, F>(_: fn(&S) -> F) -> i128 {
    size_of::<F>() as i128
}

macro_rules! constants {
    ($facts:ident, $system:meta: $($name:ident),+) => {$(
        $facts.names.insert(stringify!($name));
        #[cfg($system)]
        $facts.add(stringify!($name), format!("(intptr_t){}", stringify!($name)), libc::$name as i128);
    )+};
}

macro_rules! integers {
    ($facts:ident: $($name:ident),+) => {$(
        let name = stringify!($name);
        $facts.layout::<libc::$name>(name, name);
        $facts.add(name, format!("({name})-1 < 0"), (libc::$name::MIN != 0).into());
    )+};
}

macro_rules! structure {
    ($facts:ident, $system:meta: $name:ident { $($field:ident),+ }) => {
        $facts.names.insert(stringify!($name));
        #[cfg($system)]
        {
            let name = stringify!($name);
            $facts.layout::<libc::$name>(name, &format!("struct {name}"));
            $(
                let field = stringify!($field);
                let offset = offset_of!(libc::$name, $field) as i128;
                $facts.add(name, format!("offsetof(struct {name}, {field})"), offset);
                let size = field_size(|value: &libc::$name| value.$field);
                $facts.add(name, format!("sizeof(((struct {name} *)0)->{field})"), size);
            )+
        }
    };
}

fn facts() -> Facts {
    let mut facts = Facts::default();
    constants!(facts, unix: ECONNABORTED, ECONNRESET, EHOSTDOWN, EHOSTUNREACH, EINPROGRESS, EINTR);
    constants!(facts, unix: EMFILE, ENETDOWN, ENETUNREACH, ENFILE, ENOBUFS, ENOPROTOOPT, EPROTO);
    constants!(facts, unix: STDERR_FILENO);
    constants!(facts, unix: EPROTOTYPE, ETIMEDOUT, CLOCK_MONOTONIC, CLOCK_THREAD_CPUTIME_ID);
    constants!(facts, not(target_os = "macos"): MSG_NOSIGNAL, SOCK_CLOEXEC, SOCK_NONBLOCK);
    constants!(facts, target_os = "macos": CLOCK_UPTIME_RAW);
    constants!(facts, target_os = "linux": TFD_CLOEXEC, TFD_NONBLOCK, TFD_TIMER_ABSTIME);
    constants!(facts, unix: EIO, EMSGSIZE, FD_CLOEXEC, F_GETFD, F_GETFL, F_SETFD, F_SETFL);
    constants!(facts, unix: O_ACCMODE, O_NOCTTY, O_NONBLOCK, O_RDONLY, O_WRONLY, PIPE_BUF);
    constants!(facts, unix: POLLIN, POLLOUT, P_PID, WEXITED, WNOHANG, WNOWAIT, TCSANOW, TIOCGWINSZ);
    constants!(facts, unix: SIGALRM, SIGBUS, SIGCHLD, SIGCONT, SIGFPE, SIGHUP, SIGILL, SIGINT);
    constants!(facts, unix: SIGKILL, SIGPIPE, SIGQUIT, SIGSEGV, SIGSTOP, SIGTERM, SIGTSTP);
    constants!(facts, unix: SIGUSR1, SIGUSR2, SIGWINCH);
    constants!(facts, unix: SIG_BLOCK, SIG_DFL, SIG_IGN, SIG_SETMASK, SIG_UNBLOCK);
    constants!(facts, unix: EOPNOTSUPP, FD_SETSIZE, POLLNVAL, SA_RESTART, SA_SIGINFO, SOL_SOCKET);
    constants!(facts, target_os = "linux": ENONET, SIOCOUTQNSD, TIOCOUTQ);
    constants!(facts, target_os = "macos": SO_NWRITE);
    constants!(facts, target_os = "freebsd": FIONWRITE);
    integers!(facts: c_int, c_short, clockid_t, pid_t, socklen_t);
    facts.layout::<libc::fd_set>("fd_set", "fd_set");
    structure!(facts, unix: timeval { tv_sec, tv_usec });
    facts.layout::<libc::siginfo_t>("siginfo_t", "siginfo_t");
    facts.layout::<libc::sigset_t>("sigset_t", "sigset_t");
    constants!(facts, unix: AF_INET, AF_INET6, SOCK_STREAM, SO_ACCEPTCONN, FIONREAD);
    constants!(facts, unix: EAI_AGAIN, EAI_FAIL, EAI_MEMORY, EAI_SYSTEM);
    constants!(facts, unix: RLIMIT_NOFILE, CLD_DUMPED, CLD_EXITED, CLD_KILLED);
    constants!(facts, target_os = "linux": SYS_pidfd_open);
    constants!(facts, not(target_os = "linux"): EVFILT_PROC, EV_ADD, EV_ONESHOT, NOTE_EXIT);
    integers!(facts: uintptr_t);
    structure!(facts, unix: addrinfo { ai_family, ai_socktype, ai_addr, ai_next });
    structure!(facts, unix: sockaddr_in { sin_addr });
    structure!(facts, unix: sockaddr_in6 { sin6_family, sin6_port, sin6_flowinfo, sin6_addr, sin6_scope_id });
    structure!(facts, unix: in6_addr { s6_addr });
    integers!(facts: sa_family_t);
    constants!(facts, target_os = "linux": F_SETPIPE_SZ, MSG_MORE, MSG_TRUNC, SPLICE_F_NONBLOCK);
    constants!(facts, target_os = "linux": MAP_ANONYMOUS, MAP_POPULATE, MAP_PRIVATE, PROT_READ, PROT_WRITE);
    facts.add("MAP_FAILED", "(intptr_t)MAP_FAILED".into(), libc::MAP_FAILED as isize as i128);
    structure!(facts, target_os = "linux": iovec { iov_base, iov_len });
    structure!(facts, target_os = "linux": msghdr { msg_name, msg_namelen, msg_iov, msg_iovlen, msg_flags });
    structure!(facts, target_os = "linux": mmsghdr { msg_hdr, msg_len });
    structure!(facts, unix: rlimit { rlim_cur, rlim_max });
    structure!(facts, not(target_os = "linux"): kevent { ident, filter, flags, fflags, udata });
    structure!(facts, unix: pollfd { fd, events, revents });
    structure!(facts, unix: sigaction { sa_sigaction, sa_mask, sa_flags });
    structure!(facts, unix: termios { c_iflag, c_oflag, c_cflag, c_lflag, c_cc });
    structure!(facts, unix: winsize { ws_row, ws_col, ws_xpixel, ws_ypixel });
    structure!(facts, unix: timespec { tv_sec, tv_nsec });
    structure!(facts, target_os = "linux": itimerspec { it_interval, it_value });
    facts
}

/// The error is what the compiler said.
fn compile(facts: &[Fact]) -> Result<(), String> {
    let mut source = HEADERS.to_owned();
    for (index, Fact { name, expression, value }) in facts.iter().enumerate() {
        source += &format!("_Static_assert(({expression}) == {value}, \"{name} #{index};\");\n");
    }
    let mut cc = Command::new("cc")
        .args(["-fsyntax-only", "-x", "c", "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("Rust links with `cc`, so it is installed");
    cc.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = cc.wait_with_output().unwrap();
    output.status.success().then_some(()).ok_or(String::from_utf8_lossy(&output.stderr).into())
}

/// What follows each `libc::`, except calls. A `use` of several items gives an empty name, which
/// nothing covers, so that no item can hide behind an import.
fn libc_names(source: &str) -> impl Iterator<Item = &str> {
    source.split("libc::").skip(1).filter_map(|rest| {
        let end = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        (!rest[end..].starts_with('(')).then_some(&rest[..end])
    })
}

fn sources(folder: &Path) -> String {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|p| if p.is_dir() { sources(&p) } else { fs::read_to_string(p).unwrap() }).collect()
}

#[test]
fn the_libc_crate_agrees_with_the_c_headers() {
    compile(&facts().here).unwrap_or_else(|complaint| panic!("{complaint}"));
}

#[test]
fn a_wrong_value_is_caught_whichever_it_is() {
    let facts = facts().here;
    // Clang stops after twenty errors.
    for batch in facts.chunks(16) {
        let wrong: Vec<_> =
            batch.iter().map(|f| Fact { value: f.value + 1, ..f.clone() }).collect();
        let complaint = compile(&wrong).unwrap_err();
        for (index, Fact { name, .. }) in wrong.iter().enumerate() {
            assert!(complaint.contains(&format!("{name} #{index};")), "{name}: {complaint}");
        }
    }
}

#[test]
fn every_libc_constant_and_type_in_sys_is_covered() {
    let source = sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/sys"));
    let used: BTreeSet<_> = libc_names(&source).collect();
    assert!(used.contains("timespec"), "the scan found {used:?}");
    let covered = facts().names;
    let missing: Vec<_> = used.difference(&covered).collect();
    assert!(
        missing.is_empty(),
        "add these to `facts`, and write `libc::` at each use: {missing:?}"
    );
}

#[test]
fn the_scan_sees_constants_types_and_imports_but_not_calls() {
    let source = "use libc::{EIO}; libc::read(libc::EBADF, libc::stat::default())";
    assert_eq!(libc_names(source).collect::<Vec<_>>(), ["", "EBADF", "stat"]);
}
