//! One scenario, in this process.

pub mod call;
