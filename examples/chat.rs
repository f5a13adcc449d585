//! `chat [ADDRESS]`: each line that a client sends goes to all the others.

use std::collections::HashSet;

use bpaf::{Parser, positional};
use phaseloop::{Failure, Loop, State, Stream, TcpListener};

const LONGEST_LINE: usize = 16 * 1024;
/// A member that falls this far behind is disconnected, so that it cannot hold the room back.
const LONGEST_BACKLOG: usize = 4 * 1024 * 1024;

type Room = State<HashSet<Stream>>;

fn main() -> Result<(), Failure> {
    let address = positional("ADDRESS").fallback("127.0.0.1:7001".to_owned()).run();
    let lp = &mut Loop::new()?;
    let room = Room::new(lp, HashSet::new());
    let mut guests = 0u64;
    let listener = TcpListener::bind(lp, address, move |lp, conn| {
        guests += 1;
        join(lp, room, conn, guests);
    })?;
    println!("listening on {}", listener.local_addr(lp).ok_or("no address")?);
    Ok(lp.run()?)
}

fn join(lp: &mut Loop, room: Room, conn: Stream, guest: u64) {
    lp[room].insert(conn);
    conn.set_write_limit(lp, LONGEST_BACKLOG);
    conn.write(lp, format!("* you are guest{guest}\n"));
    tell_others(lp, room, conn, &format!("* guest{guest} joined\n"));
    conn.on_line(lp, LONGEST_LINE, move |lp, line| {
        // Control characters would let one member write on the others' terminals.
        let line = line.replace(|c: char| c.is_control() && c != '\t', "\u{fffd}");
        tell_others(lp, room, conn, &format!("guest{guest}: {line}\n"));
    });
    conn.on_close(lp, move |lp, result| {
        if let Err(error) = result {
            eprintln!("guest{guest}: {error}");
        }
        lp[room].remove(&conn);
        tell_others(lp, room, conn, &format!("* guest{guest} left\n"));
    });
}

fn tell_others(lp: &mut Loop, room: Room, speaker: Stream, message: &str) {
    room.with(lp, |lp, members| {
        for &member in members.iter() {
            if member != speaker && !member.is_closed(lp) {
                member.write(lp, message);
            }
        }
    });
}
