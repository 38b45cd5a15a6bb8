//! The fake that answers where a wire has no upstream. It keeps books as a provider does.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use hyper::Response;
use hyper::http::request::Parts;
use serde_json::{Value as Json, json};

use super::body::Body;
use super::reply::{JSON, response};
use crate::model::{Habits, SiteKind, Value, wording};
use crate::wire::protocols::gate::{Draft, ProxiedCall};
use crate::wire::protocols::rule::Rule;

/// Hears of each request that the fake answers, with its body.
pub(crate) type Recorder = Box<dyn Fn(&Parts, Vec<u8>) + Send + Sync>;

/// It lasts for as long as a request is in flight.
pub(super) type Flight = Arc<()>;

#[derive(Default)]
pub(crate) struct Fake {
    pub recorder: Option<Recorder>,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    /// By the name under which it is remembered, and its fingerprint.
    keys: HashMap<(String, u128), Keyed>,
    /// How many effects each request has had.
    effects: HashMap<u128, u64>,
}

/// The first request with one key.
struct Keyed {
    request: u128,
    answer: (u16, String),
    flight: Weak<()>,
}

/// A fingerprint of what a request asks for: the `payload` of its rule, or else all of it. Other words are no change.
pub(super) fn fingerprint(head: &Parts, draft: &Draft, rule: Option<&Rule>) -> u128 {
    let payload = rule.and_then(|rule| rule.payload.as_ref()?.select(&draft.facts).ok()?);
    let content = payload.unwrap_or_else(|| draft.args.iter().map(|(_, value)| value.clone()).collect());
    let content = if draft.is_addressed { Json::Null } else { wording::unworded(content) };
    Value::of(&(head.method.as_str(), head.uri.path(), content)).fingerprint()
}

impl Fake {
    pub fn recording(recorder: Recorder) -> Self {
        Self { recorder: Some(recorder), ..Self::default() }
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Answers `call`, whose request has this [`fingerprint`]. Its ids come of `seed`.
    pub(super) fn answer(
        &self,
        call: &ProxiedCall,
        habits: &Habits,
        request: u128,
        seed: u64,
        flight: &Flight,
    ) -> Response<Body> {
        let mut books = self.books();
        let slot = call.key.map(|key| (call.site.key_scope().to_owned(), key));
        let refusal = |message| json!({ "error": { "type": "idempotency_error", "message": message } }).to_string();
        let (status, body) = match slot.as_ref().and_then(|slot| books.keys.get(slot)) {
            Some(first) if first.flight.strong_count() > 0 => {
                (409, refusal("a request with this key is still in flight"))
            }
            // With a `key_ttl`, the ledger knows whether the key is still remembered.
            Some(first) if first.request != request && call.site.key_ttl.is_none() => {
                (if habits.shares_keys { 400 } else { 422 }, refusal("this key has been sent with another request"))
            }
            Some(first) => first.answer.clone(),
            None => {
                // An id depends on no other request, so that the order of messages does not show in it.
                let count = books.effects.entry(request).or_default();
                *count += u64::from(call.site.kind == SiteKind::Write && !habits.may_repeat);
                let id = format!("id_0{:015x}", Value::of(&(seed, request, *count)).fingerprint() as u64 >> 4);
                let answer = (call.rule.status.unwrap_or(200), body_of(call, habits).replace("{id}", &id));
                let first = Keyed { request, answer: answer.clone(), flight: Arc::downgrade(flight) };
                books.keys.extend(slot.filter(|_| answer.0 < 400).zip(Some(first)));
                answer
            }
        };
        response(status, JSON, body)
    }
}

fn body_of(call: &ProxiedCall, habits: &Habits) -> String {
    let is_write = call.site.kind == SiteKind::Write;
    match &call.rule.reply {
        Some(toml::Value::String(text)) => text.clone(),
        Some(table) => serde_json::to_string(table).unwrap_or_default(),
        None => habits.answer.unwrap_or(if is_write { r#"{"id": "{id}"}"# } else { "{}" }).to_owned(),
    }
}
