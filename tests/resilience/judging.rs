//! A breaker judges the dependency, and nothing else.

use phaseloop::resilience::{BreakerConfig, BreakerState, Done};
use phaseloop::{Error, ErrorKind, Scope};

use crate::kit::{Act, Act::*, Rig, policy};
use crate::support::{ms, record_reports};

fn rig(timeout: u64) -> Rig {
    let mut rig = Rig::new(policy().timeout(ms(timeout)).breaker(BreakerConfig::new()));
    record_reports(&mut rig);
    rig
}

fn call_in_a_hurry(rig: &mut Rig, deadline: u64, act: Act) -> Option<BreakerState> {
    for _ in 0..120 {
        let caller = Scope::with_timeout(rig, ms(deadline));
        rig.call_in(caller, &[act], |call| call);
        caller.end(rig);
        rig.finish();
    }
    rig.figures().state
}

#[test]
fn a_hang_opens_it_though_callers_give_up_first() {
    for (deadline, was_healthy) in
        [(1000, false), (500, false), (100, false), (100, true), (20, true)]
    {
        let mut rig = rig(1000);
        rig.warm_up(&[Succeed(5); 100][..if was_healthy { 100 } else { 0 }]);
        assert_eq!(
            call_in_a_hurry(&mut rig, deadline, Hang),
            Some(BreakerState::Open),
            "{deadline}"
        );
    }
}

#[test]
fn a_caller_in_a_hurry_does_not_open_it() {
    for (timeout, deadline, takes) in [(1000, 1, 20), (10, 1, 5), (1000, 250, 300)] {
        let mut rig = rig(timeout);
        rig.warm_up(&[Succeed(takes)][..usize::from(deadline > 1)]);
        assert_eq!(call_in_a_hurry(&mut rig, deadline, Succeed(takes)), Some(BreakerState::Closed));
        assert_eq!(rig.figures().window.unwrap().failed, 0);
    }
}

#[test]
fn callers_in_a_hurry_do_not_open_it_while_patient_ones_are_answered() {
    let mut rig = rig(1000);
    for _ in 0..9 {
        for _ in 0..10 {
            let caller = Scope::with_timeout(&mut rig, ms(80));
            rig.call_in(caller, &[Succeed(150)], |call| call);
        }
        rig.finish();
        rig.warm_up(&[Succeed(1)]);
    }
    assert_eq!(rig.figures().window.unwrap().failed, 0);
}

#[test]
fn our_own_stall_does_not_count() {
    let mut rig = rig(100);
    for _ in 0..30 {
        let caller = Scope::with_timeout(&mut rig, ms(20));
        rig.call_in(caller, &[Hang], |call| call);
        rig.set_timeout(ms(1), |lp| lp.block_for(ms(60)));
        rig.finish();
    }
    assert_eq!(rig.figures().window.unwrap().failed, 0);
}

#[test]
fn a_hang_opens_it_though_futures_give_up_first() {
    let mut rig = rig(1000);
    let policy = rig.policy;
    rig.spawn(async move |task| {
        for _ in 0..10 {
            let hang = task.call(policy, async || std::future::pending::<Result<(), _>>().await);
            assert!(task.timeout(ms(200), hang).await.is_err());
        }
    });
    rig.finish();
    assert_eq!(rig.figures().state, Some(BreakerState::Open));
}

#[test]
fn our_own_lack_of_descriptors_does_not_count() {
    for (kind, failed) in [(ErrorKind::TooManyOpenFiles, 0), (ErrorKind::ConnectionRefused, 3)] {
        let mut rig = rig(1000);
        let (policy, error) = (rig.policy, move || Error::new(kind, "connect", "database"));
        policy
            .attempt(move |lp, done: Done<(), _>| done.finish(lp, Err(error())))
            .start(&mut rig, |_, _| {});
        let returned = policy.attempt(move |_, _: Done<(), ()>| Err(error().into()));
        returned.start(&mut rig, |_, _| {});
        rig.spawn(async move |task| {
            _ = task.call(policy, async || Err::<(), _>(error().into())).await
        });
        rig.finish();
        assert_eq!(rig.figures().window.unwrap().failed, failed);
    }
}
