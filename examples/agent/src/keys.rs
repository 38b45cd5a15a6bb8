//! Where the idempotency key of a refund comes from.

use std::hash::{DefaultHasher, Hash, Hasher};

use rig::agent::{AgentHook, DispatchAction, DispatchEvent, HookContext};
use serde_json::{Map, Value};

/// A rig hook that adds a key to each call of `refund`.
pub enum KeyFrom {
    /// Wrong: every attempt has a new call id.
    CallId,
    /// Wrong: the model may put the same request in other words.
    Arguments,
    /// Right: every attempt is about the same ticket.
    Ticket(&'static str),
}

impl KeyFrom {
    fn keyed_arguments(&self, event: &DispatchEvent<'_>) -> Option<Map<String, Value>> {
        let text = event.tool_args().filter(|_| event.tool_name() == Some("refund"))?;
        let mut arguments: Map<String, Value> = serde_json::from_str(text).ok()?;
        let key = match self {
            Self::CallId => event.call_id?.wire().into_owned(),
            Self::Arguments => {
                let mut hasher = DefaultHasher::new();
                text.hash(&mut hasher);
                format!("{:x}", hasher.finish())
            }
            Self::Ticket(id) => format!("{id}/{}", arguments.get("order")?.as_str()?),
        };
        arguments.insert("key".to_owned(), key.into());
        Some(arguments)
    }
}

impl AgentHook for KeyFrom {
    async fn on_dispatch(&self, _: &HookContext, event: DispatchEvent<'_>) -> DispatchAction {
        match self.keyed_arguments(&event) {
            Some(arguments) => DispatchAction::rewrite_tool_args(event.kind, arguments),
            None => DispatchAction::Proceed,
        }
    }
}
