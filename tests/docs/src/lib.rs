//! Every Rust block of the README and the guide stands in this crate, word for word.

mod after;
mod before;
mod readme;
