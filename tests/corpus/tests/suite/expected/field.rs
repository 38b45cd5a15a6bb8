//! The right answers for `src/field`.

use super::*;

pub const PAIRS: &[Row] = &[
    ("event_before_record", SafeIf(&[ORDER])),
    ("event_before_record::chosen", Unsafe(LOST, &["choose"])),
    ("event_before_record::declared", Unsafe(LOST, &[REFUSAL])),
    ("event_before_record::invariant", SafeIf(&[ORDER])),
    ("gateway_error_after_commit", OutOfSight),
    ("gateway_error_after_commit::declared", Unsafe(DUPLICATE, &["bad_status"])),
    ("gateway_error_after_commit::status_faults", Unsafe(DUPLICATE, &[LOST_ACK])),
    ("offset_paging_skips", SafeIf(&["extra_write", "identity_changed"])),
    ("offset_paging_skips::invariant", Unsafe(INVARIANT, &[])),
    ("partial_batch_ignored", OutOfSight),
    ("partial_batch_ignored::chosen", OutOfSight),
    ("partial_batch_ignored::chosen_invariant", Unsafe(INVARIANT, &["choose"])),
    ("partial_batch_ignored::declared", Unsafe(LOST, &["choose"])),
    ("same_key_new_payload::no_expiry", SafeIf(&[PAYLOAD])),
    ("same_key_new_payload::strict_fake", SafeIf(&["identity_changed", PAYLOAD])),
    ("same_key_new_payload::strict_invariant", Unsafe(INVARIANT, &[REFUSAL])),
    ("shutdown_acks_unfinished", OutOfSight),
    ("shutdown_acks_unfinished::chosen", Unsafe(LOST, &["choose"])),
    ("shutdown_acks_unfinished::declared", Unsafe(LOST, &["shutdown"])),
    ("stale_row_saved", OutOfSight),
    ("stale_row_saved::declared", Unsafe(DIVERGED, &["overlap"])),
    ("stale_row_saved::invariant", SafeIf(&[ORDER])),
    ("stale_row_saved::joined_invariant", Unsafe(INVARIANT, &[LATENCY])),
    ("stale_row_saved::state_alone", SafeIf(&[ORDER])),
    ("timer_fires_early::declared", Unsafe(DUPLICATE, &["clock_skew"])),
];

pub const OTHERS: &[Row] = &[
    ("event_before_record::reversed::buggy", Unsafe(INVARIANT, &[])),
    ("event_before_record::reversed::fixed", Unsafe(INVARIANT, &[])),
    ("partial_batch_ignored::declared_alone::buggy", SafeIf(&[NOT_SEARCHED])),
    ("partial_batch_ignored::declared_alone::fixed", SafeIf(&[NOT_SEARCHED])),
    ("same_key_new_payload::buggy", Unsafe(DUPLICATE, &[REFUSAL, "late_redelivery"])),
    ("same_key_new_payload::fixed", Unsafe(DUPLICATE, &[REFUSAL, "late_redelivery"])),
    ("stale_row_saved::joined::buggy", OutOfSight),
    ("timer_fires_early::buggy", SafeIf(&["extra_write"])),
    ("timer_fires_early::chosen::buggy", Unsafe(DUPLICATE, &["choose"])),
    ("timer_fires_early::chosen::fixed", SafeIf(&["extra_write"])),
    ("timer_fires_early::fixed", SafeIf(&["extra_write"])),
];
