//! Reading the guide, and comparing it with the puzzles.

use std::path::Path;

use crate::puzzles;

pub(crate) const GUIDE: &str = include_str!("../../docs/ordering.md");

pub(crate) struct Section {
    pub(crate) name: &'static str,
    pub(crate) language: &'static str,
    pub(crate) twin: &'static str,
    output: &'static str,
}

impl Section {
    pub(crate) fn labels(&self) -> Vec<&'static str> {
        self.output.lines().skip(1).filter_map(|row| row.split(' ').next_back()).collect()
    }
}

/// Each `console` block, with the block before it as its twin.
pub(crate) fn sections() -> Vec<Section> {
    let fenced = GUIDE.split("```").skip(1).step_by(2);
    let blocks: Vec<_> = fenced.map(|block| block.split_once('\n').unwrap()).collect();
    let section = |pair: &[(&'static str, &'static str)]| {
        let &[(language, twin), ("console", session)] = pair else { return None };
        let (command, output) = session.split_once('\n').unwrap();
        let name = command.split_once("--example puzzles -- ").expect(command).1;
        assert!(["c", "js", "html"].contains(&language), "{name} has no twin");
        assert_eq!(command.contains("--features web"), language == "html", "{command}");
        Some(Section { name, language, twin, output })
    };
    blocks.windows(2).filter_map(section).collect()
}

#[test]
fn every_output_in_the_guide_is_what_its_puzzle_prints() {
    let sections = sections();
    assert_eq!(sections.len(), GUIDE.matches("turn  phase").count(), "an output is unchecked");
    for Section { name, output, .. } in sections {
        assert_eq!(puzzles(&[name], ""), (0, output.to_owned()), "{name}");
    }
}

#[test]
fn a_finished_write_is_explained_as_waiting_for_the_pending_phase() {
    let (_, steps) = puzzles(&["seven-phases", "--explain"], "");
    let (before, after) = steps.split_once("Run write").unwrap();
    assert!(before.contains("|    pending: stream") && !before.contains("No longer"), "{before}");
    assert!(after.contains("wait for the pending phase"), "{after}");
}

#[test]
fn the_guide_has_every_puzzle_in_order_with_a_link_to_its_source() {
    let (_, list) = puzzles(&[], "");
    let listed: Vec<_> = list.lines().map_while(|line| line.split_whitespace().next()).collect();
    assert_eq!(listed, sections().iter().map(|section| section.name).collect::<Vec<_>>());
    for name in listed {
        let source = format!("examples/puzzles/cases/{}.rs", name.replace('-', "_"));
        assert!(GUIDE.contains(&format!("(../{source})")), "{name} is not linked");
        assert!(Path::new(env!("CARGO_MANIFEST_DIR")).join(source).is_file(), "{name}");
    }
}
