//! The puzzles, in the guide's order. Each file opens with its question, and then its rule.

mod async_await;
mod between_timers;
mod close_callbacks;
#[cfg(feature = "web")]
mod nested_click;
#[cfg(feature = "web")]
mod nested_click_script;
mod ref_and_unref;
mod return_promise;
#[cfg(feature = "web")]
mod script_to_frame;
mod seven_phases;
mod starvation;
mod thenable;
mod tick_and_microtask;
mod timeout_from_io;
mod timeout_from_main;
mod timers_moved;
#[cfg(feature = "web")]
mod two_listeners;
mod when_poll_blocks;

use std::collections::BTreeSet;

use phaseloop::{Failure, Loop};

type SetUp = fn(&mut Loop) -> Result<(), Failure>;

pub(crate) struct Puzzle {
    pub(crate) name: &'static str,
    source: &'static str,
    /// The main script. `None` if this build lacks the feature that it needs.
    pub(crate) set_up: Option<SetUp>,
}

macro_rules! puzzle {
    ($name:literal, $module:ident $(, $feature:literal)?) => {
        Puzzle {
            name: $name,
            source: include_str!(concat!(stringify!($module), ".rs")),
            $(#[cfg(feature = $feature)])?
            set_up: Some($module::set_up),
            $(
                #[cfg(not(feature = $feature))]
                set_up: None,
            )?
        }
    };
}

pub(crate) const PUZZLES: &[Puzzle] = &[
    puzzle!("seven-phases", seven_phases),
    puzzle!("timeout-from-main", timeout_from_main),
    puzzle!("timeout-from-io", timeout_from_io),
    puzzle!("tick-and-microtask", tick_and_microtask),
    puzzle!("async-await", async_await),
    puzzle!("return-promise", return_promise),
    puzzle!("thenable", thenable),
    puzzle!("between-timers", between_timers),
    puzzle!("when-poll-blocks", when_poll_blocks),
    puzzle!("ref-and-unref", ref_and_unref),
    puzzle!("close-callbacks", close_callbacks),
    puzzle!("starvation", starvation),
    puzzle!("nested-click", nested_click, "web"),
    puzzle!("nested-click-script", nested_click_script, "web"),
    puzzle!("two-listeners", two_listeners, "web"),
    puzzle!("script-to-frame", script_to_frame, "web"),
    puzzle!("timers-moved", timers_moved),
];

/// The calls in the puzzles whose string is not a label.
const TAKE_OTHER_TEXT: [&str; 3] = ["write(lp, ", "write_then(lp, ", "mutate(lp, "];

impl Puzzle {
    pub(crate) fn question(&self) -> &'static str {
        self.comment().next().unwrap_or_default()
    }

    pub(crate) fn rule(&self) -> String {
        self.comment().skip(2).collect::<Vec<_>>().join("\n")
    }

    /// The source without the comment, which gives the answer away.
    pub(crate) fn code(&self) -> &'static str {
        self.source.split_once("pub(super) ").map_or(self.source, |(_, code)| code)
    }

    /// The path that the compiler gives its lines.
    pub(crate) fn file(&self) -> String {
        file!().replace("mod.rs", &format!("{}.rs", self.name.replace('-', "_")))
    }

    /// The source with the rule blanked out, since a quiz shows it. Its lines keep their numbers.
    pub(crate) fn source_without_rule(&self) -> String {
        let is_rule = |at, line: &str| at > 0 && line.starts_with("//!");
        let lines = self.source.lines().enumerate();
        Vec::from_iter(lines.map(|(at, line)| if is_rule(at, line) { "" } else { line })).join("\n")
    }

    /// Every label in the code, even those that are never said.
    pub(crate) fn labels(&self) -> BTreeSet<&'static str> {
        let strings = self.code().split('"').collect::<Vec<_>>();
        let is_label = |before: &str| !TAKE_OTHER_TEXT.iter().any(|call| before.ends_with(call));
        strings.chunks_exact(2).filter(|pair| is_label(pair[0])).map(|pair| pair[1]).collect()
    }

    fn comment(&self) -> impl Iterator<Item = &'static str> {
        self.source.lines().map_while(|line| line.strip_prefix("//!")).map(str::trim)
    }
}
