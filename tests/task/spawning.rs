//! Futures that give a value, and spawning without the loop.

use std::thread;

use phaseloop::{Error, ErrorKind, Loop, Scope, State, Stream};

use crate::complete;
use crate::support::{
    Trace, assert_nothing_left, record_reports, refusing_reports, secs, virtual_loop,
};

#[test]
fn whoever_awaits_a_future_gets_its_value_error_panic_or_stop_and_nobody_else_does() {
    let lp = &mut refusing_reports(Loop::builder().virtual_clock(true).build().unwrap());
    complete(lp, async |task| {
        let value = task.spawn(async |task| {
            let (near, _far) = task.with(Stream::pair).await?;
            task.keep(near);
            Ok(near)
        });
        let error = task.spawn(async |_| Ok("x".parse::<u8>()?));
        let panic = task.spawn::<()>(async |_| panic!("a bug"));
        let [cancelled, late] =
            [(); 2].map(|()| task.spawn::<()>(async |_| std::future::pending().await));
        task.with(|lp| cancelled.scope().cancel(lp)).await;
        task.with(|lp| late.scope().set_deadline(lp, lp.now() + secs(1))).await;
        let stream = value.await?;
        task.sleep(secs(2)).await;
        assert!(task.with(|lp| !stream.is_closed(lp)).await);
        assert!(error.await.unwrap_err().downcast_ref::<std::num::ParseIntError>().is_some());
        assert!(panic.await.unwrap_err().is_panic());
        for (handle, kind) in [(cancelled, ErrorKind::Cancelled), (late, ErrorKind::TimedOut)] {
            assert_eq!(handle.await.unwrap_err().downcast_ref().map(Error::kind), Some(kind));
        }
        Ok(())
    });
}

#[test]
fn a_failure_that_nobody_awaits_is_reported_once() {
    let lp = &mut virtual_loop();
    let reports = record_reports(lp);
    complete(lp, async |task| {
        drop(task.spawn::<()>(async |_| Err("dropped first".into())));
        let _unheard = task.spawn::<()>(async |_| Err("failed first".into()));
        task.sleep(secs(1)).await;
        Ok(())
    });
    let reports = reports.take();
    assert!(matches!(&reports[..], [a, b] if a.starts_with("dropped") && b.starts_with("failed")));
}

#[test]
fn a_spawner_works_from_a_drop_and_its_futures_belong_to_its_scope() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let (scope, parent) = (Scope::new(lp), State::new(lp, None));
    let (spawner, shared) = (scope.enter(lp, |lp| lp.spawner()).unwrap(), trace.clone());
    let on_drop = scopeguard::guard((), move |()| {
        let spawned = spawner.spawn(async move |task| {
            task.with(|lp| lp[parent] = lp.scope().parent(lp)).await;
            task.sleep(secs(9)).await;
            shared.push("not cancelled");
        });
        spawned.unwrap();
    });
    lp.set_immediate(|_| drop(on_drop));
    lp.set_timeout(secs(1), move |lp| scope.cancel(lp));
    lp.run().unwrap();
    assert_eq!((lp[parent], trace.take()), (Some(scope), Vec::new()));
    assert_nothing_left(lp);
}

#[test]
fn a_spawner_says_when_its_scope_its_thread_or_its_loop_is_missing() {
    let mut lp = virtual_loop();
    let (reports, scope) = (record_reports(&mut lp), Scope::new(&mut lp));
    let spawner = scope.enter(&mut lp, |lp| lp.spawner()).unwrap();
    scope.end(&mut lp);
    lp.run().unwrap();
    spawner.spawn(async |_| unreachable!()).unwrap();
    lp.run().unwrap();
    assert!(matches!(&reports.take()[..], [report] if report.contains("scope of its spawner")));
    let spawn = || spawner.spawn(async |_| {}).unwrap_err().kind();
    assert_eq!(thread::scope(|threads| threads.spawn(spawn).join().unwrap()), ErrorKind::Closed);
    drop(lp);
    assert_eq!(spawn(), ErrorKind::Closed);
}

#[test]
fn a_failure_that_looks_like_a_stop_is_reported_when_its_handle_is_dropped() {
    let lp = &mut virtual_loop();
    let reports = record_reports(lp);
    complete(lp, async |task| {
        let unheard = task.spawn(async |task| Ok(task.wait::<u8, _>(|_, _| {}).await));
        task.sleep(secs(1)).await;
        drop(unheard);
        Ok(())
    });
    assert!(reports.take().concat().contains("dropped uncalled"));
}
