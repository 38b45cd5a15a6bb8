//! Hides the secrets in values that are recorded, and so are compared.
//!
//! More secrets are known as a search goes on. So a value is always hidden by what was known when it first came, or
//! it would differ from itself in an earlier scenario.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::{Mutex, PoisonError};

use serde_json::{Map, Value as Json};
use siphasher::sip128::{Hasher128, SipHasher13};

use super::names::{Place, Secrecy, secrecy, secrecy_within};
use super::{known, mark, marks, merged, replaced, shapes, spans};
use crate::model::Value;

/// How a value is hidden.
#[derive(Clone, Copy)]
enum Treatment {
    Whole,
    /// In part, going by this many known values.
    AsOf(usize),
}

/// Values that are put to different uses are never compared.
#[derive(Hash)]
enum Use {
    Argument(Place),
    Identity,
    Payload,
    Name,
}

fn treatment(used: Use, text: &str, is_secret: bool) -> Treatment {
    static FIRST: Mutex<BTreeMap<u128, Treatment>> = Mutex::new(BTreeMap::new());
    let mut hasher = SipHasher13::new();
    used.hash(&mut hasher);
    hasher.write(text.as_bytes());
    let now = if is_secret { Treatment::Whole } else { Treatment::AsOf(known::read().count()) };
    *FIRST.lock().unwrap_or_else(PoisonError::into_inner).entry(hasher.finish128().as_u128()).or_insert(now)
}

fn hidden(used: Use, value: &Json, place: Place, is_secret: bool) -> Json {
    learn(value, place);
    match treatment(used, &value.to_string(), is_secret) {
        Treatment::Whole => mark_of(value),
        Treatment::AsOf(count) => hide(value, place, count),
    }
}

/// An argument, a result or a state, less its secrets.
pub fn recorded(value: &Json, place: Place) -> Value {
    Value::of(&hidden(Use::Argument(place), value, place, false))
}

/// An error's text or a command, less its secrets.
pub fn recorded_text(text: &str) -> String {
    hidden(Use::Argument(Place::Body), &text.into(), Place::Body, false).as_str().unwrap_or_default().to_owned()
}

/// An identity or a key. It is the same whichever field it comes from, as two sites may have one effect.
pub fn identity(value: &Json, is_secret: bool) -> Value {
    // One site may have as a number what another has as text.
    let text = if value.is_number() { &value.to_string().into() } else { value };
    let hidden = hidden(Use::Identity, text, Place::Body, is_secret);
    Value::of(if hidden == *text { value } else { &hidden })
}

pub fn payload(value: &Json, is_secret: bool) -> Value {
    Value::of(&hidden(Use::Payload, value, Place::Body, is_secret))
}

/// A site's name, with the variable's name or `{secret}` in each secret's place, since a mark would tie a scenario's
/// text to one key. The position of its `rule` keeps apart two routes that differ only there.
pub fn site_name(name: &str, rule: Option<usize>) -> String {
    let count = if let Treatment::AsOf(count) = treatment(Use::Name, name, false) { count } else { usize::MAX };
    let (mut found, known) = (shapes::find(name), known::read());
    found.extend(known.spans(name, |secret| secret.position < count));
    let number = rule.filter(|position| *position > 0).map(|position| (position + 1).to_string()).unwrap_or_default();
    replaced(name, 0, &merged(name, found), |secret| {
        match known.get(secret).filter(|it| it.position < count).and_then(|it| it.variable.as_ref()) {
            Some(variable) => format!("{{{variable}}}"),
            None => format!("{{secret{number}}}"),
        }
    })
}

/// Learns the secrets in `value`.
pub fn learn(value: &Json, place: Place) {
    fn visit(known: &mut known::Known, value: &Json, field: Field<'_>) {
        match (value, field.secrecy) {
            (Json::Object(fields), _) => {
                fields.iter().for_each(|(name, value)| visit(known, value, field.inner(fields, name)));
            }
            (Json::Array(items), _) => items.iter().for_each(|item| visit(known, item, field)),
            (Json::String(text), Some(secrecy)) => known.add_credentials(text, secrecy, None),
            (Json::String(text), None) => known.add_text(text),
            (Json::Number(number), Some(secrecy)) => known.add(&number.to_string(), secrecy, None),
            _ => {}
        }
    }
    known::learn(|known| visit(known, value, Field { name: "", place, secrecy: None }));
}

/// `value` less its secrets, going by `count` known values.
pub fn hide(value: &Json, place: Place, count: usize) -> Json {
    fn visit(value: &Json, field: Field<'_>, count: usize) -> Json {
        let in_text = |text: &str| replaced(text, 0, &spans(text, count), mark);
        let is_mark = |text: &str| marks::find(text).next() == Some(0..text.len());
        match value {
            Json::Object(fields) => {
                fields.iter().map(|(name, it)| (in_text(name), visit(it, field.inner(fields, name), count))).collect()
            }
            Json::Array(items) => items.iter().map(|item| visit(item, field, count)).collect(),
            Json::String(text) if field.secrecy.is_none() || text.is_empty() || is_mark(text) => in_text(text).into(),
            Json::Number(number) if field.secrecy.is_none() && spans(&number.to_string(), count).is_empty() => {
                value.clone()
            }
            Json::String(_) | Json::Number(_) => mark_of(value),
            Json::Null | Json::Bool(_) => value.clone(),
        }
    }
    visit(value, Field { name: "", place, secrecy: None }, count)
}

fn mark_of(value: &Json) -> Json {
    value.as_str().map_or_else(|| mark(&format!("\0{value}")), mark).into()
}

/// What the names around a value say of it.
#[derive(Clone, Copy)]
struct Field<'a> {
    name: &'a str,
    place: Place,
    secrecy: Option<Secrecy>,
}

impl Field<'_> {
    /// The field `name` among the `fields` of this one.
    fn inner<'a>(self, fields: &Map<String, Json>, name: &'a str) -> Field<'a> {
        // Lists of variables and of headers are written as `{"name": .., "value": ..}`.
        let labelled = || {
            let labels = ["name", "Name", "key", "Key"].iter().filter(|_| name.eq_ignore_ascii_case("value"));
            labels.filter_map(|label| fields.get(*label)?.as_str()).find_map(|label| secrecy(label, Place::Body))
        };
        // Beside its password, an object of credentials has its user, its region and the like.
        let inherited = self.secrecy.map(|_| Secrecy::Likely);
        let secrecy = secrecy_within(self.name, name, self.place).or_else(labelled).or(inherited);
        Field { name, place: self.place, secrecy }
    }
}
