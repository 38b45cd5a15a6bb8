//! Every Rust block of the README and the manual stands in this crate or in an example, word for word.

mod after;
mod before;
mod behaviour;
mod events;
mod expiring;
mod memory;
mod readme;
mod recipes;
mod reference;
