use std::io;
use std::time::Duration;

use super::{Consumer, Framing, Machine, Next, Refusal, Stage, StreamTimeout};
use crate::data::buffers::Buffers;
use crate::sys::{Endpoint, Ready, Shape};
use crate::time::Instant;

fn reading_lines() -> (Machine, Buffers) {
    let mut machine = Machine::new(Stage::Open, Shape::Socket);
    machine.start_reading(Consumer::Callback, Framing::lines(8));
    (machine, Buffers::default())
}

#[test]
fn half_a_line_is_delivered_at_an_end_but_not_at_a_reset() {
    for (read, is_last_line) in [(Ok(0), true), (Err(io::ErrorKind::ConnectionReset.into()), false)]
    {
        let (mut machine, _) = reading_lines();
        assert!(matches!(machine.next(b"ab", true), Next::Read));
        machine.on_read(read, &Endpoint::Unnamed);
        assert_eq!(matches!(machine.next(b"ab", true), Next::Deliver(_)), is_last_line);
    }
}

#[test]
fn a_full_queue_holds_input_back_and_gathering_never_fills_it() {
    let (mut machine, mut buffers) = reading_lines();
    machine.auto_pause = true;
    machine.set_high_water(4);
    assert!(machine.write(b"abc", &mut buffers).is_ok() && machine.gather() == Some(true));
    assert!(matches!(machine.write(b"d", &mut buffers), Err(Refusal::SendGathered)));
    assert!(machine.take_gathered() == 3 && machine.write(b"d", &mut buffers).is_ok());
    assert!(!machine.interest().intersects(Ready::READ));
    machine.on_written(1);
    assert!(machine.interest().intersects(Ready::READ));
}

#[test]
fn progress_moves_a_limit_without_moving_the_alarm() {
    let (at, (mut machine, _)) = (|n| Instant::ZERO + Duration::from_secs(n), reading_lines());
    machine.limits().set(StreamTimeout::Idle, Duration::from_secs(5));
    assert_eq!(machine.next_deadline(|| at(0)), Some(at(5)));
    machine.on_read(Ok(1), &Endpoint::Unnamed);
    assert_eq!(machine.next_deadline(|| at(3)), None);
    assert_eq!([7, 8].map(|n| machine.limits().passed(at(n))), [None, Some(StreamTimeout::Idle)]);
}
