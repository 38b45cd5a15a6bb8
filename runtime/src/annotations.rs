//! The macros, with their documentation.

pub use retrial_macros::{agent_target, event, gate, read, site, task, write};
