//! Each kind of mistake in many spellings, beside correct code that looks much the same.

mod answers;
mod batches;
mod client_retries;
mod files;
mod gates;
mod graceful_stops;
mod guards;
mod guards_beside_stores;
mod harmless_statics;
mod http_calls;
mod identities;
mod long_waits;
mod one_process;
mod other_times;
mod payloads;
mod pools;
mod recovery_paths;
mod settling;
mod static_memory;
mod std_clock;
mod streaks;
mod undos;
mod updates;
mod waits;
mod webhooks;
