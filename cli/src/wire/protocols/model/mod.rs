//! Language models: the scripted one, and what becomes of any model's tool calls on their way to the program.

mod dialects;
mod prose;
mod script;
mod speaker;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(crate) use self::dialects::Question;
pub(crate) use self::script::Turn;
pub(crate) use self::speaker::Speaker;
use super::address::Address;
use super::gate::Draft;
use super::http::{Callee, Http};
use super::protocol::{Needs, Opening, Peer, Pending, Protocol};
use super::rule::Rule;

/// HTTP, with a scripted model for its fake.
pub(crate) struct Model;

impl Protocol for Model {
    fn name(&self) -> &'static str {
        "model"
    }

    fn keys(&self) -> &'static [&'static str] {
        &["turns", "route", "when", "reply", "status"]
    }

    fn read_address(&self, text: &str) -> Result<Address, &'static str> {
        Http.read_address(text)
    }

    /// Only a wire can give it a script.
    fn recognises(&self, _: Opening<'_>) -> bool {
        false
    }

    fn draft_of(&self, rule: &Rule) -> Option<Draft> {
        Http.draft_of(rule)
    }

    fn meet(&self, address: Option<Address>) -> Option<Arc<dyn Peer>> {
        Http.meet(address)
    }

    fn open(self: Arc<Self>, needs: Needs) -> Pending<'static, Result<Arc<dyn Peer>, String>> {
        let speaker = Speaker::following(needs.config.turns.clone().unwrap_or_default());
        Box::pin(async { Ok(Arc::new(Callee { speaker, ..Callee::default() }) as _) })
    }
}
