//! Real processes, and sites on the wire: the back end of the `retrial` command, and its parts for annotated targets.
//!
//! An annotated target can start a [`Database`] and a [`Fake`] in `setup`, and a [`Proxy`] and a [`Service`] in `boot`.

mod address;
mod command;
mod conductor;
mod config;
mod databases;
mod content;
mod gate;
mod http;
mod http_proxy;
mod init;
mod lanes;
mod listener;
mod mcp;
mod messages;
mod parts;
mod ports;
mod postgres;
mod process;
mod scenario;
pub(crate) mod secrets;
mod stage;
mod threads;
mod worker;
mod world;

pub use self::command::main;
pub use self::parts::{Database, Fake, Proxy, Request, Service};
