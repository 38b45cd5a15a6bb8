//! HTTP as the wires need it: bodies, the site that a request stands for, and the way to an upstream.

mod body;
mod describe;
mod proxy;
#[cfg(test)]
mod tests;
mod upstream;

pub(crate) use self::body::{Body, header, is_event_stream, learn_secrets};
pub(crate) use self::describe::{describe, draft_of};
pub(crate) use self::proxy::*;
pub(crate) use self::upstream::Upstream;
