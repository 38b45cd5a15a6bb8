//! Each module has a `buggy` target and a `fixed` one, with the same annotations and default settings.

mod blind_retry;
mod cancelled_between_awaits;
mod check_then_act;
mod claim_never_released;
mod failover;
mod key_collision;
mod key_expired;
mod key_per_attempt;
mod late_landing;
mod mark_before_do;
mod memory_dedup;
mod old_event_wins;
mod read_error_as_absent;
mod resume_replays_node;
mod reworded_by_model;
mod skipped_compensation;
mod stale_search;
mod swallowed_error;
mod unguarded_fallback;
mod zombie_lease;
