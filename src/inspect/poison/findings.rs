//! What a search found.

use std::fmt;
use std::time::Duration;

use super::patterns::Pattern;

/// What a [`PoisonSearch`](super::PoisonSearch) found.
///
/// ```
/// use phaseloop::inspect::PoisonSearch;
///
/// let findings = PoisonSearch::new(["ada", "a.lovelace"]).max_patterns(20).run(str::len);
/// assert!(findings.poison.is_none());
/// assert_eq!(findings.patterns_tried, 20);
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "a search asserts nothing by itself"]
pub struct Findings {
    /// The first pattern whose cost grew faster than its length.
    pub poison: Option<Poison>,
    /// How many patterns were tried. The more there were, the more a clean result means. Patterns
    /// that do not fit in [`max_length`](super::PoisonSearch::max_length) are not counted.
    pub patterns_tried: usize,
}

/// A family of costly inputs: a prefix, a piece that is repeated, and a suffix.
///
/// ```
/// use phaseloop::inspect::PoisonSearch;
///
/// let digits = regress::Regex::new(r"^(\d+)+$").unwrap();
/// let poison = PoisonSearch::new(["12"]).run(|text| digits.find(text)).poison.unwrap();
/// assert!(poison.witness().len() < 100, "{poison}");
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Poison {
    /// How the cost grows with the length.
    pub growth: Growth,
    /// What comes first.
    pub prefix: Vec<u8>,
    /// What is repeated.
    pub repeated: Vec<u8>,
    /// What comes last.
    pub suffix: Vec<u8>,
    /// How often it is repeated in the [`witness`](Self::witness).
    pub repeats: usize,
    /// The processor time that the witness took.
    pub cost: Duration,
}

/// How a cost grows with the length of the input.
///
/// ```
/// use phaseloop::inspect::{Growth, PoisonSearch};
///
/// let digits = regress::Regex::new(r"^(\d+)+$").unwrap();
/// let poison = PoisonSearch::new(["12"]).run(|text| digits.find(text)).poison.unwrap();
/// match poison.growth {
///     Growth::Polynomial { degree, .. } => println!("limit the length: it costs n^{degree:.1}"),
///     growth => println!("rewrite the pattern: its cost is {growth}"),
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Growth {
    /// As the length to a power.
    #[non_exhaustive]
    Polynomial {
        /// The power, as measured: near 2 for quadratic growth.
        degree: f64,
    },
    /// Faster than the fifth power of the length.
    Exponential,
}

impl Poison {
    /// The shortest input that was seen to be costly, for a regression test.
    pub fn witness(&self) -> Vec<u8> {
        let Self { prefix, repeated, suffix, .. } = self.clone();
        Pattern { prefix, repeated, suffix }.input(self.repeats)
    }
}

impl fmt::Display for Poison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { growth, repeats, cost, .. } = self;
        let [prefix, repeated, suffix] =
            [&self.prefix, &self.repeated, &self.suffix].map(|bytes| bytes.escape_ascii());
        write!(
            f,
            r#"{growth}: "{prefix}" + "{repeated}" × {repeats} + "{suffix}" takes {cost:.1?}"#
        )
    }
}

impl fmt::Display for Growth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Polynomial { degree } => write!(f, "the cost grows as length^{degree:.1}"),
            Self::Exponential => f.write_str("the cost grows exponentially"),
        }
    }
}
