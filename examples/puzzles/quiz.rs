//! Showing a puzzle's code, taking a prediction, and marking it.

use std::io::{self, BufRead, Read, Write};
use std::process::ExitCode;

use phaseloop::Failure;

use crate::cases::Puzzle;
use crate::trace::{self, HEADER, Line};

/// Many times the longest right answer.
const LONGEST_ANSWER: u64 = 4096;

/// Succeeds if every prediction was right.
pub(crate) fn ask_all<'a>(
    puzzles: impl IntoIterator<Item = &'a Puzzle>,
) -> Result<ExitCode, Failure> {
    let (mut right, mut asked) = (0, 0);
    for puzzle in puzzles {
        let (lines, _) = trace::record(puzzle)?;
        println!("== {}: {}\n\n{}", puzzle.name, puzzle.question(), puzzle.code());
        let Some(prediction) = read_prediction(puzzle, lines.len())? else {
            if asked == 0 {
                return Err("the input ended before a prediction was given".into());
            }
            break;
        };
        right += u32::from(mark(&prediction, &lines));
        asked += 1;
        println!("\n{}\n", puzzle.rule());
    }
    println!("{right} of {asked} right.");
    Ok(if right == asked { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Reads lines until there are enough labels, or an empty one. `None` if the input ends first.
fn read_prediction(puzzle: &Puzzle, count: usize) -> Result<Option<Vec<String>>, Failure> {
    let labels = puzzle.labels();
    println!("Labels: {}", Vec::from_iter(labels.iter().copied()).join(", "));
    println!("Type the labels in the order that they are said, with spaces, commas or new lines.");
    println!("There are {count} steps. An empty line ends your answer sooner.");
    let mut prediction = Vec::new();
    while prediction.len() < count {
        print!("> ");
        io::stdout().flush()?;
        let Some(line) = read_line()? else { break };
        let words = split_labels(&line);
        if words.is_empty() && !prediction.is_empty() {
            break;
        }
        match words.iter().find(|word| !labels.contains(word.as_str())) {
            Some(word) => println!("This puzzle has no label `{word}`. Type that line again."),
            None => prediction.extend(words),
        }
    }
    println!();
    Ok(Some(prediction).filter(|prediction| !prediction.is_empty()))
}

fn read_line() -> Result<Option<String>, Failure> {
    let mut line = Vec::new();
    io::stdin().lock().take(LONGEST_ANSWER + 1).read_until(b'\n', &mut line)?;
    if line.len() as u64 > LONGEST_ANSWER {
        return Err(format!("a line of the answer is over {LONGEST_ANSWER} bytes long").into());
    }
    Ok((!line.is_empty()).then(|| String::from_utf8_lossy(&line).into_owned()))
}

/// Any punctuation separates labels, so quotes, brackets and arrows do no harm.
fn split_labels(line: &str) -> Vec<String> {
    let line = line.to_lowercase().replace("->", " ").replace('_', "-");
    let words = line.split(|c: char| !c.is_alphanumeric() && c != '-');
    words.map(|word| word.trim_matches('-')).filter(|w| !w.is_empty()).map(Into::into).collect()
}

/// Prints the real order beside the prediction, and returns whether they agree.
fn mark(prediction: &[String], lines: &[Line]) -> bool {
    let said = |at: usize| prediction.get(at).map(String::as_str);
    let ran = |at: usize| lines.get(at).map(|line| line.label);
    let steps = 0..prediction.len().max(lines.len());
    let mistake = steps.clone().find(|&at| said(at) != ran(at));
    println!("{HEADER:<38}you said");
    for at in steps {
        let row = lines.get(at).map(Line::to_row).unwrap_or_default();
        let pointer = if mistake == Some(at) { "  <- first difference" } else { "" };
        println!("{row:<38}{}{pointer}", said(at).unwrap_or("nothing"));
    }
    match mistake {
        None => println!("\nRight."),
        Some(at) => {
            let [said, ran] = [said(at), ran(at)].map(|label| label.unwrap_or("nothing"));
            println!("\nWrong at step {}: you said {said}, and {ran} came next.", at + 1);
        }
    }
    mistake.is_none()
}
