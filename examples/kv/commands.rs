//! What each command does. The errors have Redis's wording, since its clients match on that.

use std::time::Duration;

use phaseloop::{Loop, State, Stream};

use crate::reply::Reply::{self, Bytes, List, NoBytes, NoList, Number, Status};
use crate::request::{Word, number};
use crate::store::{Store, Value};

const COMMANDS: [&str; 12] = [
    "ping",
    "echo",
    "quit",
    "get",
    "set",
    "del",
    "incr",
    "rpush",
    "llen",
    "blpop",
    "subscribe",
    "publish",
];
const WRONG_TYPE: &str = "WRONGTYPE Operation against a key holding the wrong kind of value";
const NOT_A_NUMBER: &str = "ERR value is not an integer or out of range";

/// The error is sent as the reply.
type Done = Result<(), String>;

#[derive(Clone, Copy)]
pub(crate) struct Client {
    pub(crate) conn: Stream,
    pub(crate) store: State<Store>,
}

impl Client {
    pub(crate) fn execute(self, lp: &mut Loop, words: &[Word]) {
        let [name, arguments @ ..] = words else { return };
        let done = match COMMANDS.iter().find(|it| it.as_bytes().eq_ignore_ascii_case(name)) {
            Some(name) => self.store.with(lp, |lp, store| self.run(lp, store, name, arguments)),
            None => Err(unknown(name, arguments)),
        };
        if let Err(error) = done {
            Reply::Error(error).send(lp, self.conn);
        }
    }

    fn run(self, lp: &mut Loop, store: &mut Store, name: &str, arguments: &[Word]) -> Done {
        let keys = if matches!(name, "del" | "blpop") { arguments.len() } else { 1 };
        arguments.iter().take(keys).for_each(|key| store.remove_if_expired(lp, key));
        match (name, arguments) {
            ("subscribe", [_, ..]) => arguments.iter().try_for_each(|channel| {
                let count = store.subscribe(self.conn, channel) as i64;
                self.reply(lp, List(&[Bytes(b"subscribe"), Bytes(channel), Number(count)]))
            }),
            ("quit", _) => self.reply(lp, Status("OK")).map(|()| self.conn.close(lp)),
            ("ping", [] | [_]) if store.is_subscriber(self.conn) => self
                .reply(lp, List(&[Bytes(b"pong"), Bytes(arguments.first().map_or(b"", |it| it))])),
            _ if store.is_subscriber(self.conn) => Err(format!(
                "ERR Can't execute '{name}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / \
                 RESET are allowed in this context"
            )),
            ("ping", []) => self.reply(lp, Status("PONG")),
            ("ping" | "echo", [text]) => self.reply(lp, Bytes(text)),
            ("get", [key]) => match store.values.get(&**key) {
                Some(Value::Text(text)) => self.reply(lp, Bytes(text)),
                Some(Value::List(_)) => Err(WRONG_TYPE.into()),
                None => self.reply(lp, NoBytes),
            },
            ("set", [key, text, options @ ..]) => {
                self.set(lp, store, key, text, lifetime(options)?)
            }
            ("del", [_, ..]) => {
                let removed = arguments.iter().filter(|key| store.remove(lp, key)).count();
                self.reply(lp, Number(removed as i64))
            }
            ("incr", [key]) => self.increment(lp, store, key),
            ("rpush", [key, items @ ..]) if !items.is_empty() => self.push(lp, store, key, items),
            ("llen", [key]) => match store.values.get(&**key) {
                Some(Value::List(list)) => self.reply(lp, Number(list.len() as i64)),
                Some(Value::Text(_)) => Err(WRONG_TYPE.into()),
                None => self.reply(lp, Number(0)),
            },
            ("blpop", [keys @ .., seconds]) if !keys.is_empty() => {
                self.pop_or_wait(lp, store, keys, patience(seconds)?)
            }
            ("publish", [channel, text]) => {
                let mut reached = 0;
                for conn in store.subscribers(channel) {
                    // One that does not read is cut off when 64 MiB are waiting for it.
                    if !conn.is_closed(lp) {
                        List(&[Bytes(b"message"), Bytes(channel), Bytes(text)]).send(lp, conn);
                        reached += 1;
                    }
                }
                self.reply(lp, Number(reached))
            }
            _ => Err(format!("ERR wrong number of arguments for '{name}' command")),
        }
    }

    fn reply(self, lp: &mut Loop, reply: Reply) -> Done {
        reply.send(lp, self.conn);
        Ok(())
    }

    fn set(
        self,
        lp: &mut Loop,
        store: &mut Store,
        key: &[u8],
        text: &[u8],
        lifetime: Option<Duration>,
    ) -> Done {
        store.set(lp, key, Value::Text(text.to_vec()));
        if let Some(lifetime) = lifetime {
            let doomed = key.to_vec();
            let expire =
                move |lp: &mut Loop| _ = self.store.with(lp, |lp, it| it.remove(lp, &doomed));
            // It is the store's and not this client's, so it does not matter how the client leaves.
            store.expiries.insert(key.to_vec(), lp.shared(|lp| lp.set_timeout(lifetime, expire)));
        }
        self.reply(lp, Status("OK"))
    }

    fn increment(self, lp: &mut Loop, store: &mut Store, key: &[u8]) -> Done {
        let value = store.values.entry(key.to_vec()).or_insert(Value::Text(b"0".into()));
        let Value::Text(text) = value else { return Err(WRONG_TYPE.into()) };
        let sum = number(text).ok_or(NOT_A_NUMBER)?.checked_add(1);
        let sum = sum.ok_or("ERR increment or decrement would overflow")?;
        *text = sum.to_string().into();
        self.reply(lp, Number(sum))
    }

    fn push(self, lp: &mut Loop, store: &mut Store, key: &[u8], items: &[Word]) -> Done {
        let value = store.values.entry(key.to_vec()).or_insert(Value::List([].into()));
        let Value::List(list) = value else { return Err(WRONG_TYPE.into()) };
        list.extend(items.iter().map(|item| item.to_vec()));
        self.reply(lp, Number(list.len() as i64))?;
        while let Some(waiter) = store.first_waiting(lp, key)
            && let Some(item) = store.pop(lp, key)
        {
            List(&[Bytes(key), Bytes(&item)]).send(lp, waiter);
            store.unblock(lp, waiter);
        }
        Ok(())
    }

    fn pop_or_wait(
        self,
        lp: &mut Loop,
        store: &mut Store,
        keys: &[Word],
        patience: Duration,
    ) -> Done {
        if let Some(key) = keys.iter().find(|key| store.values.contains_key(&***key)) {
            let item = store.pop(lp, key).ok_or(WRONG_TYPE)?;
            return self.reply(lp, List(&[Bytes(key), Bytes(&item)]));
        }
        let give_up = move |lp: &mut Loop| {
            NoList.send(lp, self.conn);
            self.store.with(lp, |lp, store| store.unblock(lp, self.conn));
        };
        let timeout = (!patience.is_zero()).then(|| lp.set_timeout(patience, give_up));
        store.block(lp, self.conn, keys.iter().map(|key| key.to_vec()).collect(), timeout);
        Ok(())
    }
}

/// SET's `EX seconds` or `PX milliseconds`.
fn lifetime(options: &[Word]) -> Result<Option<Duration>, &'static str> {
    let (amount, millis_each) = match options {
        [] => return Ok(None),
        [unit, amount] if unit.eq_ignore_ascii_case(b"ex") => (amount, 1000),
        [unit, amount] if unit.eq_ignore_ascii_case(b"px") => (amount, 1),
        _ => return Err("ERR syntax error"),
    };
    match number(amount).ok_or(NOT_A_NUMBER)?.checked_mul(millis_each) {
        Some(millis @ 1..) => Ok(Some(Duration::from_millis(millis as u64))),
        _ => Err("ERR invalid expire time in 'set' command"),
    }
}

/// BLPOP's timeout, in seconds. Zero is none.
fn patience(seconds: &[u8]) -> Result<Duration, &'static str> {
    let seconds = str::from_utf8(seconds).ok().and_then(|text| text.parse::<f64>().ok());
    if seconds.is_some_and(|seconds| seconds < 0.0) {
        return Err("ERR timeout is negative");
    }
    let patience = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    patience.ok_or("ERR timeout is not a float or out of range")
}

fn unknown(name: &[u8], arguments: &[Word]) -> String {
    let quote = |word: &[u8]| format!("'{:.128}'", String::from_utf8_lossy(word));
    let arguments: String = arguments.iter().take(16).map(|word| quote(word) + " ").collect();
    format!("ERR unknown command {}, with args beginning with: {arguments}", quote(name))
}
