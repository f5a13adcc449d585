//! The index of examples, and those that go with the pages on futures and the browser's model.

use std::io::{self, Write};
use std::net::Shutdown;
use std::path::Path;

use crate::program::{Server, example};
use crate::run;

#[test]
fn the_index_names_every_example() {
    let index = include_str!("../../examples/README.md");
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|end| end == "rs") || path.join("main.rs").exists() {
            let name = path.file_stem().unwrap().display();
            assert!(index.contains(&format!("[`{name}`]")), "examples/README.md lacks {name}");
        }
    }
}

#[test]
fn every_example_is_in_the_manifest() {
    let manifest = include_str!("../../examples/Cargo.toml");
    for line in include_str!("../../examples/README.md").lines() {
        let Some((name, _)) = line.strip_prefix("| [`").and_then(|it| it.split_once('`')) else {
            continue;
        };
        assert!(name == "js" || manifest.contains(&format!("name = \"{name}\"")), "{name}");
    }
}

#[test]
fn async_echo_answers_each_line_and_then_counts_them() {
    let server = Server::start("async_echo", &[]);
    let mut client = server.connect();
    client.write_all(b"one\r\ntwo").unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    assert_eq!(io::read_to_string(client).unwrap(), "one\ntwo\n2 lines\n");
}

#[test]
fn progress_draws_its_last_state() {
    let (code, output) = run(&mut example("progress"), "");
    assert!(code == 0 && output.ends_with("#] 78498 primes below 1000000\n"), "{output}");
}

#[test]
fn the_page_on_libraries_quotes_the_pooled_client_which_counts_on_kv() {
    let unindented = |text: &str| Vec::from_iter(text.lines().map(str::trim)).join("\n");
    let source = unindented(include_str!("../../examples/pooled_client.rs"));
    let blocks = include_str!("../../docs/libraries.md").split("```rust,ignore\n").skip(1);
    let quoted = Vec::from_iter(blocks.map(|rest| unindented(rest.split("```").next().unwrap())));
    assert!(!quoted.is_empty());
    quoted.iter().for_each(|block| assert!(source.contains(block), "it has changed:\n{block}"));

    let kv = Server::start("kv", &[]);
    assert_eq!(run(example("pooled_client").arg(kv.address.to_string()), ""), (0, "100\n".into()));
}
