//! Built without the `harness` feature, and free to use `unsafe`.
#![deny(warnings)]

use std::panic::Location;

use retrial::{agent_target, event, read, site, write};

fn explode() -> u8 {
    panic!("an option was evaluated")
}

#[write(identity = explode(), key = explode(), applied = |_| explode() == 0, fault = |_| explode())]
fn options_never_run() -> u8 {
    event!("channel", explode());
    site!(write, name = "inline", identity = explode(), 1)
}

#[write(identities = [explode()], rejected = |_| [explode()], payload = explode())]
async fn batch(entries: [u8; 64]) -> u8 {
    entries[0]
}

async fn plain_batch(entries: [u8; 64]) -> u8 {
    entries[0]
}

#[write(identities = [explode()], rejected = |_| [explode()], payload = explode())]
fn sync_batch() -> u8 {
    site!(write, name = "inline batch", identities = [explode()], payload = explode(), 1)
}

#[agent_target(strict, order = "any", setup = explode, boot = |_: &u8| explode(), state = |_: &u8| explode(), shutdown = |_: &u8| {
    explode();
})]
fn target(world: &u8, worker: &u8) -> u8 {
    world + worker
}

#[read]
#[track_caller]
fn caller() -> u32 {
    Location::caller().line()
}

#[write(identity = pointer.addr())]
#[allow(unsafe_op_in_unsafe_fn)]
async unsafe fn qualified(pointer: *const u8) -> u8 {
    *pointer
}

fn main() {
    assert_eq!(options_never_run(), 1);
    assert_eq!((sync_batch(), target(&1, &2)), (1, 3));
    assert_eq!(size_of_val(&batch([0; 64])), size_of_val(&plain_batch([0; 64])));
    assert_eq!(caller(), line!());
    // SAFETY: the future is never polled.
    drop(unsafe { qualified(&0) });
}
