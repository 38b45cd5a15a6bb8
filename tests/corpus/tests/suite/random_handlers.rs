//! Holds the verdicts on small random handlers against a judge that has only the fake's books.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::process::Command;

use serde::Deserialize;

use crate::harness::{Report, count_from, is_full, json, launch};

/// What the judge says about a program.
#[derive(Debug, Deserialize)]
pub struct Judgement {
    program: String,
    pub target: String,
    /// The harms that can come about if messages overlap and overtake only where the target says that they do.
    declared: BTreeSet<String>,
    /// Those that can unless it says that they do not.
    possible: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    BugIsUnsafe,
    BugHasCondition,
    CorrectIsSafe,
    /// The books differ from those with no fault in a way that may be right.
    DoubtfulPasses,
    WrongSafe,
    FalseAlarm,
    ConditionOnCorrect,
    NoVerdict,
}

pub fn seeds(default: u64) -> Range<u64> {
    let first = count_from("CORPUS_FIRST_SEED", 0);
    first..first + count_from("CORPUS_SEEDS", default)
}

fn handler(seed: u64) -> Command {
    let mut command = launch(env!("CARGO_BIN_EXE_random_handler"));
    command.env("HANDLER_SEED", seed.to_string());
    command
}

/// How many faults the program is searched with. With two, all but the smallest take thousands of scenarios.
pub fn faults_for(seed: u64) -> String {
    let calls = json(handler(seed).arg("size")).as_u64().unwrap();
    let is_deep = is_full() || calls == 1 || (calls == 2 && seed.is_multiple_of(2)) || (calls <= 4 && seed % 32 == 31);
    if is_deep { "2" } else { "1" }.to_owned()
}

pub fn judge(seed: u64, faults: &str) -> Judgement {
    serde_json::from_value(json(handler(seed).args(["judge", faults]))).unwrap()
}

pub fn search(seed: u64, target: &str, faults: &str) -> Command {
    let mut command = handler(seed);
    command.args(["test", target, "--json", "--max-scenarios", "all", "--max-faults", faults]);
    command
}

#[test]
#[ignore = "slow"]
fn the_verdict_agrees_with_the_books() {
    let (mut tally, mut wrong, mut scenarios) = (BTreeMap::<_, u64>::new(), Vec::new(), 0);
    for seed in seeds(40) {
        let faults = faults_for(seed);
        let judgement = judge(seed, &faults);
        let report = Report::of(&mut search(seed, &judgement.target, &faults));
        let outcome = compare(&report, &judgement);
        scenarios += report.targets[0].scenarios;
        *tally.entry(outcome).or_default() += 1;
        if outcome >= Outcome::WrongSafe {
            let found: Vec<_> = report.findings().map(|(shown, it)| (it.label(), &shown.scenario)).collect();
            let Judgement { program, target, possible, .. } = judgement;
            println!("{outcome:?}: HANDLER_SEED={seed} {target}, {faults} faults: {possible:?} {found:?}\n  {program}");
            wrong.push(seed);
        }
    }
    println!("{tally:?} in {scenarios} scenarios");
    assert!(wrong.is_empty(), "the verdicts on the seeds {wrong:?} are wrong");
    for outcome in [Outcome::BugIsUnsafe, Outcome::BugHasCondition, Outcome::CorrectIsSafe] {
        assert!(tally.contains_key(&outcome), "no seed gave {outcome:?}");
    }
}

fn compare(report: &Report, judgement: &Judgement) -> Outcome {
    let summary = &report.targets[0];
    let is_buggy = judgement.possible.iter().any(|harm| harm != "doubtful");
    let errors: Vec<_> = report.findings_of(summary).filter(|finding| finding.is_error()).collect();
    // A condition fails a target too, but it is no claim that there is a bug.
    let verdict = if summary.verdict == "unsafe" && errors.is_empty() { "safe" } else { &summary.verdict };
    match (verdict, summary.conditions.is_empty()) {
        ("unsafe", _) if errors.iter().all(|error| judgement.declared.contains(&error.code)) => Outcome::BugIsUnsafe,
        ("unsafe", _) => Outcome::FalseAlarm,
        ("safe", true) if is_buggy => Outcome::WrongSafe,
        ("safe", false) if is_buggy => Outcome::BugHasCondition,
        ("safe", _) if !judgement.possible.is_empty() => Outcome::DoubtfulPasses,
        ("safe", true) => Outcome::CorrectIsSafe,
        ("safe", false) => Outcome::ConditionOnCorrect,
        _ => Outcome::NoVerdict,
    }
}

#[test]
#[ignore = "slow"]
fn the_ledger_agrees_with_the_books_in_every_scenario() {
    for seed in seeds(12) {
        let options = ["test", "audited", "--json", "--keep-going", "--max-scenarios", "200"];
        let report = Report::of(handler(seed).args(options));
        assert_ne!(report.targets[0].verdict, "no_verdict", "HANDLER_SEED={seed}");
        let breach = report.findings().find(|(_, finding)| finding.code == "invariant_violated");
        assert!(breach.is_none(), "HANDLER_SEED={seed}: {breach:?}");
    }
}
