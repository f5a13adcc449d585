use std::io::{self, Read};
use std::net;

use phaseloop::compat::Io;
use phaseloop::tls::{Acceptor, Connector};
use phaseloop::{ErrorKind, Stream, StreamTimeout};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{
    assert_nothing_left, complete, real_loop, record_reports, secs, virtual_loop,
};

fn plenty() -> Vec<u8> {
    (0..=250).cycle().take(8 << 20).collect()
}

#[test]
fn tokio_and_futures_io_copy_both_ways_at_once_over_tls_in_bounded_memory() {
    let lp = &mut real_loop();
    complete(lp, async |task| {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        let acceptor = Acceptor::from_pem(made.cert.pem(), made.signing_key.serialize_pem())?;
        let mut incoming = task.listen("127.0.0.1:0").await?;
        let address = incoming.local_addr().unwrap();
        let echo = task.spawn(async move |task| {
            let conn = task.accept_tls(&acceptor, incoming.accept().await.unwrap()).await?;
            let (reader, mut writer) = futures_util::AsyncReadExt::split(task.io(conn));
            futures_util::io::copy(reader, &mut writer).await?;
            Ok(futures_util::AsyncWriteExt::close(&mut writer).await?)
        });
        let conn = task.connect_tls(&Connector::from_roots_pem(made.cert.pem())?, address).await?;
        let ((mut reader, mut writer), mut echoed) = (tokio::io::split(task.io(conn)), Vec::new());
        let send = async {
            let plenty = plenty();
            for chunk in plenty.chunks(1 << 20) {
                writer.write_all(chunk).await?;
                assert!(task.with(|lp| conn.queued_bytes(lp)).await < Some(400_000));
            }
            writer.shutdown().await
        };
        task.try_join(send, reader.read_to_end(&mut echoed)).await?;
        assert!(echoed == plenty());
        echo.await
    });
    assert_nothing_left(lp);
}

#[test]
fn it_outlives_the_future_that_made_it_and_closes_when_it_is_dropped() {
    let lp = &mut virtual_loop();
    complete(lp, async |task| {
        let made = task.spawn(async |task| {
            let (near, far) = task.with(Stream::pair).await?;
            Ok((task.io(near), task.io(far)))
        });
        let ((mut near, mut far), mut heard) = (made.await?, String::new());
        task.sleep(secs(1)).await;
        near.write_all(b"last words").await?;
        drop(near);
        far.read_to_string(&mut heard).await?;
        assert_eq!(heard, "last words");
        Ok(())
    });
    assert_nothing_left(lp);
}

#[test]
fn errors_reach_reads_and_writes_and_nothing_waits_for_ever() {
    let lp = &mut virtual_loop();
    complete(lp, async |task| {
        let kind = |result: io::Result<()>| result.unwrap_err().kind();
        let (near, far) = task.with(Stream::pair).await?;
        let mut io = task.io(near);
        let (sent, ()) = task.join(io.write_all(&plenty()), task.with(|lp| far.abort(lp))).await;
        assert!(matches!(kind(sent), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset));
        assert!(io.flush().await.is_err());

        let (near, _silent) = task.with(Stream::pair).await?;
        task.with(|lp| near.set_timeout(lp, StreamTimeout::Read, secs(5))).await;
        let mut io = task.io(near);
        io.shutdown().await?;
        assert_eq!(kind(io.write_all(b"late").await), io::ErrorKind::BrokenPipe);
        assert_eq!(kind(io.read_u8().await.map(drop)), io::ErrorKind::TimedOut);
        Ok(())
    });
    assert_nothing_left(lp);
}

#[test]
fn the_failure_of_its_future_is_a_reset_after_the_bytes_before_it() {
    let (lp, listener) = (&mut real_loop(), net::TcpListener::bind("127.0.0.1:0").unwrap());
    let (reports, address) = (record_reports(lp), listener.local_addr().unwrap());
    lp.spawn(async move |task| {
        task.io(task.connect(address).await?).write_all(b"half").await?;
        Err("the source failed".into())
    });
    lp.run().unwrap();
    let mut heard = Vec::new();
    let end = listener.accept().unwrap().0.read_to_end(&mut heard);
    assert_eq!((&*heard, end.unwrap_err().kind()), (&b"half"[..], io::ErrorKind::ConnectionReset));
    assert_eq!(reports.take().len(), 1);
}

#[test]
fn bytes_that_are_lost_after_its_drop_are_reported() {
    let lp = &mut virtual_loop();
    let (reports, (near, _deaf)) = (record_reports(lp), Stream::pair(lp).unwrap());
    let mut io = Io::new(lp, near);
    complete(lp, async move |task| {
        assert!(task.timeout(secs(1), io.write_all(&plenty())).await.is_err());
        Ok(())
    });
    assert!(matches!(&reports.take()[..], [report] if report.contains("bytes were not sent")));
}

#[test]
fn it_refuses_to_be_polled_outside_its_loop() {
    let lp = &mut virtual_loop();
    let near = Stream::pair(lp).unwrap().0;
    let mut io = Io::new(lp, near);
    complete(&mut virtual_loop(), async move |_| {
        let error = io.read_u8().await.unwrap_err().downcast::<phaseloop::Error>()?;
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        Ok(())
    });
}

#[test]
fn a_close_with_input_unread_is_no_end_of_input() {
    let lp = &mut virtual_loop();
    let (near, far) = Stream::pair(lp).unwrap();
    far.write(lp, "unread");
    far.shutdown(lp);
    complete(lp, async move |task| {
        let mut io = task.io(near);
        task.with(|lp| near.close(lp)).await;
        assert!(io.read_to_end(&mut Vec::new()).await.is_err());
        Ok(())
    });
}
