//! Everyday Rust: the standard clock, statics, guards, files, thread pools and servers.

mod app_state;
mod axum_server;
mod block_in_place;
mod changed_payload;
mod clock_key;
mod clock_lease;
mod drop_guard;
mod fallback_provider;
mod joinset_race;
mod lock_file;
mod lost_update;
mod random_sample;
mod rayon_pool;
mod sleep_backoff;
mod static_dedup;
mod static_lock;
mod success_guard;
mod temp_file;
mod two_requests;
mod unannotated;
mod uuid_row;
