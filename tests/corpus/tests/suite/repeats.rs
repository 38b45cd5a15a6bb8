//! A concurrent search gives the same report every time, however many scenarios run at once.

use serde_json::Value;

use crate::harness::{corpus, count_from, json, remove_ids_and_times};

/// Races, a lease that expires, and workers that block on either kind of lock.
const TARGETS: [&str; 5] =
    ["check_then_act", "zombie_lease::buggy", "under_std_mutex", "under_tokio_mutex", "lock_order::buggy"];

#[test]
#[ignore = "slow"]
fn a_concurrent_search_gives_one_report() {
    let first = report(1);
    assert!(first["unsafe_count"].as_u64() > Some(0), "{first}");
    for jobs in [2, 8, 3, 1].into_iter().cycle().take(count_from("CORPUS_REPEATS", 3) as usize) {
        assert_eq!(report(jobs), first, "with --jobs {jobs}");
    }
}

fn report(jobs: u32) -> Value {
    let mut report = json(corpus(&["test", "--json", "--jobs", &jobs.to_string()]).args(TARGETS));
    remove_ids_and_times(&mut report);
    report
}
