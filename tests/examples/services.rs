//! `graceful`, `netcat`, `udp_echo`, `supervisor` and `multicore`.

use std::io::{BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::thread;

use crate::program::{Server, example, read_line, terminate};
use crate::support::PATIENCE;

fn ping(mut client: &TcpStream) {
    let mut reply = [0; 4];
    client.write_all(b"ping").and_then(|()| client.read_exact(&mut reply)).unwrap();
    assert_eq!(&reply, b"ping");
}

/// `graceful` after its first signal, and a client that it still serves.
fn shutting_down() -> (Server, TcpStream) {
    let mut server = Server::start("graceful", &[]);
    let client = server.connect();
    ping(&client);
    terminate(&server.child);
    let said = read_line(&mut BufReader::new(server.child.stderr.as_mut().unwrap()));
    assert_eq!(said, "shutting down");
    (server, client)
}

#[test]
fn graceful_stops_accepting_lets_a_client_finish_and_exits_with_0() {
    let (mut server, client) = shutting_down();
    assert!(TcpStream::connect(server.address).is_err());
    ping(&client);
    drop(client);
    assert!(server.child.wait().unwrap().success());
}

#[test]
fn graceful_resets_a_client_that_outstays_the_grace() {
    let (mut server, mut client) = shutting_down();
    assert_eq!(client.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
    assert!(server.child.wait().unwrap().success());
}

#[test]
fn graceful_dies_of_a_second_signal() {
    let (mut server, _client) = shutting_down();
    // The first few are taken for echoes of the one before.
    while server.child.try_wait().unwrap().is_none() {
        terminate(&server.child);
    }
    assert_eq!(server.child.wait().unwrap().signal(), Some(libc::SIGTERM));
}

#[test]
fn graceful_serves_an_inherited_socket_and_the_client_that_waited_on_it() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let early = TcpStream::connect(address).unwrap();
    let mut manager = Command::new("sh");
    manager.args(["-c", "LISTEN_PID=$$ LISTEN_FDS=1 exec \"$0\" 127.0.0.1:0 3<&0 </dev/null"]);
    manager.arg(example("graceful").get_program()).stdin(OwnedFd::from(listener));
    let mut child = manager.stdout(Stdio::piped()).spawn().unwrap();
    let stdout = BufReader::new(child.stdout.take().unwrap());
    let mut server = Server { child, stdout, address };
    assert_eq!(read_line(&mut server.stdout), format!("listening on {address}"));
    ping(&early);
}

fn netcat() -> (Child, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = example("netcat");
    command.arg(format!("localhost:{}", listener.local_addr().unwrap().port()));
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (peer, _) = listener.accept().unwrap();
    peer.set_read_timeout(Some(PATIENCE)).unwrap();
    (child, peer)
}

#[test]
fn netcat_sends_binary_input_half_closes_and_prints_the_late_reply() {
    let ((mut child, mut peer), mut sent) = (netcat(), vec![0; 16 << 20]);
    fastrand::Rng::with_seed(1).fill(&mut sent);
    let (mut stdin, sent) = (child.stdin.take().unwrap(), &sent);
    let output = thread::scope(|threads| {
        threads.spawn(move || stdin.write_all(sent).unwrap());
        threads.spawn(move || {
            let mut received = Vec::new();
            peer.read_to_end(&mut received).and_then(|_| peer.write_all(&received)).unwrap();
        });
        child.wait_with_output().unwrap()
    });
    assert!(output.status.success() && output.stdout == *sent, "{} bytes", output.stdout.len());
}

#[test]
fn netcat_goes_on_sending_after_the_server_has_half_closed() {
    let (mut child, mut peer) = netcat();
    peer.write_all(b"bye\n").and_then(|()| peer.shutdown(Shutdown::Write)).unwrap();
    assert_eq!(read_line(&mut BufReader::new(child.stdout.as_mut().unwrap())), "bye");
    child.stdin.take().unwrap().write_all(b"more").unwrap();
    assert_eq!(std::io::read_to_string(peer).unwrap(), "more");
    assert!(child.wait().unwrap().success());
}

#[test]
fn netcat_says_why_it_cannot_connect() {
    let output = example("netcat").arg("127.0.0.1").output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("and a port"), "{output:?}");
}

#[test]
fn udp_echo_returns_datagrams_of_any_size() {
    let (server, client) =
        (Server::start("udp_echo", &[]), UdpSocket::bind("127.0.0.1:0").unwrap());
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    for length in [0, 1, 9000] {
        let mut reply = [0; 10_000];
        client.send_to(&vec![7; length], server.address).unwrap();
        let count = client.recv(&mut reply).unwrap();
        assert_eq!(reply[..count], vec![7; length]);
    }
}

#[test]
fn supervisor_restarts_with_a_growing_wait_until_the_program_succeeds() {
    let folder = tempfile::tempdir().unwrap();
    let script = "printf x >>runs; test $(cat runs) = xxx";
    let output = example("supervisor").args(["sh", "-c", script]).current_dir(&folder).output();
    let output = output.unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    let ends: Vec<_> = log.lines().map(|line| line.rsplit(' ').next().unwrap()).collect();
    assert_eq!((output.status.success(), ends), (true, vec!["100ms", "200ms", "0"]), "{log}");
}

#[test]
fn supervisor_passes_sigterm_on_and_does_not_restart() {
    let mut command = example("supervisor");
    command.args(["sh", "-c", "echo up; exec cat"]).stdin(Stdio::piped());
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let _stdin = child.stdin.take();
    assert_eq!(read_line(&mut BufReader::new(child.stdout.as_mut().unwrap())), "up");
    terminate(&child);
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    assert_eq!(String::from_utf8_lossy(&output.stderr), "supervisor: signal: 15 (SIGTERM)\n");
}

#[test]
#[cfg(not(target_os = "macos"))]
fn multicore_spreads_clients_over_its_loops_and_stops_them_all() {
    let mut server = Server::start("multicore", &["3"]);
    (0..100).for_each(|_| ping(&server.connect()));
    terminate(&server.child);
    assert!(server.child.wait().unwrap().success());
    let log = std::io::read_to_string(server.child.stderr.take().unwrap()).unwrap();
    assert_eq!(log.lines().collect::<std::collections::BTreeSet<_>>().len(), 3, "{log}");
}
