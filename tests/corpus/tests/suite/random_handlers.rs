//! Holds the ledger and the search against two independent judges, over small random handlers.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use crate::harness::{Report, count_from, launch};

/// Each finding of the ledger, and the invariant that says the same from the fake's books.
const TWINS: [(&str, &str); 4] = [
    ("duplicate_write(Service::charge)", "invariant_violated(no_charge_twice)"),
    ("lost_write(Service::charge)", "invariant_violated(no_charge_lost)"),
    ("lost_write(Service::insert)", "invariant_violated(no_insert_lost)"),
    ("key_reused(Service::charge)", "invariant_violated(no_key_reused)"),
];

fn seeds() -> BTreeSet<u64> {
    // Few handlers send one key for two items. This is the first that does.
    const REUSES_A_KEY: u64 = 71;
    (0..count_from("CORPUS_SEEDS", 16)).chain([REUSES_A_KEY]).collect()
}

fn search(seed: u64, options: &[&str]) -> Command {
    let mut command = launch(env!("CARGO_BIN_EXE_random_handler"));
    command.env("HANDLER_SEED", seed.to_string()).args(["test", "--json", "--keep-going"]).args(options);
    command
}

#[test]
fn the_ledger_agrees_with_the_books_in_every_scenario() {
    let mut seen = BTreeSet::new();
    for seed in seeds() {
        let report = Report::of(&mut search(seed, &["--max-scenarios", "300"]));
        let verdict = &report.targets[0].verdict;
        assert_ne!(verdict, "no_verdict", "HANDLER_SEED={seed}");

        let errors = report.findings().filter(|(_, finding)| finding.severity == "error");
        let mut first_shown: BTreeMap<_, _> = errors.map(|(shown, error)| (error.label(), &shown.scenario)).collect();
        seen.extend(first_shown.keys().cloned().chain([verdict.clone()]));
        for (by_ledger, by_books) in TWINS {
            let (ledger, books) = (first_shown.remove(by_ledger), first_shown.remove(by_books));
            assert_eq!(ledger, books, "HANDLER_SEED={seed}: {by_ledger} against {by_books}");
        }
        // What is left includes any failure of `ledger_agrees`, which compares the effects one by one.
        assert!(first_shown.is_empty(), "HANDLER_SEED={seed}: {first_shown:?}");
    }
    for outcome in TWINS.iter().map(|(by_ledger, _)| *by_ledger).chain(["safe"]) {
        assert!(seen.contains(outcome), "no seed gave {outcome}");
    }
}

#[test]
fn the_reduced_search_finds_what_the_unreduced_one_finds() {
    let (mut reduced_scenarios, mut unreduced_scenarios) = (0, 0);
    for seed in seeds() {
        // Every fault at once would take minutes, so the seeds take turns.
        let others = ["lost_acknowledgement", "crash", "before_operation_failure", "latency", "cancellation"];
        let faults = format!("concurrent_delivery,{}", others[seed as usize % others.len()]);
        let options = ["--max-scenarios", "all", "--faults", &faults];
        let reduced = Report::of(&mut search(seed, &options));
        let unreduced = Report::of(search(seed, &options).arg("--exhaustive"));

        assert_eq!(findings(&reduced), findings(&unreduced), "HANDLER_SEED={seed} with --faults {faults}");
        reduced_scenarios += reduced.targets[0].scenarios;
        unreduced_scenarios += unreduced.targets[0].scenarios;
    }
    assert!(reduced_scenarios < unreduced_scenarios, "the two searches are the same search");
}

/// Each finding, with the number of faults that it takes.
fn findings(report: &Report) -> BTreeMap<String, usize> {
    report.findings().map(|(_, finding)| (finding.label(), finding.details.faults)).collect()
}
