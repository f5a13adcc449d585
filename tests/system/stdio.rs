use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::thread;

use phaseloop::{ErrorKind, Exit, Signal, Stream};

use crate::kit::*;
use crate::os::{self, with_standard};

const LENGTH: usize = 1_000_000;

/// Copies standard input to standard output, and checks that they are left as they were.
fn cat(input: impl Into<OwnedFd>, output: impl Into<OwnedFd>) {
    let copy = || {
        let (lp, copied) = (&mut real_loop(), Slot::new());
        let (stdin, stdout) = (Stream::stdin(lp).unwrap(), Stream::stdout(lp).unwrap());
        assert!(!stdin.is_terminal(lp));
        stdin.pipe_to(lp, stdout, copied.callback());
        run_until(lp, |lp| {
            assert!(os::is_blocking(0) && os::is_blocking(1));
            !lp.is_alive()
        });
        copied.take().unwrap();
        assert_nothing_left(lp);
        assert!(os::is_open(0) && os::is_open(1));
    };
    with_standard(0, Some(input.into()), || with_standard(1, Some(output.into()), copy));
}

fn cat_between<R: Read + Into<OwnedFd> + Send, W: Write + Into<OwnedFd> + Send>(
    make: fn() -> (R, W),
) {
    let ((input, mut feed), (mut drain, output), mut copied) = (make(), make(), Vec::new());
    thread::scope(|threads| {
        threads.spawn(move || feed.write_all(&noise(LENGTH)).unwrap());
        threads.spawn(|| drain.read_to_end(&mut copied).unwrap());
        cat(input, output);
    });
    assert!(copied == noise(LENGTH), "{} bytes", copied.len());
}

#[test]
fn pipes_are_copied_to_their_end_and_stay_blocking() {
    in_own_process(|| cat_between(|| io::pipe().unwrap()));
}

#[test]
fn sockets_are_copied_to_their_end_and_stay_blocking() {
    in_own_process(|| cat_between(|| UnixStream::pair().unwrap()));
}

#[test]
fn files_are_copied_from_where_they_stand() {
    in_own_process(|| {
        let [mut input, mut output] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        input.write_all(&noise(LENGTH)).unwrap();
        input.seek(io::SeekFrom::Start(10)).unwrap();
        output.write_all(&noise(10)).unwrap();
        cat(input, output.try_clone().unwrap());
        let mut copied = Vec::new();
        output.rewind().and_then(|()| output.read_to_end(&mut copied)).unwrap();
        assert!(copied == noise(LENGTH));
    });
}

#[test]
fn dev_null_is_empty_and_takes_everything() {
    in_own_process(|| {
        let null = || File::options().read(true).write(true).open("/dev/null").unwrap();
        let mut file = tempfile::tempfile().unwrap();
        cat(null(), file.try_clone().unwrap());
        assert_eq!(file.metadata().unwrap().len(), 0);
        file.set_len(LENGTH as u64).unwrap();
        cat(file.try_clone().unwrap(), null());
        assert_eq!(file.stream_position().unwrap(), LENGTH as u64);
    });
}

#[test]
fn a_descriptor_that_someone_else_made_non_blocking_works_and_stays_so() {
    let (lp, (ours, theirs)) = (&mut real_loop(), UnixStream::pair().unwrap());
    ours.set_nonblocking(true).unwrap();
    let stream = Stream::from_fd(lp, ours.try_clone().unwrap()).unwrap();
    let theirs = Stream::from_std(lp, theirs).unwrap();
    theirs.on_data(lp, move |lp, bytes| theirs.write(lp, bytes));
    let echoed = phaseloop::State::new(lp, Vec::new());
    stream.on_data(lp, move |lp, bytes| lp[echoed].extend_from_slice(bytes));
    stream.write(lp, noise(LENGTH));
    run_until(lp, |lp| lp[echoed].len() == LENGTH);
    assert!(lp[echoed] == noise(LENGTH) && !os::is_blocking(ours.as_raw_fd()));
}

#[test]
fn queued_output_is_written_before_the_run_returns_even_in_a_drain() {
    in_own_process(|| {
        for drains in [false, true] {
            let (mut reader, writer) = io::pipe().unwrap();
            let reading = thread::spawn(move || io::copy(&mut reader, &mut io::sink()).unwrap());
            with_standard(2, Some(writer.into()), || {
                let lp = &mut real_loop();
                Stream::stderr(lp).unwrap().write(lp, noise(LENGTH));
                if drains {
                    lp.root_scope().drain(lp, PATIENCE);
                }
                lp.run().unwrap();
            });
            assert_eq!(reading.join().unwrap(), LENGTH as u64);
        }
    });
}

#[test]
fn a_vanished_reader_is_a_broken_pipe_and_no_signal() {
    in_own_process(|| {
        os::set_handler(Signal::PIPE, libc::SIG_DFL);
        let (lp, (reader, writer)) = (&mut real_loop(), io::pipe().unwrap());
        let stdout = with_standard(1, Some(writer.into()), || Stream::stdout(lp).unwrap());
        let written = Slot::new();
        stdout.write_then(lp, noise(LENGTH), written.callback());
        run_until(lp, |_| os::is_readable(reader.as_raw_fd(), ms(0)));
        drop(reader);
        let error = written.wait(lp).unwrap_err();
        assert_eq!((error.kind(), error.subject()), (ErrorKind::BrokenPipe, "stdout"));
    });
}

#[test]
fn a_drain_does_not_wait_for_input() {
    let (lp, (reader, _writer)) = (&mut virtual_loop(), io::pipe().unwrap());
    Stream::from_fd(lp, reader).unwrap().on_data(lp, |_, _| {});
    let exit = exit_of(lp, lp.root_scope());
    turns(lp, 2);
    lp.root_scope().drain(lp, secs(5));
    lp.run().unwrap();
    assert_eq!(exit.take(), Exit::Ended);
}

#[test]
fn a_closed_stream_lets_go_of_a_descriptor_that_it_was_blocked_on() {
    in_own_process(|| {
        let (lp, [(silent, _writer), (unread, full)]) =
            (&mut real_loop(), [(); 2].map(|()| io::pipe().unwrap()));
        record_reports(lp);
        let before = os::open_descriptors();
        let streams =
            [OwnedFd::from(silent), full.into()].map(|fd| Stream::from_fd(lp, fd).unwrap());
        streams[0].on_data(lp, |_, _| {});
        streams[1].write(lp, noise(LENGTH));
        run_until(lp, |lp| lp.turn() > 1 && os::is_readable(unread.as_raw_fd(), ms(0)));
        streams.iter().for_each(|stream| stream.abort(lp));
        finish(lp);
        run_until(lp, |_| os::open_descriptors() == before - 2);
        assert_nothing_left(lp);
    });
}

#[test]
fn a_process_that_starts_without_stdio_has_a_working_loop() {
    let process = subject(|| {
        let lp = &mut real_loop();
        let (stdin, stdout) = (Stream::stdin(lp).unwrap(), Stream::stdout(lp).unwrap());
        assert!(lp.backend_fd().unwrap() > 2);
        ask(lp, |lp, reply| stdout.write_then(lp, "nowhere", reply)).unwrap();
        assert_eq!(read_to_end(lp, stdin), b"");
    });
    assert!(through_shell(&process, "exec \"$@\" <&- >&- 2>&-").status().unwrap().success());
}

#[test]
fn queued_output_is_written_though_the_run_is_stopped_or_fails_and_the_process_exits() {
    let mut process = subject(|| {
        let lp = &mut real_loop();
        let stderr = Stream::stderr(lp).unwrap();
        lp.set_immediate(move |lp| {
            stderr.write(lp, noise(LENGTH));
            lp.stop();
        });
        lp.run().unwrap();
        lp.set_immediate(move |lp| {
            stderr.write(lp, "last");
            Err("planted".into())
        });
        std::process::exit(lp.run().is_ok().into());
    });
    let output = process.output().unwrap();
    assert!(output.status.success() && output.stderr == [noise(LENGTH), b"last".into()].concat());
}

#[test]
fn dropping_the_loop_writes_what_is_queued_for_a_file_or_a_pipe() {
    let (mut lp, file) = (real_loop(), tempfile::NamedTempFile::new().unwrap());
    let (mut reader, writer) = io::pipe().unwrap();
    let reading = thread::spawn(move || io::copy(&mut reader, &mut io::sink()).unwrap());
    for fd in [OwnedFd::from(writer), file.reopen().unwrap().into()] {
        Stream::from_fd(&mut lp, fd).unwrap().write(&mut lp, noise(LENGTH));
    }
    drop(lp);
    assert!(std::fs::read(file).unwrap() == noise(LENGTH));
    assert_eq!(reading.join().unwrap(), LENGTH as u64);
}

#[test]
fn dropping_the_loop_reports_what_a_pipe_would_not_take() {
    let lose = || {
        let (lp, (_unread, writer)) = (&mut real_loop(), io::pipe().unwrap());
        Stream::from_fd(lp, writer).unwrap().write(lp, noise(LENGTH));
        *lp = real_loop();
    };
    let Some(text) = stderr_of(lose) else { return };
    assert!(text.contains("bytes were not sent), at tests/system/stdio.rs"), "{text}");
}

#[test]
fn a_child_that_stops_reading_still_gets_its_whole_answer_to_the_client() {
    use std::process::Stdio;
    let (lp, piped) = (&mut real_loop(), [Slot::new(), Slot::new()]);
    let ((client, conn), mut command) =
        (Stream::pair(lp).unwrap(), sh("exec <&-; head -c 1000000 /dev/zero"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let child = phaseloop::process::Child::spawn(lp, &mut command, |_, _| {}).unwrap();
    conn.pipe_to(lp, child.stdin(lp).unwrap(), piped[0].callback());
    child.stdout(lp).unwrap().pipe_to(lp, conn, piped[1].callback());
    // It reads only when its upload is through.
    ask(lp, |lp, reply| client.write_then(lp, noise(LENGTH), reply)).unwrap();
    assert_eq!(read_to_end(lp, client).len(), 1_000_000);
    piped[1].wait(lp).unwrap();
    assert_eq!(piped[0].wait(lp).unwrap_err().kind(), ErrorKind::BrokenPipe);
}

#[test]
fn a_filter_is_held_back_before_its_output_reaches_the_write_limit() {
    let (lp, (mut reader, writer)) = (&mut real_loop(), io::pipe().unwrap());
    let mut file = tempfile::tempfile().unwrap();
    file.write_all("some line\n".repeat(LENGTH / 10).as_bytes()).and(file.rewind()).unwrap();
    let [input, output] =
        [OwnedFd::from(file), writer.into()].map(|it| Stream::from_fd(lp, it).unwrap());
    output.set_write_limit(lp, 100_000);
    input.on_line(lp, 80, move |lp, line| output.write(lp, line.repeat(2)));
    input.on_close(lp, move |lp, _| output.close(lp));
    run_until(lp, |lp| output.queued_bytes(lp) > Some(50_000) && lp.next_timeout() != Some(ms(0)));
    let reading = thread::spawn(move || io::copy(&mut reader, &mut io::sink()).unwrap());
    finish(lp);
    assert_eq!(reading.join().unwrap(), 18 * LENGTH as u64 / 10);
}

#[test]
fn a_log_gets_the_report_of_a_grace_that_ran_out_and_a_later_line_is_reported_as_lost() {
    let (lp, file) = (&mut real_loop(), tempfile::NamedTempFile::new().unwrap());
    let log = ask(lp, |lp, reply| phaseloop::fs::File::create(lp, &file, reply)).unwrap();
    let (log, reports) = (log.into_stream(lp).unwrap(), Trace::default());
    let heard = reports.clone();
    lp.on_error(move |lp, failure| {
        heard.push(failure);
        if !log.is_closed(lp) {
            log.write(lp, [noise(LENGTH), failure.to_string().into()].concat());
        }
    });
    let _never_called = phaseloop::Callback::new(lp, |_, ()| {});
    lp.root_scope().on_exit(lp, move |lp, _| log.write(lp, "too late"));
    lp.root_scope().drain(lp, ms(1));
    lp.run().unwrap();
    let [cut, late] = <[_; 2]>::try_from(reports.take()).unwrap();
    assert!(std::fs::read(file).unwrap() == [noise(LENGTH), cut.into()].concat());
    assert!(late.contains("8 bytes were not sent; it closed with its scope"), "{late}");
}
