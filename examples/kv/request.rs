//! Commands, as RESP arrays or as typed lines. One takes at most 16 MiB, a decoder's default limit.

use std::borrow::Cow;
use std::ops::Range;

use phaseloop::{Decoded, Decoder};

const LONGEST_LINE: usize = 64 * 1024;
const USUAL_WORDS: usize = 8;

pub(crate) type Word<'a> = Cow<'a, [u8]>;
type Flaw = String;

/// It remembers how far it has come in an array, which may arrive over many reads.
#[derive(Default)]
pub(crate) struct Requests {
    words: Vec<Range<usize>>,
}

impl Decoder for Requests {
    /// Bad input is a message too, so that the client can be told what is wrong with it.
    type Message<'a> = Result<Vec<Word<'a>>, Flaw>;

    fn decode<'a>(&mut self, input: &'a [u8]) -> Decoded<Self::Message<'a>> {
        let found = if input[0] == b'*' { self.array(input) } else { inline(input) };
        Ok(match found {
            Ok(found) => found.map(|(words, length)| (Ok(words), length)),
            Err(flaw) => Some((Err(flaw), input.len())),
        })
    }

    /// A client may leave in the middle of a command.
    fn decode_last<'a>(&mut self, input: &'a [u8]) -> Decoded<Self::Message<'a>> {
        self.decode(input)
    }
}

impl Requests {
    /// `*2\r\n$3\r\nGET\r\n$1\r\nk\r\n`
    fn array<'a>(&mut self, input: &'a [u8]) -> Result<Option<(Vec<Word<'a>>, usize)>, Flaw> {
        let Some((header, header_length)) = line(input)? else { return Ok(None) };
        let count = number(&header[1..]).ok_or("invalid multibulk length")?;
        let mut at = self.words.last().map_or(header_length, |word| word.end + 2);
        while (self.words.len() as i64) < count {
            let Some((header, header_length)) = line(&input[at..])? else { return Ok(None) };
            let [b'$', digits @ ..] = header else {
                return Err(format!("expected '$', got '{}'", char::from(input[at])));
            };
            let length = number(digits).and_then(|length| usize::try_from(length).ok());
            let length = length.filter(|&it| it < self.limit()).ok_or("invalid bulk length")?;
            let start = at + header_length;
            at = start + length + 2;
            if at > input.len() {
                return Ok(None);
            }
            self.words.push(start..start + length);
        }
        let words = self.words.drain(..).map(|word| input[word].into()).collect();
        self.words.shrink_to(USUAL_WORDS);
        Ok(Some((words, at)))
    }
}

/// `SET greeting "hello world"\r\n`
fn inline(input: &[u8]) -> Result<Option<(Vec<Word<'_>>, usize)>, Flaw> {
    let Some((mut rest, length)) = line(input)? else { return Ok(None) };
    let mut words = Vec::new();
    while let trimmed @ [first, ..] = rest.trim_ascii_start() {
        let word;
        (word, rest) = if matches!(first, b'"' | b'\'') {
            quoted(&trimmed[1..], *first).ok_or("unbalanced quotes in request")?
        } else {
            let end = trimmed.iter().position(u8::is_ascii_whitespace).unwrap_or(trimmed.len());
            (trimmed[..end].into(), &trimmed[end..])
        };
        words.push(word);
    }
    Ok(Some((words, length)))
}

/// Gives the word, and what follows its closing quote.
fn quoted(mut rest: &[u8], quote: u8) -> Option<(Word<'static>, &[u8])> {
    let hex = |digit: &u8| char::from(*digit).to_digit(16).map(|value| value as u8);
    let mut word = Vec::new();
    loop {
        let (byte, length) = match (quote, rest) {
            (_, [last, after @ ..]) if *last == quote => {
                let is_apart = after.first().is_none_or(u8::is_ascii_whitespace);
                return is_apart.then_some((word.into(), after));
            }
            (b'"', [b'\\', b'x', a, b, ..]) if let (Some(a), Some(b)) = (hex(a), hex(b)) => {
                (a * 16 + b, 4)
            }
            (b'"', [b'\\', b'n', ..]) => (b'\n', 2),
            (b'"', [b'\\', b'r', ..]) => (b'\r', 2),
            (b'"', [b'\\', b't', ..]) => (b'\t', 2),
            (b'"', [b'\\', escaped, ..]) | (_, [b'\\', escaped @ b'\'', ..]) => (*escaped, 2),
            _ => (*rest.first()?, 1),
        };
        word.push(byte);
        rest = &rest[length..];
    }
}

/// The first line without its ending, and its length with that.
#[inline]
fn line(input: &[u8]) -> Result<Option<(&[u8], usize)>, Flaw> {
    match input[..input.len().min(LONGEST_LINE)].iter().position(|&byte| byte == b'\n') {
        Some(end) => Ok(Some((input[..end].strip_suffix(b"\r").unwrap_or(&input[..end]), end + 1))),
        None if input.len() < LONGEST_LINE => Ok(None),
        None => Err("too big inline request".into()),
    }
}

/// Redis takes no plus sign, and no zeroes in front.
pub(crate) fn number(digits: &[u8]) -> Option<i64> {
    let is_plain = matches!(digits, b"0" | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]);
    let (sign, digits) = digits.strip_prefix(b"-").map_or((1, digits), |rest| (-1, rest));
    let append = |sum: i64, &digit: &u8| {
        sum.checked_mul(10)?.checked_add(sign * i64::from(char::from(digit).to_digit(10)?))
    };
    digits.iter().try_fold(0, append).filter(|_| is_plain)
}
