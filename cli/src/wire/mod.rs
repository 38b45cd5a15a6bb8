//! Real processes, and sites on the wire: the back end of the `retrial` command, and its parts for annotated targets.
//!
//! An annotated target can start a [`Database`], a [`Redis`], a [`Fake`] and a [`Model`] in `setup`, and a [`Proxy`] and a
//! [`Service`] in `boot`.

pub(crate) mod config;
mod parts;
pub(crate) mod programs;
pub(crate) mod protocols;
mod stores;

pub use self::parts::{Fake, Model, Proxy, Request, Service};
pub use self::stores::{Database, Redis};
