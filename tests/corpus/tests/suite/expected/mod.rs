//! The right answer for every target of the corpus. The answers are model-labelled.

mod field;
mod neighbours;
mod ordinary;
mod pairs;
mod shapes;
mod traps;

use std::collections::BTreeMap;

use Want::{NoVerdict, OutOfSight, Safe, SafeIf, Unsafe};

#[derive(Clone, Copy, Debug)]
pub enum Want {
    /// An error with this code, and the faults of one shortest scenario that shows it.
    Unsafe(&'static str, &'static [&'static str]),
    /// Safe only on just these conditions.
    SafeIf(&'static [&'static str]),
    /// Safe, with no condition.
    Safe,
    /// Buggy in a way that nothing in the target shows, so it looks safe. Most have a twin that declares more.
    OutOfSight,
    NoVerdict,
}

const DUPLICATE: &str = "duplicate_write";
const LOST: &str = "lost_write";
const KEY_REUSED: &str = "key_reused";
const INVARIANT: &str = "invariant_violated";
const HANG: &str = "hang";
const PAYLOAD: &str = "payload_changed";
const DIVERGED: &str = "state_diverged";
const MEMORY: &str = "process_memory";
const CLEANUP: &str = "cleanup_on_crash";
const ORDER: &str = "message_order";
const NOT_SEARCHED: &str = "not_searched";

const REFUSAL: &str = "before_operation_failure";
const LOST_ACK: &str = "lost_acknowledgement";
const CRASH: &str = "crash";
const LATENCY: &str = "latency";
const AGAIN: &str = "duplicate_delivery";
const CONCURRENT: &str = "concurrent_delivery";

type Row = (&'static str, Want);

/// Each folder, with its pairs and its other targets. A pair is a module: its `buggy` target has the row's answer, and
/// its `fixed` one is safe.
const FOLDERS: [(&str, &[Row], &[Row]); 6] = [
    ("field", field::PAIRS, field::OTHERS),
    ("neighbours", neighbours::PAIRS, neighbours::OTHERS),
    ("ordinary", ordinary::PAIRS, ordinary::OTHERS),
    ("pairs", pairs::PAIRS, &[]),
    ("shapes", shapes::PAIRS, shapes::OTHERS),
    ("traps", &[], traps::OTHERS),
];

/// Every target by its full name.
pub fn targets() -> BTreeMap<String, Want> {
    let mut targets = BTreeMap::new();
    for (folder, pairs, others) in FOLDERS {
        for &(module, want) in pairs {
            targets.insert(format!("corpus::{folder}::{module}::buggy"), want);
            targets.insert(format!("corpus::{folder}::{module}::fixed"), Safe);
        }
        targets.extend(others.iter().map(|&(name, want)| (format!("corpus::{folder}::{name}"), want)));
    }
    targets
}
