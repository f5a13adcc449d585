//! `pooled_client [ADDRESS]`: a Redis client with a pool of connections, written as a library
//! would be. It counts to 100 on the `kv` example. docs/libraries.md walks through it.

use std::time::Duration;

use bpaf::{Parser, positional};
use phaseloop::extend::{Custom, HandleKind, Role};
use phaseloop::resilience::{BulkheadConfig, CallError, Done, Policy};
use phaseloop::{
    Callback, Decoded, Decoder, Error, ErrorKind, Failure, Lines, Loop, Outcome, Stream,
    StreamTimeout, handle_verbs,
};

type Value = Option<Vec<u8>>;

struct Replies;

impl Decoder for Replies {
    type Message<'a> = Result<Value, Error>;

    fn decode(&mut self, input: &[u8]) -> Decoded<Result<Value, Error>> {
        let Some((line, start)) = Lines::new(4096).decode(input)? else { return Ok(None) };
        let refusal = |why| Error::new(ErrorKind::InvalidInput, "query", "redis").detail(why);
        Ok(match line.split_at_checked(1) {
            Some(("+" | ":", text)) => Some((Ok(Some(text.into())), start)),
            Some(("-", why)) => Some((Err(refusal(why)), start)),
            Some(("$", "-1")) => Some((Ok(None), start)),
            Some(("$", length)) => {
                let end = start + length.parse::<u32>()? as usize;
                (input.len() >= end + 2).then(|| (Ok(Some(input[start..end].into())), end + 2))
            }
            _ => return Err(format!("an unknown reply: {line:?}").into()),
        })
    }
}

struct Pool {
    address: String,
    policy: Policy,
    idle: Vec<Stream>,
}

static POOL: HandleKind<Pool> = HandleKind::<Pool>::new("redis client")
    .role(Role::Service)
    .describe(|pool, details| details.peer = Some(pool.address.clone()))
    .on_close(|lp, pool, _| {
        let Some(Pool { policy, idle, .. }) = pool.take(lp) else { return };
        policy.close(lp);
        idle.into_iter().for_each(|conn| conn.close(lp));
    });

#[derive(Clone, Copy)]
struct Redis {
    pool: Custom<Pool>,
    policy: Policy,
}

handle_verbs!(Redis, pool);

impl Redis {
    #[track_caller]
    fn new(lp: &mut Loop, address: &str) -> Result<Self, Error> {
        let limit = BulkheadConfig::new(8).queue(1000, Duration::from_secs(5));
        let policy = Policy::builder("redis").bulkhead(limit).timeout(Duration::from_secs(5));
        let policy = lp.shared(|lp| policy.build(lp))?;
        let pool = POOL.open(lp, Pool { address: address.into(), policy, idle: Vec::new() });
        Ok(Self { pool, policy })
    }

    #[track_caller]
    fn query<R: Outcome>(
        self,
        lp: &mut Loop,
        words: &[&str],
        callback: impl FnOnce(&mut Loop, Result<Value, CallError<Error>>) -> R + 'static,
    ) {
        let mut request = format!("*{}\r\n", words.len());
        request.extend(words.iter().map(|word| format!("${}\r\n{word}\r\n", word.len())));
        let call = self.policy.attempt(move |lp, done| self.exchange(lp, &request, done));
        call.start(lp, callback);
    }

    fn exchange(self, lp: &mut Loop, request: &str, done: Done<Value, Error>) {
        let closed = || Error::new(ErrorKind::Closed, "query", "redis");
        let Some(conn) = self.borrow(lp) else { return done.finish(lp, Err(closed())) };
        conn.write(lp, request);
        let answered = done.clone();
        conn.on_message(lp, Replies, move |lp, reply| {
            self.give_back(lp, conn);
            answered.finish(lp, reply);
        });
        conn.on_close(lp, move |lp, end| done.finish(lp, Err(end.err().unwrap_or_else(closed))));
    }

    fn borrow(self, lp: &mut Loop) -> Option<Stream> {
        while let Some(conn) = self.pool.get_mut(lp)?.idle.pop() {
            if !conn.has_news(lp) {
                conn.move_to(lp, lp.scope());
                conn.reref(lp);
                conn.set_timeout(lp, StreamTimeout::Idle, None);
                return Some(conn);
            }
        }
        let address = self.pool.get(lp)?.address.clone();
        Some(Stream::connect(lp, address, |_, _| {}))
    }

    fn give_back(self, lp: &mut Loop, conn: Stream) {
        let Some(pool) = self.pool.get_mut(lp) else { return };
        pool.idle.push(conn);
        lp.shared(|lp| conn.move_to(lp, lp.scope()));
        conn.unref(lp);
        conn.set_timeout(lp, StreamTimeout::Idle, Duration::from_secs(30));
        conn.on_data(lp, move |lp, _| conn.abort(lp));
        conn.on_close(lp, |_, _| {});
    }
}

fn main() -> Result<(), Failure> {
    let address = positional("ADDRESS").fallback("127.0.0.1:7379".to_owned()).run();
    let lp = &mut Loop::new()?;
    let redis = Redis::new(lp, &address)?;
    let counts = Callback::try_join(lp, 100, move |lp, counts| {
        counts?;
        lp.spawn(async move |task| {
            let total = task.wait(|lp, done| redis.query(lp, &["GET", "count"], done)).await?;
            println!("{}", String::from_utf8(total.unwrap_or_default())?);
            task.with(|lp| redis.close(lp)).await;
            Ok(())
        });
        Ok(())
    });
    for count in counts {
        redis.query(lp, &["INCR", "count"], count.into_fn());
    }
    Ok(lp.run()?)
}
