//! Each kind of mistake in many spellings, beside correct code that looks much the same.

mod batches;
mod files;
mod graceful_stops;
mod guards;
mod harmless_statics;
mod http_calls;
mod identities;
mod other_times;
mod payloads;
mod pools;
mod recovery_paths;
mod static_memory;
mod std_clock;
mod waits;
mod webhooks;
