//! Searching for inputs whose cost grows faster than their length.

mod findings;
mod growth;
mod patterns;

use std::hint::black_box;
use std::time::{Duration, Instant};

use crate::sys::thread_time;
pub use findings::{Findings, Growth, Poison};
use growth::Probe;
use patterns::patterns;

/// Searches for inputs that would let one client stall a loop. Use it in a test.
///
/// The search splits a sample, repeats one piece more and more often, appends an ending that is
/// likely to be invalid, and measures the handler's processor time. It tries short patterns first
/// and stops at the first whose cost grows too fast, so a worse pattern may exist.
///
/// Finding nothing does not prove that the handler is safe. In particular, repeating one piece
/// misses costs that need nested input or many distinct keys.
///
/// ```
/// use phaseloop::inspect::PoisonSearch;
///
/// let name = regress::Regex::new(r"^[a-zA-Z0-9]+([._]?[a-zA-Z0-9]+)*$").unwrap();
/// let findings = PoisonSearch::new(["ada", "a.lovelace"]).run(|text| name.find(text));
/// let poison = findings.poison.expect("this pattern backtracks");
/// println!("{poison}");
/// ```
#[derive(Clone, Debug)]
#[must_use = "a search does nothing until it is run"]
pub struct PoisonSearch {
    samples: Vec<Vec<u8>>,
    seed: u64,
    time_budget: Duration,
    max_patterns: usize,
    max_length: usize,
}

impl PoisonSearch {
    /// Starts from ordinary inputs. Short ones that differ in shape work best.
    pub fn new(samples: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        Self {
            samples: samples.into_iter().map(|sample| sample.as_ref().to_vec()).collect(),
            seed: 0,
            time_budget: Duration::from_secs(5),
            max_patterns: usize::MAX,
            max_length: 16 * 1024,
        }
    }

    /// Fixes the order of the patterns; 0 by default.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Begins no new pattern after this long; 5 s by default. A call of the handler cannot be
    /// interrupted, so inputs are lengthened in small steps.
    pub fn time_budget(mut self, time: Duration) -> Self {
        self.time_budget = time;
        self
    }

    /// Stops after this many patterns, so that a fast machine and a slow one try the same.
    pub fn max_patterns(mut self, patterns: usize) -> Self {
        self.max_patterns = patterns;
        self
    }

    /// The longest input to try, in bytes; 16 KiB by default. Use the limit that your server has.
    pub fn max_length(mut self, bytes: usize) -> Self {
        self.max_length = bytes;
        self
    }

    /// Searches with text. The handler's result is ignored, and its panic is not caught.
    pub fn run<T>(&self, mut handler: impl FnMut(&str) -> T) -> Findings {
        let characters = |sample: &Vec<u8>| {
            String::from_utf8_lossy(sample).chars().map(|c| c.to_string().into_bytes()).collect()
        };
        self.search(self.samples.iter().map(characters).collect(), |input| {
            let text = str::from_utf8(input).expect("it is made of whole characters");
            time(|| handler(black_box(text)))
        })
    }

    /// Like [`run`](Self::run), with inputs that need not be UTF-8.
    pub fn run_bytes<T>(&self, mut handler: impl FnMut(&[u8]) -> T) -> Findings {
        let bytes = |sample: &Vec<u8>| sample.iter().map(|&byte| vec![byte]).collect();
        let samples = self.samples.iter().map(bytes).collect();
        self.search(samples, |input| time(|| handler(black_box(input))))
    }

    fn search(
        &self,
        samples: Vec<patterns::Sample>,
        mut cost: impl FnMut(&[u8]) -> Duration,
    ) -> Findings {
        let began = Instant::now();
        let mut findings = Findings { poison: None, patterns_tried: 0 };
        for pattern in patterns(samples, self.seed).take(self.max_patterns) {
            if pattern.length(1) <= self.max_length {
                findings.patterns_tried += 1;
                let probe =
                    Probe { pattern: &pattern, max_length: self.max_length, cost: &mut cost };
                findings.poison = probe.examine();
            }
            if findings.poison.is_some() || began.elapsed() >= self.time_budget {
                break;
            }
        }
        findings
    }
}

fn time<T>(call: impl FnOnce() -> T) -> Duration {
    let before = thread_time();
    black_box(call());
    thread_time() - before
}
