//! The command line of `puzzles`.

use crate::page::sections;
use crate::puzzles;

fn quiz(answer: &str) -> (i32, String) {
    puzzles(&["timeout-from-io", "--quiz"], answer)
}

#[test]
fn the_guides_answers_pass_the_whole_quiz() {
    let sections = sections();
    let answers: String = sections.iter().map(|s| s.labels().join(" ") + "\n").collect();
    let (code, output) = puzzles(&["--quiz"], &answers);
    assert!(
        code == 0 && output.ends_with(&format!("{0} of {0} right.\n", sections.len())),
        "{output}"
    );
}

#[test]
fn an_answer_counts_however_it_is_typed() {
    let clean = quiz("io immediate timeout\n");
    assert!(clean.0 == 0 && clean.1.contains("lp.set_immediate("), "{clean:?}");
    for answer in [
        "IO, Immediate,TIMEOUT\r\n",
        "\u{feff} io\timmediate  timeout",
        "io -> immediate->timeout\n",
        "[\"io\", \"immediate\", \"timeout\"]\n",
    ] {
        assert_eq!(quiz(answer), clean, "{answer:?}");
    }
    assert_eq!(quiz("\r\nio\r\nimmediate\r\ntimeout\r\n").0, 0);
    assert_eq!(puzzles(&["--QUIZ", "Timeout_From_IO"], "io immediate timeout\n"), clean);
}

#[test]
fn a_wrong_answer_is_shown_where_it_went_wrong_and_why() {
    for (answer, verdict) in [
        ("io timeout immediate\n", "step 2: you said timeout, and immediate came next"),
        ("io immediate\n\n", "step 3: you said nothing, and timeout came next"),
        ("io immediate timeout io\n", "step 4: you said io, and nothing came next"),
    ] {
        let (code, output) = quiz(answer);
        let (question, marking) = output.split_once("\n> ").unwrap();
        assert!(code == 1 && marking.contains(verdict), "{output}");
        assert!(marking.contains("check follows poll") && !question.contains("check follows poll"));
    }
}

#[test]
fn a_typo_is_named_and_can_be_put_right() {
    let (code, output) = quiz("io imediate timeout\nio immediate timeout\n");
    assert!(code == 0 && output.contains("no label `imediate`"), "{output}");
    assert!(output.contains("Labels: immediate, io, timeout\n"), "{output}");
}

#[test]
fn bad_input_gets_a_message_that_names_the_cause() {
    for ((code, output), cause) in [
        (quiz(""), "the input ended"),
        (quiz(&"io ".repeat(2000)), "over 4096 bytes"),
        (puzzles(&["nope"], ""), "no puzzle is called nope; there are: seven-phases"),
        (puzzles(&["--explain"], ""), "name a puzzle"),
        (puzzles(&["thenable", "--html", "/dev/null/Page"], ""), "cannot write /dev/null/Page"),
        (puzzles(&["--quizz"], ""), "no such flag: `--quizz`"),
    ] {
        assert!(code == 2 && output.contains(cause), "{output}");
    }
}
