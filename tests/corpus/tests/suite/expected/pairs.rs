//! The right answers for `src/pairs`.

use super::*;

pub const PAIRS: &[Row] = &[
    ("blind_retry", Unsafe(DUPLICATE, &[LOST_ACK])),
    ("cancelled_between_awaits", Unsafe(LOST, &["cancellation"])),
    ("check_then_act", Unsafe(DUPLICATE, &[CONCURRENT])),
    ("claim_never_released", Unsafe(LOST, &[CRASH])),
    ("failover", Unsafe(DUPLICATE, &[LOST_ACK])),
    ("key_collision", Unsafe(KEY_REUSED, &[])),
    ("key_expired", Unsafe(DUPLICATE, &[LOST_ACK, "late_redelivery"])),
    ("key_per_attempt", Unsafe(DUPLICATE, &[LOST_ACK])),
    ("late_landing", Unsafe(DUPLICATE, &["late_write"])),
    ("mark_before_do", Unsafe(LOST, &[CRASH])),
    ("memory_dedup", Unsafe(DUPLICATE, &[CRASH])),
    ("old_event_wins", Unsafe(INVARIANT, &[AGAIN])),
    ("read_error_as_absent", Unsafe(INVARIANT, &[REFUSAL])),
    ("resume_replays_node", Unsafe(DUPLICATE, &[])),
    ("reworded_by_model", Unsafe(DUPLICATE, &[LOST_ACK])),
    ("skipped_compensation", Unsafe(INVARIANT, &[LOST_ACK])),
    ("stale_search", Unsafe(DUPLICATE, &["stale_read"])),
    ("swallowed_error", Unsafe(LOST, &[REFUSAL])),
    ("unguarded_fallback", Unsafe(DUPLICATE, &[REFUSAL, LOST_ACK])),
    ("zombie_lease", Unsafe(DUPLICATE, &[CONCURRENT, LATENCY])),
];
