//! The right answers for `src/traps`.

use super::*;

pub const OTHERS: &[Row] = &[
    ("first_example::all_faults", Unsafe(DUPLICATE, &[CONCURRENT])),
    ("first_example::three_faults_and_a_blind_retry", Unsafe(DUPLICATE, &[LOST_ACK])),
    ("looks_safe::ack_then_spawn", Unsafe(LOST, &[CRASH])),
    ("looks_safe::bare_write_reworded", Unsafe(DUPLICATE, &[LOST_ACK])),
    ("looks_safe::ignored_status", Unsafe(LOST, &[REFUSAL])),
    ("looks_safe::ignored_upsert", Unsafe(LOST, &[REFUSAL])),
    ("looks_safe::one_of_three_joined_retries", Unsafe(DUPLICATE, &[LOST_ACK])),
    ("looks_safe::retry_on_a_thread_pool", Unsafe(DUPLICATE, &[LOST_ACK])),
    ("first_example::three_faults", Safe),
    ("looks_unsafe::outbox", Safe),
    ("looks_unsafe::point_per_message", Safe),
    ("looks_unsafe::reserve_release_reserve", Unsafe(LOST, &[CONCURRENT, "outage"])),
    ("looks_unsafe::reserve_release_reserve_alone", Safe),
    ("looks_unsafe::timestamp_in_arguments", SafeIf(&[PAYLOAD])),
    ("looks_unsafe::tool_wraps_keyed_write", Safe),
    ("looks_unsafe::under_std_mutex", SafeIf(&[MEMORY])),
    ("looks_unsafe::under_tokio_mutex", SafeIf(&[MEMORY])),
];
