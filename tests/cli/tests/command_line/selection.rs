//! Naming targets, and the commands that run none.

use std::collections::BTreeSet;

use crate::support::{Folder, Ran, run, texts};

fn selected(patterns: &str) -> Vec<String> {
    let report = run(&format!("{patterns} --max-faults 0 --json")).json();
    texts(&report["targets"], "name").into_iter().map(str::to_owned).collect()
}

#[test]
fn a_target_goes_by_its_path_a_suffix_or_its_python_name() {
    for pattern in ["cases::shop::safe::run", "safe::run", "cases.shop.safe:run", "shop.safe:run", "safe"] {
        assert_eq!(selected(&format!("test {pattern}")), ["cases::shop::safe::run"], "{pattern}");
    }
}

#[test]
fn a_module_names_all_below_it_and_none_runs_twice() {
    assert_eq!(selected("test shop").len(), 6);
    assert_eq!(selected("test cases.shop marked known").len(), 6);
}

#[test]
fn test_is_the_default_command_and_all_is_the_default_selection() {
    assert_eq!(selected("racy"), ["cases::shop::racy::run"]);
    assert_eq!(selected(""), texts(&run("list --json").json()["targets"], "name"));
}

#[test]
fn an_ambiguous_name_lists_what_it_matches() {
    run("test run").refuses("name one of `cases::shop::racy::run`, `cases::shop::safe::run`");
    run("record marked").refuses("`marked` matches 4 targets");
}

#[test]
fn an_unknown_name_lists_the_near_matches_and_runs_nothing() {
    run("test safe::run toleratd").refuses("did you mean `cases::shop::marked::tolerated`").never_says("SAFE");
    run("test zzzzzz").refuses("`list` shows them all");
    run("test afe::run").refuses("no target matches `afe::run`");
    run("test ::").refuses("no target matches");
}

#[test]
fn a_command_after_a_flag_is_told_to_come_first() {
    run("--json list").refuses("`list` is a command, not a target");
}

#[test]
fn no_targets_at_all_explains_linking() {
    for arguments in ["", "test run", "list", "list --json", "record run"] {
        let folder = Folder::new();
        let mut harness = folder.command(env!("CARGO_BIN_EXE_cli_no_targets"));
        Ran::of(harness.args(arguments.split_whitespace())).refuses("use my_crate as _;");
    }
}

#[test]
fn list_gives_the_file_and_line_of_each_annotation() {
    let listing = run("list --json").exits(0).json();
    let keys = |list: &str| listing[list][0].as_object().unwrap().keys().cloned().collect::<BTreeSet<_>>();
    assert_eq!(Vec::from_iter(keys("targets")), ["file", "line", "name", "xfail"]);
    assert_eq!(Vec::from_iter(keys("sites")), ["file", "kind", "line", "name", "path"]);
    let text = run("list").exits(0).says("Targets").says("write  cases::shop::refund");
    for (list, name, annotation) in
        [("targets", "cases::shop::marked::known", "#[agent_target"), ("sites", "refund", "#[write")]
    {
        let item = listing[list].as_array().unwrap().iter().find(|item| item["name"] == name).unwrap();
        let line = item["line"].as_u64().unwrap() as usize;
        assert_eq!(item["file"], "tests/cli/src/shop.rs");
        assert!(include_str!("../../src/shop.rs").lines().nth(line - 1).unwrap().contains(annotation));
        assert!(text.stdout.contains(&format!("tests/cli/src/shop.rs:{line}\n")));
    }
}

#[test]
fn version_and_help() {
    for arguments in ["version", "--version"] {
        assert_eq!(run(arguments).exits(0).stdout, concat!("retrial ", env!("CARGO_PKG_VERSION"), "\n"));
    }
    run("--help")
        .exits(0)
        .says("replay")
        .says("Exit codes: 0 safe, 1 unsafe or safe only on a condition, 2 no verdict");
}
