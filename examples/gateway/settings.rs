//! The command line.

use std::thread;
use std::time::Duration;

use phaseloop::Failure;
use phaseloop::http::Uri;

pub(crate) const USAGE: &str = "\
usage: gateway [LISTEN] [UPSTREAM] [FLAGS]

  LISTEN               127.0.0.1:8000 by default
  UPSTREAM             HOST:PORT or a URL; 127.0.0.1:8080 by default
  --timeout TIME       for the head of the response, retries included (2s)
  --retries N          further attempts, where they are safe (2)
  --breaker-open TIME  how long the breaker stays open (5s)
  --bulkhead N         requests that wait for the upstream at once, on each loop (1024)
  --loops N|cores      how many loops share the port (1)
  --watchdog TIME      report a callback that runs this long (250ms)
  --grace TIME         how long requests may go on after SIGTERM (20s)

Uploads that are chunked or over 64 KiB are outside the bulkhead, and may take any time.
A TIME is like 500ms, 2s or 1.5s.";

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
    /// `None` if help was asked for.
    pub(crate) fn parse(mut words: impl Iterator<Item = String>) -> Result<Option<Self>, Failure> {
        let mut settings = Self {
            listen: "127.0.0.1:8000".into(),
            upstream: "http://127.0.0.1:8080".into(),
            timeout: Duration::from_secs(2),
            retries: 2,
            breaker_open: Duration::from_secs(5),
            bulkhead: 1024,
            loops: 1,
            watchdog: Duration::from_millis(250),
            grace: Duration::from_secs(20),
        };
        let mut places = ["LISTEN", "UPSTREAM"].into_iter();
        while let Some(word) = words.next() {
            let (name, value) = match word.split_once('=') {
                _ if word == "--help" || word == "-h" => return Ok(None),
                _ if !word.starts_with('-') => (places.next().unwrap_or("argument"), word.clone()),
                Some((name, value)) => (name, value.to_owned()),
                None => (&*word, words.next().unwrap_or_default()),
            };
            settings
                .set(name, &value)
                .ok_or_else(|| format!("bad {name} {value:?}; try --help"))?;
        }
        Ok(Some(settings))
    }

    fn set(&mut self, name: &str, value: &str) -> Option<()> {
        match name {
            "LISTEN" => self.listen = value.to_owned(),
            "UPSTREAM" => self.upstream = url(value)?,
            "--timeout" => self.timeout = time(value)?,
            "--retries" => self.retries = value.parse().ok()?,
            "--breaker-open" => self.breaker_open = time(value)?,
            "--bulkhead" => self.bulkhead = value.parse().ok()?,
            "--loops" if value == "cores" => {
                self.loops = thread::available_parallelism().ok()?.get()
            }
            "--loops" => self.loops = value.parse().ok()?,
            "--watchdog" => self.watchdog = time(value)?,
            "--grace" => self.grace = time(value)?,
            _ => return None,
        }
        Some(())
    }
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
