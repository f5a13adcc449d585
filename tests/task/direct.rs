//! The direct forms, and what dropping them does.

use std::future::pending;
use std::net::Ipv4Addr;
use std::process::Command;
use std::sync::mpsc;

use futures_util::FutureExt;
use phaseloop::{
    Decoded, Decoder, ErrorKind, Failure, Lines, Loop, State, Stream, TcpListener, inspect,
};

use crate::complete;
use crate::support::{
    PATIENCE, Slot, assert_nothing_left, ms, real_loop, secs, spin_until, virtual_loop,
};

#[test]
fn files_jobs_children_and_names_take_borrowed_arguments() {
    let lp = &mut real_loop();
    complete(lp, async |task| {
        let (folder, text) = (tempfile::tempdir()?, String::from("some text"));
        let (first, second) = (folder.path().join("a/first"), folder.path().join("a/second"));
        task.create_dir_all(first.parent().unwrap()).await?;
        task.write_file(&first, &text).await?;
        task.rename(&first, &second).await?;
        assert_eq!(task.read_file(&first).await.unwrap_err().kind(), ErrorKind::NotFound);
        let file = task.open_file(&second).await?;
        assert_eq!(task.read_at(file, 5, 9).await?, b"text");
        assert_eq!(
            task.output(Command::new("cat").arg(&second), 80).await?.stdout,
            text.as_bytes()
        );
        assert_eq!(task.offload(|_| 6 * 7).await?, 42);
        assert_eq!(task.lookup(&format!("{}", Ipv4Addr::LOCALHOST)).await?, [Ipv4Addr::LOCALHOST]);
        assert_eq!(task.with(|_| &text[..4]).await, "some");
        Ok(())
    });
    assert_nothing_left(lp);
}

#[test]
fn nothing_starts_before_it_is_awaited_and_what_starts_is_listed_at_the_users_line() {
    let lp = &mut real_loop();
    complete(lp, async |task| {
        let (incoming, listened) = (task.listen("127.0.0.1:0").await?, line!());
        let (connecting, dialled) = (task.connect(incoming.local_addr().unwrap()), line!());
        let (opening, opened) = (task.open_file("Cargo.toml"), line!());
        let places = |lp: &mut Loop| Vec::from_iter(lp.handles().map(|it| it.to_string()));
        assert!(!task.with(places).await.concat().contains("stream"));
        task.try_join(connecting, opening).await?;
        let places = task.with(places).await.join("\n");
        for (kind, line) in [("listener", listened), ("stream", dialled), ("file", opened)] {
            assert!(places.contains(&format!("{kind} at {}:{line}:", file!())), "{places}");
        }
        assert!(!places.contains("src/"), "{places}");
        Ok(())
    });
}

#[test]
fn a_timeout_stops_a_connect_a_job_and_a_child() {
    let lp = &mut real_loop();
    lp.set_resolver(|lp, _, answer| lp.set_timeout(secs(3600), |_| drop(answer)));
    complete(lp, async |task| {
        let connecting = task.timeout(ms(1), task.connect("silent.test:80"));
        assert_eq!(connecting.await.unwrap_err().kind(), ErrorKind::TimedOut);
        assert!(
            task.timeout(ms(1), task.output(Command::new("sleep").arg("3600"), 80)).await.is_err()
        );
        let (begins, begun) = mpsc::channel();
        let mut job = Box::pin(task.offload(move |cancellation| {
            begins.send(()).unwrap();
            while !cancellation.is_requested() {}
        }));
        assert!(job.as_mut().now_or_never().is_none());
        begun.recv()?;
        assert!(task.timeout(ms(1), job).await.is_err());
        // The end of the future would not stop the child or the job.
        assert!(task.with(|lp| lp.handles().all(|it| it.kind != "timeout")).await);
        Ok(())
    });
    assert_nothing_left(lp);
}

#[test]
fn a_timeout_counts_input_that_came_while_the_loop_was_busy() {
    let lp = &mut virtual_loop();
    let (near, far) = Stream::pair(lp).unwrap();
    lp.set_immediate(move |lp| {
        far.write(lp, "in time\n");
        lp.block_for(secs(9));
    });
    complete(lp, async move |task| {
        assert_eq!(task.timeout(secs(1), task.read_line(near, 80)).await??.unwrap(), "in time");
        Ok(())
    });
}

#[test]
fn a_try_join_runs_both_at_once_and_drops_the_other_at_an_error() {
    complete(&mut virtual_loop(), async |task| {
        let began = task.with(|lp| lp.now()).await;
        let after = async |seconds, result: Result<u8, &'static str>| {
            task.sleep(secs(seconds)).await;
            result
        };
        assert_eq!(task.join(after(2, Ok(1)), after(1, Err("no"))).await, (Ok(1), Err("no")));
        assert_eq!(task.try_join(after(2, Ok(1)), after(1, Ok(2))).await?, (1, 2));
        let failure = task.try_join(after(60, Ok(1)), after(1, Err("no"))).await.unwrap_err();
        assert!(failure.to_string().starts_with(&format!("no, at {}", file!())));
        assert_eq!(task.with(|lp| (lp.now() - began, lp.handles().count())).await, (secs(5), 2));
        Ok(())
    });
}

/// Each byte is a message, which is the sum of all so far.
struct Sums(u8);

impl Decoder for Sums {
    type Message<'a> = u8;

    fn decode(&mut self, input: &[u8]) -> Decoded<u8> {
        self.0 = self.0.checked_add(input[0]).ok_or("too much")?;
        Ok(Some((self.0, 1)))
    }
}

#[test]
fn a_decoder_keeps_its_state_between_reads_and_its_error_is_the_reads() {
    let lp = &mut virtual_loop();
    let (near, far) = Stream::pair(lp).unwrap();
    far.write(lp, [1, 2, 255]);
    complete(lp, async move |task| {
        let sums = &mut Sums(0);
        assert_eq!(task.read_message(near, sums).await?, Some(1));
        assert_eq!(task.read_message(near, sums).await?, Some(3));
        let error = task.read_message(near, sums).await.unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidData && error.to_string().contains("too much"));
        Ok(())
    });
}

#[test]
fn a_read_that_timed_out_leaves_its_input_for_a_read_of_any_kind() {
    let lp = &mut virtual_loop();
    let (near, far) = Stream::pair(lp).unwrap();
    far.write(lp, "\0\0\0\x09ab\ncd");
    complete(lp, async move |task| {
        assert!(task.timeout(secs(1), task.read_frame(near, 80)).await.is_err());
        assert_eq!(task.read_line(near, 80).await?.unwrap(), "\0\0\0\x09ab");
        assert!(task.timeout(secs(1), task.read_line(near, 80)).await.is_err());
        Ok(())
    });
    complete(lp, async move |task| {
        assert_eq!(task.read(near).await?.unwrap(), b"cd");
        Ok(())
    });
}

#[test]
fn a_future_obeys_back_pressure_between_messages() {
    let lp = &mut real_loop();
    let (received, most) = (State::new(lp, 0), State::new(lp, 0));
    let listener = TcpListener::bind(lp, "127.0.0.1:0", move |lp, conn| {
        lp.spawn(async move |task| {
            while task.read_line(conn, 80).await?.is_some() {
                task.with(|lp| conn.write(lp, [0; 100_000])).await;
                task.with(|lp| lp[most] = lp[most].max(conn.queued_bytes(lp).unwrap())).await;
            }
            Ok(())
        })
    });
    let listener = listener.unwrap();
    let client =
        Stream::connect(lp, listener.local_addr(lp).unwrap(), move |lp, _| listener.unref(lp));
    client.write(lp, "get\n".repeat(1000));
    client.shutdown(lp);
    client.on_data(lp, move |lp, bytes| lp[received] += bytes.len());
    lp.run().unwrap();
    assert!(lp[received] == 100_000_000 && lp[most] < 200_000, "{} {}", lp[received], lp[most]);
}

#[test]
fn an_accept_loop_ends_at_a_drain_and_its_clients_are_still_served() {
    let (lp, address) = (&mut real_loop(), Slot::new());
    let (announce, accepted) = (address.callback(), State::new(lp, 0));
    lp.spawn(async move |task| {
        let mut incoming = task.listen("127.0.0.1:0").await?;
        task.with(|lp| announce(lp, incoming.local_addr().unwrap())).await;
        assert!(task.timeout(ms(0), incoming.accept()).await.is_err());
        task.with(|lp| lp[accepted] += 1).await;
        while let Some(conn) = incoming.accept().await {
            task.with(|lp| lp[accepted] += 1).await;
            task.spawn(async move |task| {
                while let Some(line) = task.read_line(conn, 80).await? {
                    task.write(conn, line).await?;
                }
                Ok(())
            });
        }
        Ok(())
    });
    spin_until(lp, |lp| lp[accepted] == 1);
    let address = address.take();
    let [polite, rude] = [(); 2].map(|()| Stream::connect(lp, address, |_, it| it.unwrap()));
    spin_until(lp, |lp| lp[accepted] == 3);
    lp.root_scope().drain(lp, secs(60));
    spin_until(lp, |lp| lp.handles().all(|it| it.kind != "listener" && it.kind != "pending"));
    lp.run_for(ms(1)).unwrap();
    // Its future's error is a hang-up, which the strict hook must not hear of.
    rude.abort(lp);
    let echoed = State::new(lp, Vec::new());
    polite.on_data(lp, move |lp, bytes| lp[echoed].extend_from_slice(bytes));
    polite.write(lp, "still here\n");
    polite.shutdown(lp);
    lp.run().unwrap();
    assert_eq!(lp[echoed], b"still here");
    assert_nothing_left(lp);
}

#[test]
fn a_wait_for_a_drain_ends_at_one_and_leaves_nothing_when_it_loses() {
    let lp = &mut virtual_loop();
    lp.set_timeout(secs(100), |lp| lp.root_scope().drain(lp, secs(1)));
    complete(lp, async |task| {
        while task.timeout(secs(3), task.draining()).await.is_err() {
            assert!(task.with(|lp| inspect::handles(lp).len()).await < 8);
        }
        task.draining().await;
        Ok(())
    });
}

#[test]
fn a_read_that_timed_out_stands_in_no_other_readers_way() {
    let lp = &mut virtual_loop();
    let (near, far) = Stream::pair(lp).unwrap();
    complete(lp, async move |task| {
        assert!(task.timeout(secs(1), task.read_line(near, 80)).await.is_err());
        let other = task.spawn(async move |task| Ok(task.read_line(near, 80).await?));
        task.sleep(secs(1)).await;
        task.write(far, "one\n").await?;
        assert_eq!(other.await?.unwrap(), "one");

        let lines = &mut Lines::new(80);
        task.write(far, "unfinished").await?;
        assert!(
            task.timeout(secs(1), task.read_message_with(near, lines, str::len)).await.is_err()
        );
        task.with(|lp| near.on_data(lp, |_, _| {})).await;
        task.sleep(secs(1)).await;
        let read = task.read_message_with(near, lines, str::to_owned);
        assert_eq!(
            task.try_join(read, task.write(far, "a\nb\nc\nd\ne\nf\n")).await?.0.unwrap(),
            "a"
        );
        Ok(())
    });
}

#[test]
fn a_timeout_or_a_failed_join_resets_what_was_connected_inside_it() {
    let lp = &mut real_loop();
    complete(lp, async |task| {
        let mut incoming = task.listen("127.0.0.1:0").await?;
        let address = incoming.local_addr().unwrap();
        let kept = task.timeout(PATIENCE, task.connect(address)).await??;
        let its_peer = incoming.accept().await.unwrap();
        for is_join in [false, true] {
            let mut peer = None;
            let ask = async {
                let conn = task.timeout(PATIENCE, task.connect(address)).await??;
                peer = incoming.accept().await;
                if is_join {
                    return Err(Failure::from("it has failed"));
                }
                Ok(task.read(conn).await?)
            };
            if is_join {
                task.try_join(ask, pending::<Result<(), Failure>>()).await.unwrap_err();
            } else {
                task.timeout(ms(200), ask).await.unwrap_err();
            }
            let read = task.timeout(PATIENCE, task.read(peer.unwrap())).await?;
            assert_eq!(read.unwrap_err().kind(), ErrorKind::ConnectionReset);
        }
        task.write(kept, "still here").await?;
        assert_eq!(task.read(its_peer).await?.unwrap(), b"still here");
        Ok(())
    });
}
