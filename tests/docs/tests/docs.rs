//! Holds the README and the manual to code that is compiled, and to what the harness says about it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The pages whose Rust blocks are checked here. Those of contracts.md are doc tests of examples/contracts.
const PAGES: [&str; 8] = [
    "README.md",
    "cli/README.md",
    "runtime/README.md",
    "docs/annotations.md",
    "docs/behaviour.md",
    "docs/command-line.md",
    "docs/guide.md",
    "docs/recipes.md",
];
const SOURCES: [&str; 4] =
    ["tests/docs/src", "examples/behaviour/src", "examples/skip-locked/src", "examples/webhook/src"];

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn read(path: &str) -> String {
    fs::read_to_string(in_repository(path)).unwrap()
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = read(page);
    let fenced = text.split("```").skip(1).step_by(2);
    let found: Vec<_> = fenced.filter_map(|block| block.strip_prefix(language)).map(str::to_owned).collect();
    assert!(!found.is_empty(), "{page} has no {language} block");
    found
}

#[track_caller]
fn harness(arguments: &[&str], code: i32) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_guide")).args(arguments).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{text}");
    text
}

#[test]
fn every_rust_block_is_compiled() {
    let sources = SOURCES.iter().flat_map(|folder| files(&in_repository(folder)));
    let sources: Vec<String> = sources.map(|path| words(&fs::read_to_string(path).unwrap())).collect();
    for page in PAGES {
        for block in blocks(page, "rust") {
            assert!(
                sources.iter().any(|source| source.contains(&words(&block))),
                "{page}: not in {SOURCES:?}: {block}"
            );
        }
    }
}

#[test]
fn every_block_of_output_is_real() {
    for (page, targets, code) in [
        ("README.md", &["readme::run"][..], 1),
        ("docs/guide.md", &["before::checkout", "expiring::buggy", "events::webhook"], 1),
        ("docs/safe.md", &["memory::on_order"], 1),
    ] {
        let blocks = blocks(page, "text");
        assert_eq!(blocks.len(), targets.len(), "{page}");
        for (block, target) in blocks.iter().zip(targets) {
            let output = harness(&["test", target], code);
            for line in block.lines() {
                assert!(words(&output).contains(&words(line)), "`{line}` is not in:\n{output}");
            }
        }
    }
}

#[test]
fn the_fixes_and_the_recipes_are_safe() {
    // The budget covers all but the polling worker, whose pairs of faults are sampled.
    let arguments = "test after expiring::fixed events::fixed recipes reference --max-scenarios 700";
    let output = harness(&arguments.split(' ').collect::<Vec<_>>(), 0);
    assert!(output.contains("\n6 safe;") && !output.contains("warning["), "{output}");
}

#[test]
fn the_feature_passes() {
    let feature = Path::new(env!("CARGO_TARGET_TMPDIR")).join("manual.feature");
    let own_steps = "Scenario: Own steps\nGiven the target \"refunds::fixed\"\nAnd a balance of 9 euros\nThen \"order-1\" is refunded";
    fs::write(&feature, blocks("docs/behaviour.md", "gherkin").remove(0) + own_steps).unwrap();
    assert!(harness(&["behave", feature.to_str().unwrap()], 0).contains("2 passed"));
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        words.replace(|it: char| !it.is_alphanumeric() && !" -_".contains(it), "").replace(' ', "-")
    };
    let pages = files(&in_repository("docs")).into_iter().filter(|path| path.extension().is_some_and(|it| it == "md"));
    for page in pages.chain([in_repository("README.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name("").join(file) };
            let has_heading = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            let leads_there =
                if heading.is_empty() { file.exists() } else { fs::read_to_string(file).is_ok_and(has_heading) };
            assert!(leads_there, "{} links to {link}", page.display());
        }
    }
}
