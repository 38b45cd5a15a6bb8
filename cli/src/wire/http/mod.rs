//! HTTP as the wires need it: bodies, the site that a request stands for, and the way to an upstream.

mod body;
mod describe;
#[cfg(test)]
mod tests;
mod upstream;

pub(super) use self::body::{Body, header, is_event_stream, learn_secrets};
pub(super) use self::describe::{describe, draft_of};
pub(super) use self::upstream::Upstream;
