//! No input makes the framing panic, no cut changes what it reads, and it reads what it writes.

#![no_main]

#[allow(dead_code, unused_imports)]
#[path = "../../src/http/proto/wire/mod.rs"]
mod wire;

use wire::{Decoder, Encoder, Flaw, Framing, HeadReader, Output};

const MAX_HEAD: usize = 200;

type ReadHead = fn(&mut HeadReader, &[u8]) -> Result<(usize, Option<(String, Framing)>), Flaw>;

const REQUEST: ReadHead = |reader, input| {
    let (used, head) = reader.request(input, MAX_HEAD)?;
    Ok((used, head.map(|head| (format!("{head:?}"), head.framing))))
};

const RESPONSE: ReadHead = |reader, input| {
    let (used, head) = reader.response(input, MAX_HEAD, &http::Method::GET)?;
    Ok((used, head.map(|head| (format!("{head:?}"), head.framing))))
};

#[derive(Debug, Default, PartialEq)]
struct Seen {
    heads: Vec<String>,
    bodies: Vec<u8>,
    ends: usize,
    flaw: Option<Flaw>,
}

fn read(input: &[u8], piece: usize, read_head: ReadHead, mut body: Option<Decoder>) -> Seen {
    let (mut seen, mut reader, mut unread) = (Seen::default(), HeadReader::default(), Vec::new());
    // A flaw in an unfinished line may be found only when that line ends.
    let outcome = input.chunks(piece).chain([&b"\n"[..]]).try_for_each(|fresh| {
        unread.extend_from_slice(fresh);
        loop {
            if let Some(mut decoder) = body.take_if(|decoder| decoder.is_done()) {
                seen.heads.extend(decoder.take_trailers()?.map(|fields| format!("{fields:?}")));
                seen.ends += 1;
            }
            if let Some(decoder) = &mut body {
                let (used, data) = decoder.decode(&unread)?;
                seen.bodies.extend_from_slice(data);
                if unread.drain(..used).count() == 0 {
                    return Ok(());
                }
            } else {
                let (used, head) = read_head(&mut reader, &unread)?;
                unread.drain(..used);
                let Some((head, framing)) = head else { return Ok(()) };
                seen.heads.push(head);
                body = Some(Decoder::new(framing));
            }
        }
    });
    Seen { flaw: outcome.err(), ..seen }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&piece, input)) = data.split_first() else { return };
    let (piece, chunked) = (usize::from(piece % 32) + 1, Some(Decoder::new(Framing::Chunked)));
    for (head, body) in [(REQUEST, None), (RESPONSE, None), (REQUEST, chunked.clone())] {
        assert_eq!(read(input, piece, head, body.clone()), read(input, usize::MAX, head, body));
    }
    let (mut encoder, mut encoded) = (Encoder(Framing::Chunked), Vec::new());
    for data in input.chunks(piece) {
        let mut output = Output::reusing(Vec::new());
        encoder.encode(data, &mut output).unwrap();
        output.send(|bytes| encoded.extend_from_slice(bytes));
    }
    encoder.finish(None, &mut encoded).unwrap();
    let expected = Seen { bodies: input.to_vec(), ends: 1, ..Seen::default() };
    assert_eq!(read(&encoded, 7, REQUEST, chunked), expected);
});
