//! Reading and writing from a future.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::pin::pin;
use std::thread;

use futures_util::future::{Either, join, select};
use phaseloop::task::Task;
use phaseloop::{ErrorKind, Failure, Stream, TcpListener};

use crate::support::{
    PATIENCE, Trace, assert_nothing_left, ms, real_loop, record_reports, virtual_loop,
};

/// Serves one client from a future, and gives what the client got and what the loop reported.
fn serve_one<T: Send + 'static>(
    serve: impl AsyncFn(&Task, Stream) -> Result<(), Failure> + Copy + 'static,
    client: impl FnOnce(TcpStream) -> T + Send + 'static,
) -> (T, Vec<String>) {
    let lp = &mut real_loop();
    let reports = record_reports(lp);
    let listener = TcpListener::bind(lp, "127.0.0.1:0", move |lp, conn| {
        lp.scope().on_exit(lp, |lp, _| lp.stop());
        lp.spawn(async move |task| serve(task, conn).await)
    })
    .unwrap();
    let socket = TcpStream::connect(listener.local_addr(lp).unwrap()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let client = thread::spawn(move || client(socket));
    lp.run_for(PATIENCE).unwrap();
    listener.close(lp);
    lp.run().unwrap();
    assert_nothing_left(lp);
    (client.join().unwrap(), reports.take())
}

fn exchange(mut socket: TcpStream, request: &str) -> io::Result<String> {
    socket.write_all(request.as_bytes())?;
    io::read_to_string(socket)
}

async fn double_one_line(task: &Task, conn: Stream) -> Result<(), Failure> {
    let number: u32 = task.read_line(conn, 16).await?.ok_or("no line")?.parse()?;
    Ok(task.write(conn, format!("{}\n", number * 2)).await?)
}

#[test]
fn an_echo_returns_every_byte_and_then_closes() {
    let sent: Vec<u8> = (0..3_000_000u32).map(|n| (n % 251) as u8).collect();
    let payload = sent.clone();
    let echo = async |task: &Task, conn| {
        while let Some(bytes) = task.read(conn).await? {
            task.write(conn, bytes).await?;
        }
        Ok(task.write(conn, "bye").await?)
    };
    let (received, reports) = serve_one(echo, move |mut socket| {
        let mut writer = socket.try_clone().unwrap();
        let writer = thread::spawn(move || {
            writer.write_all(&payload).unwrap();
            writer.shutdown(Shutdown::Write).unwrap();
        });
        let mut received = Vec::new();
        socket.read_to_end(&mut received).unwrap();
        writer.join().unwrap();
        received
    });
    assert!(received == [&sent[..], b"bye"].concat());
    assert!(reports.is_empty(), "{reports:?}");
}

#[test]
fn a_connection_closes_when_its_reader_finishes_and_is_reset_when_it_fails() {
    let (reply, reports) = serve_one(double_one_line, |socket| exchange(socket, "21\r\n"));
    assert_eq!((reply.unwrap().as_str(), reports.len()), ("42\n", 0));
    for (request, cause) in [("x\n", "invalid digit"), ("12345678901234567890\n", "line too long")]
    {
        let (reply, reports) = serve_one(double_one_line, move |socket| exchange(socket, request));
        assert_eq!(reply.unwrap_err().kind(), io::ErrorKind::ConnectionReset);
        assert!(reports.len() == 1 && reports[0].contains(cause), "{reports:?}");
    }
}

#[test]
fn no_input_is_lost_between_reads_of_different_kinds() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let (near, far) = Stream::pair(lp).unwrap();
    far.write(lp, "one\r\ntwo\n");
    far.write_frame(lp, "frame");
    far.write(lp, "rest");
    far.shutdown(lp);
    let log = trace.clone();
    far.on_line(lp, 80, move |_, line| log.push(line));
    let log = trace.clone();
    lp.spawn(async move |task| {
        log.push(task.read_line(near, 80).await?.unwrap());
        task.sleep(ms(5)).await;
        log.push(task.read_line(near, 80).await?.unwrap());
        log.push(String::from_utf8(task.read_frame(near, 80).await?.unwrap())?);
        task.sleep(ms(5)).await;
        log.push(String::from_utf8(task.read(near).await?.unwrap())?);
        assert_eq!((task.read(near).await?, task.read(near).await?), (None, None));
        Ok(task.write(near, "after the end\n").await?)
    });
    lp.run().unwrap();
    assert_eq!(trace.take(), ["one", "two", "frame", "rest", "after the end"]);
    assert_nothing_left(lp);
}

#[test]
fn a_read_that_loses_a_race_loses_no_input() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let (near, far) = Stream::pair(lp).unwrap();
    lp.set_timeout(ms(20), move |lp| far.write(lp, "late\nlater\n"));
    let log = trace.clone();
    lp.spawn(async move |task| {
        let timed_out = matches!(
            select(pin!(task.read_line(near, 80)), pin!(task.sleep(ms(10)))).await,
            Either::Right(_)
        );
        log.push(timed_out);
        task.sleep(ms(50)).await;
        for _ in 0..2 {
            log.push(task.read_line(near, 80).await?.unwrap());
        }
        Ok(())
    });
    lp.run().unwrap();
    assert_eq!(trace.take(), ["true", "late", "later"]);
}

#[test]
fn a_cancelled_future_leaves_the_input_for_the_next_reader() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let (near, far) = Stream::pair(lp).unwrap();
    let reader = lp.spawn(async move |task| panic!("read {:?}", task.read(near).await));
    lp.run_for(ms(1)).unwrap();
    reader.cancel(lp);
    far.write(lp, "kept\n");
    lp.run_for(ms(1)).unwrap();
    let log = trace.clone();
    near.on_line(lp, 80, move |_, line| log.push(line));
    lp.run_for(ms(1)).unwrap();
    assert_eq!(trace.take(), ["kept"]);
}

#[test]
fn a_read_that_cannot_finish_says_why() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let (near, _far) = Stream::pair(lp).unwrap();
    lp.set_timeout(ms(10), move |lp| near.on_data(lp, |_, _| ()));
    lp.set_timeout(ms(20), move |lp| near.abort(lp));
    let log = trace.clone();
    lp.spawn(async move |task| {
        let (replaced, second) = join(task.read(near), task.read(near)).await;
        let (aborted, gone) = (task.read(near).await, task.read(near).await);
        log.push(format!("{:?}", [replaced, second, aborted, gone].map(|r| r.unwrap_err().kind())));
        assert_eq!(task.write(near, "x").await.unwrap_err().kind(), ErrorKind::Closed);
    });
    lp.run().unwrap();
    assert_eq!(trace.take(), ["[Cancelled, Busy, Aborted, Closed]"]);
}

#[test]
fn a_dropped_read_keeps_its_error_when_its_stream_closes_and_another_is_read() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let ((near, _far), (other, other_far)) = (Stream::pair(lp).unwrap(), Stream::pair(lp).unwrap());
    other_far.write(lp, "x");
    near.set_timeout(lp, phaseloop::StreamTimeout::Read, ms(30));
    let log = trace.clone();
    lp.spawn(async move |task| {
        select(pin!(task.read_line(near, 80)), pin!(task.sleep(ms(10)))).await;
        task.sleep(ms(50)).await;
        task.read(other).await.unwrap();
        log.push(task.read_line(near, 80).await.unwrap_err().kind());
    });
    lp.run().unwrap();
    assert_eq!(trace.take(), ["timed out"]);
}
