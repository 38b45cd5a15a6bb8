//! Holds the README and the guide to the code beside this test, and to what the harness says about it.

use std::process::Command;

const DOCS: [&str; 2] = [include_str!("../../../README.md"), include_str!("../../../docs/guide.md")];
const PACKAGED: [&str; 2] = [include_str!("../../../runtime/README.md"), include_str!("../../../cli/README.md")];
const SOURCES: [&str; 4] = [
    include_str!("../src/readme.rs"),
    include_str!("../src/before.rs"),
    include_str!("../src/after.rs"),
    include_str!("../src/main.rs"),
];

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn blocks(doc: &str, language: &str) -> Vec<String> {
    let fenced = doc.split("```").skip(1).step_by(2);
    let found: Vec<_> = fenced.filter_map(|block| block.strip_prefix(language)).map(str::to_owned).collect();
    assert!(!found.is_empty(), "no {language} block");
    found
}

fn harness(target: &str) -> (Option<i32>, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_guide")).args(["test", target]).output().unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap())
}

#[test]
fn every_rust_block_is_compiled() {
    for block in DOCS.iter().chain(&PACKAGED).flat_map(|doc| blocks(doc, "rust")) {
        assert!(SOURCES.iter().any(|source| words(source).contains(&words(&block))), "not in tests/docs/src: {block}");
    }
}

#[test]
fn every_line_of_output_is_real() {
    for (doc, target) in DOCS.into_iter().zip(["readme::run", "before::checkout"]) {
        let (code, output) = harness(target);
        assert_eq!(code, Some(1));
        for line in blocks(doc, "text").iter().flat_map(|block| block.lines()) {
            assert!(words(&output).contains(&words(line)), "`{line}` is not in:\n{output}");
        }
    }
}

#[test]
fn the_fix_is_safe() {
    assert_eq!(harness("after::checkout").0, Some(0));
}
