//! The pruned search finds the same codes at the same sites as the exhaustive one.

use std::collections::BTreeSet;
use std::process::Command;

use crate::expected;
use crate::harness::{Report, corpus, is_full};
use crate::random_handlers::{judge, search, seeds};

/// Targets with findings that take two faults, since no single fault is ever pruned.
const QUICK_SHARE: [&str; 5] = [
    "clock_lease::buggy",
    "default_price::buggy_undeclared",
    "only_on_failure::buggy",
    "conflict_acknowledges::buggy",
    "recovery_paths::",
];

/// All faults at once take minutes for one program, so the seeds take turns with those that each rule is about.
const FAULTS: [&str; 6] = [
    "concurrent_delivery,crash",
    "crash,cancellation,duplicate_delivery",
    "before_operation_failure,outage,choose",
    "latency,lost_acknowledgement",
    "overlap,reorder,crash",
    "timeout,crash,duplicate_delivery",
];

#[derive(Default)]
struct Comparison {
    searches: u64,
    pruned_scenarios: u64,
    exhaustive_scenarios: u64,
    differences: Vec<String>,
}

impl Comparison {
    fn add(&mut self, name: &str, mut search: Command) {
        let pruned = Report::of(search.arg("--keep-going"));
        let exhaustive = Report::of(search.arg("--exhaustive"));
        self.searches += 1;
        self.pruned_scenarios += pruned.targets[0].scenarios;
        self.exhaustive_scenarios += exhaustive.targets[0].scenarios;
        let labels = |report: &Report| report.findings().map(|(_, it)| it.label()).collect::<BTreeSet<_>>();
        let (pruned, exhaustive) = (labels(&pruned), labels(&exhaustive));
        if pruned != exhaustive {
            let difference = format!("{name}: {pruned:?}, but {exhaustive:?} with --exhaustive");
            println!("{difference}");
            self.differences.push(difference);
        }
    }

    fn assert_same(self) {
        let Self { searches, pruned_scenarios, exhaustive_scenarios, differences } = self;
        println!("{searches} searches: {pruned_scenarios} scenarios, and {exhaustive_scenarios} with --exhaustive");
        assert!(differences.is_empty(), "\n{}", differences.join("\n"));
        assert!(pruned_scenarios < exhaustive_scenarios, "the two searches are the same search");
    }
}

#[test]
#[ignore = "slow"]
fn on_the_corpus() {
    let mut comparison = Comparison::default();
    let is_due = |target: &String| {
        is_full() || (!target.ends_with("fixed") && QUICK_SHARE.iter().any(|name| target.contains(name)))
    };
    for target in expected::targets().into_keys().filter(is_due) {
        comparison.add(&target, corpus(&["test", "--json", &target]));
    }
    comparison.assert_same();
}

#[test]
#[ignore = "slow"]
fn on_random_handlers() {
    let mut comparison = Comparison::default();
    for seed in seeds(12) {
        let (target, faults) = (judge(seed, "0").target, FAULTS[seed as usize % FAULTS.len()]);
        let mut search = search(seed, &target, "2");
        if !is_full() {
            search.args(["--faults", faults]);
        }
        comparison.add(&format!("HANDLER_SEED={seed} {target} --faults {faults}"), search);
    }
    comparison.assert_same();
}
