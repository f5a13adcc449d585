use std::collections::VecDeque;
use std::io;

use phaseloop::compat::Codec;
use phaseloop::{ErrorKind, Failure, Stream};
use tokio_util::bytes::BytesMut;
use tokio_util::codec::{Decoder, LengthDelimitedCodec, LinesCodec};

use crate::support::{Slot, Trace, complete, secs, settle, virtual_loop};

#[track_caller]
fn check<D>(make: fn() -> D, input: &[u8], messages: &[&str], end: Result<(), ErrorKind>)
where
    D: Decoder<Item: AsRef<[u8]>, Error: Into<Failure>> + 'static,
{
    for size in 1..=input.len() {
        let (lp, trace, verdict) = (&mut virtual_loop(), Trace::default(), Slot::new());
        let ((near, far), heard) = (Stream::pair(lp).unwrap(), trace.clone());
        near.on_message(lp, Codec::with_limit(make(), 12), move |_, message| {
            heard.push(String::from_utf8_lossy(message.as_ref()));
        });
        near.on_close(lp, verdict.callback());
        far.on_close(lp, |_, _| {});
        for chunk in input.chunks(size) {
            far.write(lp, chunk);
            settle(lp);
        }
        far.close(lp);
        lp.run().unwrap();
        assert_eq!(trace.take(), messages, "in reads of {size}");
        assert_eq!(verdict.take().map_err(|error| error.kind()), end, "in reads of {size}");
    }
}

/// Consumes all that it is given, and then hands its bytes out one at a time.
#[derive(Default)]
struct Hoarder(VecDeque<u8>);

impl Decoder for Hoarder {
    type Item = [u8; 1];
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<[u8; 1]>> {
        self.0.extend(buffer.split());
        Ok(self.0.pop_front().map(|byte| [byte]))
    }
}

#[test]
fn tokio_decoders_give_the_same_however_the_input_is_cut() {
    check(LinesCodec::new, b"one\r\n\ntwo", &["one", "", "two"], Ok(()));
    check(LinesCodec::new, b"one\nfar too long a line\n", &["one"], Err(ErrorKind::FrameTooLong));
    check(LinesCodec::new, b"one\n\xff\n", &["one"], Err(ErrorKind::InvalidData));
    check(LengthDelimitedCodec::new, b"\0\0\0\x02hi\0\0\0\0", &["hi", ""], Ok(()));
    check(LengthDelimitedCodec::new, b"\0\0\0\x02h", &[], Err(ErrorKind::InvalidData));
    check(Hoarder::default, b"abc", &["a", "b", "c"], Ok(()));
}

#[test]
fn what_a_codec_has_not_used_stays_for_the_next_reader() {
    let lp = &mut virtual_loop();
    let (near, far) = Stream::pair(lp).unwrap();
    far.write(lp, "one\ntwo\nthe rest");
    complete(lp, async move |task| {
        let lines = &mut Codec::new(LinesCodec::new());
        assert_eq!(task.read_message(near, lines).await?.unwrap(), "one");
        assert_eq!(task.read_message(near, lines).await?.unwrap(), "two");
        assert_eq!(task.read(near).await?.unwrap(), b"the rest");
        Ok(())
    });
}

#[test]
fn a_codec_takes_turns_with_other_reads_and_streams() {
    let lp = &mut virtual_loop();
    let [(alice, from_alice), (bob, from_bob)] = [(); 2].map(|()| Stream::pair(lp).unwrap());
    let long = "long".repeat(1000);
    alice.write(lp, format!("head\n\0\0\0\x04body{long}\nsecret\n"));
    bob.write(lp, &long);
    complete(lp, async move |task| {
        let lines = &mut Codec::new(LinesCodec::new());
        assert_eq!(task.read_message(from_alice, lines).await?.unwrap(), "head");
        assert_eq!(task.read_frame(from_alice, 80).await?.unwrap(), b"body");
        assert_eq!(task.read_message(from_alice, lines).await?.unwrap(), long);
        assert!(task.timeout(secs(1), task.read_message(from_bob, lines)).await.is_err());
        task.write(bob, "\n").await?;
        assert_eq!(task.read_message(from_bob, lines).await?.unwrap(), long);

        let frames = &mut Codec::new(LengthDelimitedCodec::new());
        task.write(bob, "\0\0\0\x02h").await?;
        assert!(task.timeout(secs(1), task.read_message(from_bob, frames)).await.is_err());
        task.write(bob, "i").await?;
        assert_eq!(task.read_message(from_bob, frames).await?.unwrap(), "hi");
        Ok(())
    });
}

/// Passes on a body of this many more bytes, one at a time, and marks its end.
struct Body(Option<usize>);

impl Decoder for Body {
    type Item = Vec<u8>;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Vec<u8>>> {
        let left = self.0.as_mut().filter(|_| !buffer.is_empty());
        Ok(left.map(|left| *left -= 1).map(|()| buffer.split_to(1).to_vec()))
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Vec<u8>>> {
        match self.0.take_if(|_| buffer.is_empty()) {
            Some(0) => Ok(Some("end".into())),
            Some(_) => Err(io::Error::other("truncated")),
            None => self.decode(buffer),
        }
    }
}

#[test]
fn a_codec_has_a_say_on_an_end_between_messages() {
    check(|| Body(Some(2)), b"ab", &["a", "b", "end"], Ok(()));
    check(|| Body(Some(3)), b"ab", &["a", "b"], Err(ErrorKind::InvalidData));
    let lp = &mut virtual_loop();
    let (near, far) = Stream::pair(lp).unwrap();
    complete(lp, async move |task| {
        let body = &mut Codec::new(Body(Some(2)));
        task.write(far, "a").await?;
        assert_eq!(task.read_message(near, body).await?.unwrap(), b"a");
        task.with(|lp| far.shutdown(lp)).await;
        let error = task.read_message(near, body).await.unwrap_err();
        assert!(error.to_string().contains("truncated"), "{error}");
        Ok(())
    });
}
