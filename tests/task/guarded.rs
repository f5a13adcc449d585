//! Guarded calls of an async closure.

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::net::SocketAddr;

use phaseloop::resilience::{Bulkhead, CallError, Policy, RetryConfig};
use phaseloop::task::Task;
use phaseloop::{ErrorKind, Failure, Loop, Stream, TcpListener};

use crate::complete;
use crate::support::{Slot, ms, real_loop, refusing_reports, secs, virtual_loop};

async fn ask(task: &Task, service: SocketAddr, question: &str) -> Result<String, Failure> {
    let conn = task.connect(service).await?;
    task.write(conn, format!("{question}\n")).await?;
    Ok(task.read_line(conn, 80).await?.ok_or("no answer")?)
}

#[test]
fn an_auth_call_two_parallel_calls_a_file_and_a_reply_fit_in_twelve_lines() {
    let (lp, reply, folder) = (&mut real_loop(), Slot::new(), tempfile::tempdir().unwrap());
    let backend = TcpListener::bind(lp, "127.0.0.1:0", |lp, conn| {
        conn.on_line(lp, 80, move |lp, line| conn.write(lp, format!("<{line}>\n")));
    });
    let backend = backend.unwrap();
    backend.unref(lp);
    let (service, log) = (backend.local_addr(lp).unwrap(), folder.path().join("log"));
    let [prices, stock] = ["prices", "stock"].map(|name| Policy::builder(name).build(lp).unwrap());
    let (client, conn) = Stream::pair(lp).unwrap();
    let note = reply.callback();
    client.on_line(lp, 80, move |lp, line| {
        note(lp, line.to_owned());
        client.close(lp);
        conn.close(lp);
    });

    lp.spawn(async move |task| {
        let user = ask(task, service, "token").await?;
        let price = task.call(prices, async || ask(task, service, &user).await);
        let count = task.call(stock, async || ask(task, service, "tea").await);
        let (price, count) = task.try_join(price, count).await?;
        task.write_file(&log, &user).await?;
        Ok(task.write(conn, format!("{price} {count}\n")).await?)
    });

    lp.run().unwrap();
    assert_eq!(reply.take(), "<<token>> <tea>");
    assert_eq!(std::fs::read(folder.path().join("log")).unwrap(), b"<token>");
    assert_eq!(lp.scope_count(), 0);
}

#[test]
fn an_attempt_that_times_out_is_dropped_at_once_with_its_streams_and_is_retried() {
    let lp = &mut virtual_loop();
    let retry =
        RetryConfig::new(3).backoff(secs(10), secs(10)).jitter(phaseloop::resilience::Jitter::None);
    let policy = Policy::builder("slow").timeout(secs(1)).retry(retry).build(lp).unwrap();
    complete(lp, async move |task| {
        let (lock, streams) = (futures_util::lock::Mutex::new(()), RefCell::new(Vec::new()));
        let call = task.call(policy, async || {
            let _held = lock.lock().await;
            let (near, _far) = task.with(Stream::pair).await?;
            streams.borrow_mut().push(near);
            if streams.borrow().len() < 3 {
                task.read(near).await?;
            }
            task.keep(near);
            Ok(near)
        });
        let in_the_back_off = async {
            task.sleep(secs(2)).await;
            lock.try_lock().is_some()
        };
        let (kept, is_free) = task.join(call, in_the_back_off).await;
        let closed =
            task.with(|lp| Vec::from_iter(streams.take().iter().map(|it| it.is_closed(lp))));
        assert_eq!((closed.await, is_free), (vec![true, true, false], true));
        assert!(task.with(|lp| kept.unwrap().scope(lp) == Some(lp.scope())).await);
        Ok(())
    });
}

#[test]
fn a_hedge_runs_beside_the_first_attempt() {
    let lp = &mut virtual_loop();
    let policy = Policy::builder("hedged").hedge(secs(1), 1).build(lp).unwrap();
    complete(lp, async move |task| {
        let (attempts, began) = (Cell::new(0), task.with(|lp| lp.now()).await);
        let winner = task.call(policy, async || {
            let number = attempts.replace(attempts.get() + 1);
            task.sleep(secs([60, 2][number])).await;
            Ok(number)
        });
        assert_eq!((winner.await?, task.with(|lp| lp.now() - began).await), (1, secs(3)));
        Ok(())
    });
}

#[test]
fn a_panic_or_a_failed_wait_costs_the_attempt_and_not_the_future() {
    let lp = &mut refusing_reports(Loop::builder().virtual_clock(true).build().unwrap());
    let policy = Policy::builder("buggy").build(lp).unwrap();
    complete(lp, async move |task| {
        let panicking = task.call::<()>(policy, async || {
            task.sleep(ms(1)).await;
            panic!("a bug")
        });
        let lost = task.call::<()>(policy, async || task.wait(|_, resume| drop(resume)).await);
        match task.join(panicking, lost).await {
            (Err(CallError::Panicked(_)), Err(CallError::Failed(_))) => Ok(()),
            other => Err(format!("{other:?}").into()),
        }
    });
}

#[test]
fn a_call_that_is_dropped_frees_its_slot() {
    let lp = &mut virtual_loop();
    let bulkhead = Bulkhead::new(lp, "one", 1).unwrap();
    complete(lp, async move |task| {
        let hang = async || std::future::pending::<Result<(), _>>().await;
        let (hung, refused) = task
            .join(task.timeout(secs(1), task.call(bulkhead, hang)), task.call(bulkhead, hang))
            .await;
        assert!(hung.is_err() && matches!(refused, Err(CallError::BulkheadFull)));
        assert_eq!(task.call(bulkhead, async || Ok(7)).await?, 7);
        Ok(())
    });
}

#[test]
fn an_attempt_that_returns_an_error_resets_its_streams() {
    let lp = &mut real_loop();
    let policy = Policy::builder("upload").build(lp).unwrap();
    complete(lp, async move |task| {
        let mut incoming = task.listen("127.0.0.1:0").await?;
        let address = incoming.local_addr().unwrap();
        let upload = task.call(policy, async || {
            task.write(task.connect(address).await?, "half").await?;
            Err::<(), _>("the rest is missing".into())
        });
        assert!(matches!(upload.await, Err(CallError::Operation(_))));
        let conn = incoming.accept().await.unwrap();
        assert_eq!(task.read_line(conn, 80).await.unwrap_err().kind(), ErrorKind::ConnectionReset);
        Ok(())
    });
}

#[test]
fn a_call_whose_future_is_dropped_from_outside_costs_its_policy_nothing() {
    let lp = &mut virtual_loop();
    let policy = Policy::builder("backend").bulkhead(1).retry(RetryConfig::new(3));
    let policy = policy.build(lp).unwrap();
    let caller = lp.spawn(async move |task| {
        let forever = task.call(policy, async || pending::<Result<(), Failure>>().await);
        Ok(forever.await?)
    });
    lp.set_timeout(secs(1), move |lp| caller.end(lp));
    complete(lp, async move |task| {
        task.sleep(secs(60)).await;
        Ok(task.call(policy, async || Ok(())).await?)
    });
}
