use std::io;
use std::time::Duration;

use super::{Consumer, HangUp, Machine, Next, Refusal, Stage, StreamTimeout};
use crate::runtime::Buffers;
use crate::sys::{Endpoint, Ready, Shape, Untaken};
use crate::time::Instant;

fn reading() -> (Machine, Buffers) {
    let mut machine = Machine::new(Stage::Open, Shape::Socket);
    machine.start_reading(Consumer::Callback);
    (machine, Buffers::default())
}

fn write(machine: &mut Machine, bytes: &[u8], buffers: &mut Buffers) -> Result<(), Refusal> {
    machine.admit(bytes.len(), buffers).map(|queue| queue.push(bytes))
}

#[test]
fn half_a_message_is_decoded_again_at_an_end_but_not_at_a_reset() {
    for (read, is_last) in [(Ok(0), true), (Err(io::ErrorKind::ConnectionReset.into()), false)] {
        let (mut machine, _) = reading();
        assert!(matches!(machine.next(b"ab", Some(false), true), Next::Read));
        machine.on_read(read, &Endpoint::Unnamed);
        assert_eq!(matches!(machine.next(b"ab", Some(false), true), Next::Deliver), is_last);
        assert!(matches!(machine.next(b"ab", Some(is_last), true), Next::End));
    }
}

#[test]
fn a_hang_up_is_awaited_in_a_pause_but_not_under_back_pressure() {
    let (mut machine, mut buffers) = reading();
    (machine.hang_up, machine.auto_pause) = (HangUp::Final, true);
    machine.set_high_water(1);
    assert!(write(&mut machine, b"full", &mut buffers).is_ok());
    assert!(!machine.interest().intersects(Ready::HANG_UP | Ready::READ));
    machine.paused = true;
    assert!(machine.interest().intersects(Ready::HANG_UP));
}

#[test]
fn a_full_queue_holds_input_back_and_gathering_never_fills_it() {
    let (mut machine, mut buffers) = reading();
    machine.auto_pause = true;
    machine.set_high_water(4);
    assert!(write(&mut machine, b"abc", &mut buffers).is_ok() && machine.gather() == Some(true));
    assert!(matches!(write(&mut machine, b"d", &mut buffers), Err(Refusal::SendGathered)));
    assert!(machine.take_gathered() == 3 && write(&mut machine, b"d", &mut buffers).is_ok());
    assert!(!machine.interest().intersects(Ready::READ));
    machine.on_written(1);
    assert!(machine.interest().intersects(Ready::READ));
}

fn at(millis: u64) -> Instant {
    Instant::ZERO + Duration::from_millis(millis)
}

#[test]
fn progress_moves_a_limit_without_moving_the_alarm() {
    let (mut machine, _) = reading();
    machine.limits().set(StreamTimeout::Idle, Duration::from_secs(8));
    assert_eq!(machine.next_deadline(|| at(0)), Some(at(1000)), "the first look");
    machine.on_read(Ok(1), &Endpoint::Unnamed);
    assert_eq!(machine.next_deadline(|| at(300)), None);
    machine.limits().on_look(Untaken::default(), at(1000));
    assert_eq!(machine.next_deadline(|| at(1000)), Some(at(8300)), "nothing is left to look at");
}

#[test]
fn only_a_peer_that_takes_a_backlog_is_given_more_time_to_send() {
    // What the system holds at two looks, and what was written between them.
    for (first, written, second, is_progress) in [
        (90_000, 0, 80_000, true),
        (90_000, 20_000, 95_000, true),
        (90_000, 9, 90_009, false),
        (9, 0, 0, false),
    ] {
        let (mut machine, _) = reading();
        machine.limits().set(StreamTimeout::Read, Duration::from_secs(8));
        machine.next_deadline(|| at(0));
        machine.limits().on_look(Untaken::new(first, true), at(1000));
        machine.on_written(written);
        machine.limits().on_look(Untaken::new(second, true), at(2000));
        machine.next_deadline(|| at(2000));
        assert_eq!(machine.limits().passed(at(8000)).is_none(), is_progress, "{first} to {second}");
    }
}

#[test]
fn a_handshake_is_not_timed_while_it_waits_for_the_loop() {
    let mut machine = Machine::new(Stage::Handshaking, Shape::Socket);
    machine.next_deadline(|| at(0));
    assert!(machine.limits().suspend_handshake(at(4000)));
    assert_eq!(machine.limits().passed(at(60_000)), None);
    machine.limits().resume_handshake(at(64_000));
    assert_eq!(machine.next_deadline(|| at(64_000)), Some(at(70_000)));
}
