//! What becomes of the connection that a future was spawned for.

use std::net::SocketAddr;

use phaseloop::task::Task;
use phaseloop::{ErrorKind, Failure, Loop, Stream, TcpListener};

use crate::complete;
use crate::support::{PATIENCE, Slot, assert_nothing_left, ms, real_loop, record_reports, secs};

type Heard = (String, Result<(), ErrorKind>);

/// Connects, and hears all that the server has to say.
fn visit(lp: &mut Loop, address: SocketAddr) -> Slot<Result<Heard, Failure>> {
    let heard = Slot::new();
    let client = async move |task: &Task| {
        let (conn, mut text) = (task.connect(address).await?, String::new());
        loop {
            match task.timeout(PATIENCE, task.read(conn)).await? {
                Ok(Some(bytes)) => text += str::from_utf8(&bytes)?,
                end => return Ok((text, end.map(drop).map_err(|error| error.kind()))),
            }
        }
    };
    lp.spawn_then(client, heard.callback());
    heard
}

/// Serves a client from a listener's callback, and then one from an accept loop.
#[track_caller]
fn check(serve: impl AsyncFn(&Task, Stream) -> Result<(), Failure> + Copy + 'static, heard: Heard) {
    let lp = &mut real_loop();
    record_reports(lp);
    let listener = TcpListener::bind(lp, "127.0.0.1:0", move |lp, conn| {
        lp.spawn(async move |task| serve(task, conn).await);
    });
    let listener = listener.unwrap();
    listener.unref(lp);
    let first = visit(lp, listener.local_addr(lp).unwrap());
    lp.run().unwrap();
    assert_eq!(first.take().unwrap(), heard);
    listener.close(lp);

    let second = Slot::new();
    let pass = second.callback();
    lp.spawn(async move |task| {
        let mut incoming = task.listen("127.0.0.1:0").await?;
        task.with(|lp| {
            let visit = visit(lp, incoming.local_addr().unwrap());
            pass(lp, visit);
        })
        .await;
        let conn = incoming.accept().await.unwrap();
        task.spawn(async move |task| serve(task, conn).await);
        Ok(())
    });
    lp.run().unwrap();
    assert_eq!(second.take().take().unwrap(), heard);
    assert_nothing_left(lp);
}

#[test]
fn a_future_that_fails_before_it_reads_resets_its_client() {
    let reset = (String::new(), Err(ErrorKind::ConnectionReset));
    let late = async |task: &Task, _| {
        task.with(|lp| lp.scope().set_deadline(lp, lp.now() + ms(5))).await;
        task.sleep(secs(3600)).await;
        Ok(())
    };
    check(late, reset.clone());
    check(async |task, _| Ok(task.read_file("no such file").await.map(drop)?), reset);
}

#[test]
fn a_future_that_only_writes_closes_its_client() {
    check(async |task, conn| Ok(task.write(conn, "busy").await?), ("busy".into(), Ok(())));
}

#[test]
fn a_future_that_outlives_its_accept_loop_may_sleep_for_as_long_as_its_client_stays() {
    let tick = async |task: &Task, conn| {
        for _ in 0..150 {
            task.write(conn, "x").await?;
            task.sleep(ms(0)).await;
        }
        Ok(())
    };
    check(tick, ("x".repeat(150), Ok(())));
}

#[test]
fn a_connection_that_something_else_attends_to_outlasts_a_future() {
    let attendants: [fn(&mut Loop, Stream); 3] = [
        |lp, conn| conn.on_close(lp, |_, _| {}),
        |lp, _| lp.scope().on_stop(lp, |_, _| {}),
        |lp, _| _ = lp.set_interval(secs(3600), |_, _| {}),
    ];
    for attend in attendants {
        let lp = &mut real_loop();
        let listener = TcpListener::bind(lp, "127.0.0.1:0", move |lp, conn| {
            attend(lp, conn);
            let greeter = lp.spawn(async move |task| Ok(task.write(conn, "hello").await?));
            let later = move |lp: &mut Loop| {
                conn.write(lp, " again");
                conn.close(lp);
            };
            greeter.on_exit(lp, move |lp, _| _ = lp.shared(|lp| lp.set_timeout(ms(1), later)));
        });
        let listener = listener.unwrap();
        listener.unref(lp);
        let heard = visit(lp, listener.local_addr(lp).unwrap());
        lp.run().unwrap();
        assert_eq!(heard.take().unwrap(), ("hello again".into(), Ok(())));
    }
}

#[test]
fn an_accept_loop_spawns_in_its_clients_scope_until_it_reads_the_client_itself() {
    complete(&mut real_loop(), async |task| {
        let mut incoming = task.listen("127.0.0.1:0").await?;
        let client = task.connect(incoming.local_addr().unwrap()).await?;
        let conn = incoming.accept().await.unwrap();
        let parent = async |task: &Task| Ok(task.with(|lp| lp.scope().parent(lp)).await);
        task.with(|lp| conn.on_data(lp, |_, _| {})).await;
        assert_eq!(task.spawn(parent).await?, task.with(|lp| conn.scope(lp)).await);
        task.try_join(task.read(conn), task.write(client, "hello")).await?;
        assert_eq!(task.spawn(parent).await?, Some(task.with(|lp| lp.scope()).await));
        Ok(())
    });
}
