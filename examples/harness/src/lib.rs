//! Three handlers of a small shop. Each has a `buggy` version, marked `xfail`, and a `fixed` one.

mod database;
mod refunds;
mod statements;
mod webhook;
