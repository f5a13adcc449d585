//! The command line.

use std::thread;
use std::time::Duration;

use bpaf::{Parser, construct, long, positional};
use phaseloop::http::Uri;

const FOOTER: &str = "Uploads that are chunked or over 64 KiB are outside the bulkhead, and may take \
any time. A TIME is like 500ms, 2s or 1.5s.";

pub(crate) struct Settings {
    pub(crate) listen: String,
    pub(crate) upstream: String,
    pub(crate) timeout: Duration,
    pub(crate) retries: u32,
    pub(crate) breaker_open: Duration,
    pub(crate) bulkhead: usize,
    pub(crate) loops: usize,
    pub(crate) watchdog: Duration,
    pub(crate) grace: Duration,
}

impl Settings {
    pub(crate) fn from_args() -> Self {
        let timeout = span("timeout", "for the head of the response, retries included", "2s");
        let retries = long("retries").help("further attempts, where they are safe").argument("N");
        let retries = retries.fallback(2).display_fallback();
        let breaker_open = span("breaker-open", "how long the breaker stays open", "5s");
        let bulkhead = long("bulkhead").help("requests that wait for the upstream, on each loop");
        let bulkhead = bulkhead.argument("N").fallback(1024).display_fallback();
        let loops = long("loops").help("how many loops share the port: a number, or `cores`");
        let loops = loops.argument("N").fallback("1".to_owned()).display_fallback().parse(count);
        let watchdog = span("watchdog", "report a callback that runs this long", "250ms");
        let grace = span("grace", "how long requests may go on after SIGTERM", "20s");
        let listen = positional("LISTEN").fallback("127.0.0.1:8000".to_owned()).display_fallback();
        let upstream =
            positional("UPSTREAM").fallback("127.0.0.1:8080".to_owned()).display_fallback();
        let upstream = upstream.parse(|it| url(&it).ok_or("expected HOST:PORT or a URL"));
        let all = construct!(Self {
            timeout,
            retries,
            breaker_open,
            bulkhead,
            loops,
            watchdog,
            grace,
            listen,
            upstream
        });
        all.to_options().footer(FOOTER).run()
    }
}

fn span(name: &'static str, help: &'static str, default: &str) -> impl Parser<Duration> {
    let text = long(name).help(help).argument("TIME").fallback(default.to_owned());
    text.display_fallback().parse(|it| time(&it).ok_or("expected a time such as 500ms or 2s"))
}

fn count(text: String) -> Result<usize, Box<dyn std::error::Error>> {
    Ok(if text == "cores" { thread::available_parallelism()?.get() } else { text.parse()? })
}

fn url(text: &str) -> Option<String> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    let url = format!("{scheme}{}", text.trim_end_matches('/'));
    let uri: Uri = url.parse().ok()?;
    let is_spoken =
        uri.scheme_str()? == "http" || (cfg!(feature = "tls") && uri.scheme_str()? == "https");
    (is_spoken && uri.query().is_none() && !uri.authority()?.as_str().contains('@')).then_some(url)
}

fn time(text: &str) -> Option<Duration> {
    let seconds = match text.strip_suffix("ms") {
        Some(millis) => millis.parse::<f64>().ok()? / 1000.0,
        None => text.strip_suffix('s')?.parse().ok()?,
    };
    Duration::try_from_secs_f64(seconds).ok()
}
