//! `kv`, under clients that are hard on it. `.ci/example-peers` compares it with Redis.

use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;

use crate::program::{Server, read_line, terminate};

fn ask(client: &mut BufReader<TcpStream>, command: &str) -> String {
    client.get_mut().write_all(format!("{command}\r\n").as_bytes()).unwrap();
    read_line(client)
}

#[test]
fn a_thousand_pipelined_gets_of_100_kb_all_arrive() {
    let server = Server::start("kv", &[]);
    let client = &mut BufReader::new(server.connect());
    let set = format!("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$100000\r\n{}", "v".repeat(100_000));
    assert_eq!(ask(client, &set), "+OK");
    client.get_mut().write_all(("GET k\r\n".repeat(1000) + "QUIT\r\n").as_bytes()).unwrap();
    let each = "$100000\r\n".len() + 100_000 + 2;
    assert_eq!(io::copy(client, &mut io::sink()).unwrap() as usize, 1000 * each + "+OK\r\n".len());
}

#[test]
fn a_malformed_command_is_answered_after_the_one_before_it() {
    let server = Server::start("kv", &[]);
    let (mut client, mut replies) = (server.connect(), String::new());
    client.write_all(b"INCR n\r\n*1\r\n!oops\r\nINCR n\r\n").unwrap();
    client.read_to_string(&mut replies).unwrap();
    assert_eq!(replies, ":1\r\n-ERR Protocol error: expected '$', got '!'\r\n");
}

#[test]
fn a_job_is_not_given_to_a_blocked_client_that_has_gone() {
    let server = Server::start("kv", &[]);
    let producer = &mut BufReader::new(server.connect());
    // Unread input turns a close into a reset.
    for (round, is_reset) in (1..=20).zip([false, true].into_iter().cycle()) {
        let mut worker = server.connect();
        worker.write_all(format!("PING\r\nBLPOP jobs{round} 0\r\nPING\r\n").as_bytes()).unwrap();
        let pong = if is_reset { worker.peek(&mut [0; 7]) } else { worker.read(&mut [0; 7]) };
        assert_eq!(pong.unwrap(), 7);
        drop(worker);
        assert_eq!(ask(producer, &format!("RPUSH jobs{round} job")), ":1");
        assert_eq!(ask(producer, &format!("LLEN jobs{round}")), ":1", "in round {round}");
    }
}

#[test]
fn it_exits_at_sigterm_with_clients_that_are_idle_blocked_or_subscribed() {
    let mut server = Server::start("kv", &[]);
    let commands = ["SET k v EX 3600", "PING\r\nBLPOP jobs 3600", "SUBSCRIBE news"];
    let _clients = commands.map(|command| {
        let mut client = BufReader::new(server.connect());
        assert!(!ask(&mut client, command).starts_with('-'));
        client
    });
    terminate(&server.child);
    assert!(server.child.wait().unwrap().success());
    // A drain whose grace ran out would say so.
    assert_eq!(io::read_to_string(server.child.stderr.take().unwrap()).unwrap(), "");
}
