//! Replaying a folder of fixtures against a gate.

use std::fs;

use crate::support::{Folder, Ran};

const ALLOWED: &str = r#"{"input": "ls", "verdict": "allow"}"#;

fn with_fixtures(fixtures: &[(&str, &str)]) -> Folder {
    let folder = Folder::new();
    fs::create_dir_all(folder.path("fixtures/deep")).unwrap();
    fixtures.iter().for_each(|(name, content)| folder.write(&format!("fixtures/{name}"), content));
    folder
}

fn test(folder: &Folder, target: &str) -> Ran {
    Ran::of(folder.command(env!("CARGO_BIN_EXE_cli_policy")).args(["test", target]))
}

#[test]
fn a_difference_exits_1_and_names_its_fixture() {
    for (fixture, difference) in [
        (
            r#"{"input": "rm a", "verdict": "allow"}"#,
            r#"expected `allow` with no reason, and got `deny` because "destructive""#,
        ),
        (r#"{"input": "rm a", "verdict": "deny", "reason": "rude"}"#, r#"expected `deny` because "rude", and got"#),
        (r#"{"input": "rm a", "verdict": "deny"}"#, "expected `deny` with no reason, and got"),
        (r#"{"input": "", "verdict": "allow"}"#, "expected `allow` with no reason, and no gate gave a verdict"),
        (
            r#"{"input": "push --force", "verdict": "transform", "reason": "force_removed", "value": "pull"}"#,
            r#"expected the value "pull", and got "push""#,
        ),
    ] {
        let folder = with_fixtures(&[("a.json", ALLOWED), ("deep/b.json", fixture), ("z.json", fixture)]);
        let ran = test(&folder, "replays").exits(1).says("pass (a.json)");
        ran.says(&format!("`deep/b.json`: {difference}")).says(&format!("`z.json`: {difference}"));
    }
}

#[test]
fn a_fixture_that_cannot_be_used_is_named_and_gives_no_verdict() {
    for (fixture, cause) in [
        ("", "EOF while parsing"),
        (r#"{"input": "ls"}"#, "missing field `verdict`"),
        (r#"{"verdict": "allow"}"#, "missing field `input`"),
        (r#"{"input": "ls", "verdict": "permit"}"#, "permit"),
        (r#"{"input": "ls", "verdict": "allow", "reson": "x"}"#, "unknown field `reson`"),
        (r#"{"input": 7, "verdict": "allow"}"#, "expected a string"),
    ] {
        let folder = with_fixtures(&[("a.json", ALLOWED), ("b.json", fixture)]);
        test(&folder, "replays").exits(2).says("`fixtures/b.json`").says(cause);
    }
}

#[test]
fn replaying_nothing_or_something_else_is_no_pass() {
    test(&Folder::new(), "replays").exits(2).says("`fixtures` cannot be read");
    test(&with_fixtures(&[("notes.txt", "")]), "replays").exits(2).says("`fixtures` holds no fixture");
    let folder = with_fixtures(&[("a.json", ALLOWED), ("b.json", ALLOWED)]);
    test(&folder, "has_other_messages").exits(2).says("1 message(s) came for 2 fixture(s)");
}

#[test]
fn fixtures_that_agree_pass_whatever_the_gate_says_under_faults() {
    let folder = with_fixtures(&[
        ("._a.json", "\0"),
        ("a.json", &format!("\u{feff}{ALLOWED}\r\n")),
        ("b.JSON", r#"{"input": "rm a", "verdict": "deny", "reason": "destructive"}"#),
        (
            "deep/c.json",
            r#"{"input": "push --force", "verdict": "transform", "reason": "force_removed", "value": "push"}"#,
        ),
    ]);
    test(&folder, "replays").exits(0).says("pass (a.json, b.JSON, deep/c.json)").says("before_operation_failure");
}
