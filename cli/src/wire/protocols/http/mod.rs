//! HTTP/1: bodies, the site that a request stands for, the fake, and the way to an upstream.

mod body;
mod describe;
mod fake;
mod proxy;
mod reply;
#[cfg(test)]
mod tests;
mod upstream;

use std::sync::Arc;

pub(crate) use self::body::{Body, header, is_event_stream, learn_secrets};
pub(crate) use self::fake::{Fake, Recorder};
pub(crate) use self::proxy::Callee;
pub(crate) use self::upstream::Upstream;
use super::address::Address;
use super::gate::Draft;
use super::protocol::{Opening, Peer, Protocol};
use super::rule::Rule;

pub(crate) struct Http;

impl Protocol for Http {
    fn name(&self) -> &'static str {
        "http"
    }

    fn keys(&self) -> &'static [&'static str] {
        &["route", "when", "reply", "status", "eventually_consistent"]
    }

    fn read_address(&self, text: &str) -> Result<Address, &'static str> {
        Address::of_url(text, &[("http", 80), ("https", 443)])
            .ok_or("is no HTTP address; write it like \"http://127.0.0.1:8420\"")
    }

    fn recognises(&self, opening: Opening<'_>) -> bool {
        let Opening::Client(bytes) = opening else { return false };
        let line = bytes.split(|byte| *byte == b'\n').next().unwrap_or_default().trim_ascii_end();
        line.ends_with(b" HTTP/1.1") || line.ends_with(b" HTTP/1.0")
    }

    fn draft_of(&self, rule: &Rule) -> Option<Draft> {
        describe::draft_of_route(rule.route.as_ref()?)
    }

    fn meet(&self, address: Option<Address>) -> Option<Arc<dyn Peer>> {
        Some(Arc::new(Callee { address, ..Callee::default() }))
    }
}
