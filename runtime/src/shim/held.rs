//! Lets a shim's future hold a result that is not `Send`. All of this crate's `unsafe` outside its macros is here.
#![allow(unsafe_code)]

/// A body's result, on its way to the caller.
///
/// The user's future is `Send` even if its result is not, as with `Box<dyn Error>`, and must stay so.
pub(super) struct Held<R>(pub R);

// SAFETY: it lives across an await only while `Call::poll_leave` is pending. That happens only where the task stays on
// its thread, or where one thread runs at a time, so nothing that the result shares with a thread is raced for.
unsafe impl<R> Send for Held<R> {}
// SAFETY: nothing reads the result through a shared reference.
unsafe impl<R> Sync for Held<R> {}
