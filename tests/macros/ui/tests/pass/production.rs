//! Built without the `harness` feature, and free to use `unsafe`.
#![deny(warnings)]

use std::panic::Location;

use retrial::{event, read, site, write};

fn explode() -> u8 {
    panic!("an option was evaluated")
}

#[write(identity = explode(), key = explode(), applied = |_| explode() == 0, fault = |_| explode())]
fn options_never_run() -> u8 {
    event!("channel", explode());
    site!(write, name = "inline", identity = explode(), 1)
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
    assert_eq!(caller(), line!());
    // SAFETY: the future is never polled.
    drop(unsafe { qualified(&0) });
}
