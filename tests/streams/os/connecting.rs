use phaseloop::{ErrorKind, Stream};

use crate::kit::*;
use crate::support::real_loop;

#[test]
fn a_refusal_comes_through_the_callback_and_fails_early_writes() {
    let lp = &mut real_loop();
    let ((_held, address), dialled) = (super::bound_socket(), Slot::new());
    let client = Stream::connect(lp, address, dialled.callback());
    let written = writing(lp, client, "early");
    assert!(!dialled.is_set());
    finish(lp);
    let expected = format!("connect {address}: connection refused (5 bytes were not sent)");
    assert_eq!(dialled.error().to_string(), expected);
    assert_eq!(written.kind(), ErrorKind::ConnectionRefused);
}

#[test]
fn a_missing_socket_file_comes_through_the_callback() {
    let (lp, dialled) = (&mut real_loop(), Slot::new());
    Stream::connect_unix(lp, socket_path(), dialled.callback());
    assert!(!dialled.is_set());
    finish(lp);
    assert_eq!(dialled.kind(), ErrorKind::NotFound);
}

/// Linux lets one more client wait than the backlog says, and ignores the SYN of the next.
#[cfg(target_os = "linux")]
mod to_a_full_backlog {
    use phaseloop::{ListenOptions, Loop, StreamTimeout, TcpListener, UnixListener};

    use super::*;
    use crate::support::virtual_loop;

    fn hanging(lp: &mut Loop) -> (Stream, Slot<Result<Stream, phaseloop::Error>>) {
        let options = ListenOptions::new().backlog(0);
        let listener = TcpListener::bind_with(lp, "127.0.0.1:0", options, echo).unwrap();
        listener.pause(lp);
        let address = listener.local_addr(lp).unwrap();
        drop(crate::os::std_client(address));
        crate::os::intercept::wait_readable(listener.raw_fd(lp).unwrap());
        let dialled = Slot::new();
        (Stream::connect(lp, address, dialled.callback()), dialled)
    }

    #[test]
    fn a_tcp_connect_waits_until_its_timeout() {
        let lp = &mut virtual_loop();
        let (client, dialled) = hanging(lp);
        client.set_timeout(lp, StreamTimeout::Connect, secs(3));
        client.set_timeout(lp, StreamTimeout::Idle, secs(1));
        let began = lp.now();
        lp.run().unwrap();
        let error = dialled.error();
        assert_eq!((error.kind(), error.operation()), (ErrorKind::TimedOut, "connect"));
        assert_eq!(lp.now() - began, secs(3));
    }

    #[test]
    fn a_close_with_writes_gives_up_on_the_connect_at_the_flush_limit() {
        let lp = &mut virtual_loop();
        let (client, dialled) = hanging(lp);
        client.write(lp, "early");
        client.close(lp);
        let began = lp.now();
        lp.run().unwrap();
        let error = dialled.error();
        assert_eq!((error.kind(), unsent(&error)), (ErrorKind::TimedOut, 5));
        assert_eq!(lp.now() - began, secs(30));
    }

    fn crowd(lp: &mut Loop) -> (UnixListener, [Slot<Result<Stream, phaseloop::Error>>; 10]) {
        let (path, options) = (socket_path(), ListenOptions::new().backlog(2));
        let listener = UnixListener::bind_with(lp, &path, options, echo).unwrap();
        listener.pause(lp);
        let dialled = [(); 10].map(|()| Slot::new());
        dialled.iter().for_each(|slot| _ = Stream::connect_unix(lp, &path, slot.callback()));
        (listener, dialled)
    }

    #[test]
    fn a_unix_connect_waits_for_room() {
        let lp = &mut virtual_loop();
        let (listener, dialled) = crowd(lp);
        lp.set_timeout(crate::support::ms(200), move |lp| listener.resume(lp));
        lp.run_for(secs(1)).unwrap();
        dialled.iter().for_each(|slot| _ = slot.take().unwrap());
        assert_eq!(listener.connections(lp), Some(10));
    }

    #[test]
    fn a_unix_connect_gives_up_after_two_minutes() {
        let lp = &mut virtual_loop();
        let ((_, dialled), began) = (crowd(lp), lp.now());
        lp.run().unwrap();
        let error = dialled[9].error();
        assert_eq!((error.kind(), (lp.now() - began).as_secs()), (ErrorKind::TimedOut, 120));
        assert!(error.to_string().contains("backlog is full"), "{error}");
    }
}
