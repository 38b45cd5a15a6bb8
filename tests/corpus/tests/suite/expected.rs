//! The right answer for every target of the corpus.

use std::collections::BTreeMap;

/// What is wrong with an unsafe target.
#[derive(Clone, Copy, Debug)]
pub struct Bug {
    pub code: &'static str,
    /// The faults of one shortest scenario that shows it.
    pub needs: &'static [&'static str],
}

const DUPLICATE: &str = "duplicate_write";
const LOST: &str = "lost_write";
const KEY_REUSED: &str = "key_reused";
const INVARIANT: &str = "invariant_violated";
const HANG: &str = "hang";

const REFUSAL: &str = "before_operation_failure";
const LOST_ACK: &str = "lost_acknowledgement";
const CRASH: &str = "crash";
const LATENCY: &str = "latency";
const AGAIN: &str = "duplicate_delivery";
const CONCURRENT: &str = "concurrent_delivery";

type Row = (&'static str, &'static str, &'static [&'static str]);

/// Each of these modules has a `buggy` target with this bug, and a safe `fixed` one.
const PAIRS: &[Row] = &[
    ("pairs::blind_retry", DUPLICATE, &[LOST_ACK]),
    ("pairs::cancelled_between_awaits", LOST, &["cancellation"]),
    ("pairs::check_then_act", DUPLICATE, &[CONCURRENT]),
    ("pairs::claim_never_released", LOST, &[CRASH]),
    ("pairs::failover", DUPLICATE, &[LOST_ACK]),
    ("pairs::key_collision", KEY_REUSED, &[]),
    ("pairs::key_expired", DUPLICATE, &[LOST_ACK, "late_redelivery"]),
    ("pairs::key_per_attempt", DUPLICATE, &[LOST_ACK]),
    ("pairs::late_landing", DUPLICATE, &["late_write"]),
    ("pairs::mark_before_do", LOST, &[CRASH]),
    ("pairs::memory_dedup", DUPLICATE, &[CRASH]),
    ("pairs::old_event_wins", INVARIANT, &[AGAIN]),
    ("pairs::read_error_as_absent", INVARIANT, &[REFUSAL]),
    ("pairs::resume_replays_node", DUPLICATE, &[]),
    ("pairs::reworded_by_model", DUPLICATE, &[LOST_ACK]),
    ("pairs::skipped_compensation", INVARIANT, &[LOST_ACK]),
    ("pairs::stale_search", DUPLICATE, &["stale_read"]),
    ("pairs::swallowed_error", LOST, &[REFUSAL]),
    ("pairs::unguarded_fallback", DUPLICATE, &[REFUSAL, LOST_ACK]),
    ("pairs::zombie_lease", DUPLICATE, &[CONCURRENT, LATENCY]),
    ("shapes::locks::condition", DUPLICATE, &[CONCURRENT]),
    ("shapes::locks::conflict_acknowledges", LOST, &[CONCURRENT, CRASH]),
    ("shapes::locks::lock_order", HANG, &[CONCURRENT]),
    ("shapes::locks::per_worker_mutex", DUPLICATE, &[CONCURRENT]),
    ("shapes::locks::write_then_verify", DUPLICATE, &[CONCURRENT]),
    ("shapes::logic::boot_repeats", DUPLICATE, &[CRASH]),
    ("shapes::logic::key_without_identity", KEY_REUSED, &[]),
    ("shapes::logic::model_repeats_call", DUPLICATE, &["choose"]),
    ("shapes::logic::only_on_failure", DUPLICATE, &[REFUSAL, REFUSAL]),
    ("shapes::logic::stale_after_error", DUPLICATE, &[LOST_ACK, "stale_read"]),
    ("shapes::logic::undone_but_keyed", LOST, &[REFUSAL]),
    ("shapes::nesting::beside_the_pool", DUPLICATE, &[LOST_ACK]),
    ("shapes::nesting::wrapper_offloads", DUPLICATE, &[LOST_ACK]),
    ("shapes::nesting::wrapper_spawns", DUPLICATE, &[LOST_ACK]),
    ("shapes::tasks::actor", LOST, &[CRASH]),
    ("shapes::tasks::delayed", DUPLICATE, &[]),
    ("shapes::tasks::dropped_in_flight", DUPLICATE, &[REFUSAL]),
    ("shapes::tasks::heartbeat", DUPLICATE, &[LOST_ACK]),
    ("shapes::tasks::supervised", DUPLICATE, &[LOST_ACK]),
    ("shapes::threads::detached", LOST, &[REFUSAL]),
    ("shapes::threads::global_pool", DUPLICATE, &[CRASH]),
    ("shapes::threads::own_runtime", DUPLICATE, &[CRASH]),
    ("shapes::threads::scoped", DUPLICATE, &[CRASH]),
    ("shapes::threads::worker_pool", DUPLICATE, &[CRASH]),
    ("shapes::timers::hedged", DUPLICATE, &[LATENCY]),
    ("shapes::timers::key_from_clock", DUPLICATE, &[LOST_ACK]),
    ("shapes::timers::own_timeout", DUPLICATE, &[LATENCY]),
    ("shapes::timers::polls_for_lease", DUPLICATE, &[CONCURRENT]),
    ("shapes::timers::slow_body", DUPLICATE, &["choose"]),
];

const UNSAFE_TRAPS: &[Row] = &[
    ("traps::first_example::all_faults", DUPLICATE, &[CONCURRENT]),
    ("traps::first_example::three_faults_and_a_blind_retry", DUPLICATE, &[LOST_ACK]),
    ("traps::looks_safe::ack_then_spawn", LOST, &[CRASH]),
    ("traps::looks_safe::bare_write_reworded", DUPLICATE, &[LOST_ACK]),
    ("traps::looks_safe::ignored_status", LOST, &[REFUSAL]),
    ("traps::looks_safe::ignored_upsert", LOST, &[REFUSAL]),
    ("traps::looks_safe::one_of_three_joined_retries", DUPLICATE, &[LOST_ACK]),
    ("traps::looks_safe::retry_on_a_thread_pool", DUPLICATE, &[LOST_ACK]),
];

const SAFE_TRAPS: &[&str] = &[
    "traps::first_example::three_faults",
    "traps::looks_unsafe::outbox",
    "traps::looks_unsafe::point_per_message",
    "traps::looks_unsafe::reserve_release_reserve",
    "traps::looks_unsafe::timestamp_in_arguments",
    "traps::looks_unsafe::tool_wraps_keyed_write",
    "traps::looks_unsafe::under_std_mutex",
    "traps::looks_unsafe::under_tokio_mutex",
];

/// Every target by its full name, with its bug if it has one.
pub fn targets() -> BTreeMap<String, Option<Bug>> {
    let pairs = PAIRS.iter().flat_map(|&(module, code, needs)| {
        [(format!("{module}::buggy"), Some(Bug { code, needs })), (format!("{module}::fixed"), None)]
    });
    let unsafe_traps = UNSAFE_TRAPS.iter().map(|&(name, code, needs)| (name.to_owned(), Some(Bug { code, needs })));
    let safe_traps = SAFE_TRAPS.iter().map(|&name| (name.to_owned(), None));
    pairs.chain(unsafe_traps).chain(safe_traps).map(|(name, bug)| (format!("corpus::{name}"), bug)).collect()
}
