//! The protocols that a proxy can split into calls, each in a folder, and what they share.
//!
//! Nothing here knows of a configuration file or a scenario: a proxy reports to a [`gate::Gate`].

pub(crate) mod address;
pub(crate) mod command_line;
pub(crate) mod content;
pub(crate) mod gate;
pub(crate) mod http;
pub(crate) mod length;
pub(crate) mod listener;
pub(crate) mod mcp;
pub(crate) mod ports;
pub(crate) mod postgres;
pub(crate) mod process;
pub(crate) mod redis;
pub(crate) mod rule;
