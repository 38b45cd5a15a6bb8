//! Mechanisms from public bug reports: several messages, batches, payloads, gateways and graceful stops.

mod event_before_record;
mod gateway_error_after_commit;
mod offset_paging_skips;
mod partial_batch_ignored;
mod same_key_new_payload;
mod shutdown_acks_unfinished;
mod stale_row_saved;
mod timer_fires_early;
