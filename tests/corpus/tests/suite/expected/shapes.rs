//! The right answers for `src/shapes`.

use super::*;

pub const PAIRS: &[Row] = &[
    ("locks::conflict_acknowledges", Unsafe(LOST, &[CONCURRENT, CRASH])),
    ("locks::lock_order", Unsafe(HANG, &[CONCURRENT])),
    ("logic::boot_repeats", Unsafe(DUPLICATE, &[CRASH])),
    ("logic::key_without_identity", Unsafe(KEY_REUSED, &[])),
    ("logic::model_repeats_call", Unsafe(DUPLICATE, &["choose"])),
    ("logic::only_on_failure", Unsafe(DUPLICATE, &["streak"])),
    ("logic::stale_after_error", Unsafe(DUPLICATE, &[LOST_ACK, "stale_read"])),
    ("logic::undone_but_keyed", Unsafe(LOST, &[REFUSAL])),
    ("nesting::beside_the_pool", Unsafe(DUPLICATE, &[LOST_ACK])),
    ("nesting::wrapper_offloads", Unsafe(DUPLICATE, &[LOST_ACK])),
    ("nesting::wrapper_spawns", Unsafe(DUPLICATE, &[LOST_ACK])),
    ("tasks::actor", Unsafe(LOST, &[CRASH])),
    ("tasks::delayed", Unsafe(DUPLICATE, &[])),
    ("tasks::dropped_in_flight", Unsafe(DUPLICATE, &[REFUSAL])),
    ("tasks::heartbeat", Unsafe(DUPLICATE, &[LOST_ACK])),
    ("tasks::supervised", Unsafe(DUPLICATE, &[LOST_ACK])),
    ("threads::detached", Unsafe(LOST, &[REFUSAL])),
    ("threads::global_pool", Unsafe(DUPLICATE, &[CRASH])),
    ("threads::own_runtime", Unsafe(DUPLICATE, &[CRASH])),
    ("threads::scoped", Unsafe(DUPLICATE, &[CRASH])),
    ("threads::worker_pool", Unsafe(DUPLICATE, &[CRASH])),
    ("timers::hedged", Unsafe(DUPLICATE, &[LATENCY])),
    ("timers::key_from_clock", Unsafe(DUPLICATE, &[LOST_ACK])),
    ("timers::own_timeout", Unsafe(DUPLICATE, &[LATENCY])),
    ("timers::polls_for_lease", Unsafe(DUPLICATE, &[CONCURRENT])),
    ("timers::slow_body", Unsafe(DUPLICATE, &["choose"])),
];

/// These fixes rest on a static, which a second replica would not share.
pub const OTHERS: &[Row] = &[
    ("locks::condition::buggy", Unsafe(DUPLICATE, &[CONCURRENT])),
    ("locks::condition::fixed", SafeIf(&[MEMORY])),
    ("locks::per_worker_mutex::buggy", Unsafe(DUPLICATE, &[CONCURRENT])),
    ("locks::per_worker_mutex::fixed", SafeIf(&[MEMORY])),
    ("locks::write_then_verify::buggy", Unsafe(DUPLICATE, &[CONCURRENT])),
    ("locks::write_then_verify::fixed", SafeIf(&[MEMORY])),
];
