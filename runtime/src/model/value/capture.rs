//! Building values within the limits, fingerprinting them, and their JSON form.

use std::hash::{Hash, Hasher};

use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value as Json;
use siphasher::sip128::{Hasher128, SipHasher13};

use super::bytes::Digesting;
use super::{Shape, Value, signed};

/// A value larger than this many bytes is kept as its start and a fingerprint.
const MAX_BYTES: usize = 1 << 20;
/// A value is also truncated if it is nested deeper than this, which leaves room under the trace reader's own limit.
const MAX_DEPTH: usize = 64;
const START_CHARS: usize = 256;

const OPAQUE: &str = "$opaque";
const DIGEST: &str = "$digest";
const START: &str = "$start";

impl Value {
    /// The value through `Serialize`. None if that fails, as for a map with struct keys.
    pub(crate) fn serialized(value: &(impl Serialize + ?Sized)) -> Option<Self> {
        let shape = match serde_json::to_value(Digesting(value)) {
            // The commonest values need no check against the limits.
            Ok(Json::Null) => return Some(Self(Shape::Null)),
            Ok(Json::Number(number)) => return Some(Self(number_shape(&number))),
            Ok(json) => Self::from_json(json).0,
            // 128-bit integers can be written as JSON text, but not held in a JSON value.
            Err(_) => Shape::Text(serde_json::to_string(value).ok()?),
        };
        Some(Self(shape).within_limits())
    }

    /// A value known by its `Debug` or `Display` text.
    pub(crate) fn text(text: String) -> Self {
        Self(Shape::Text(text)).within_limits()
    }

    /// A value known only by its type.
    pub(crate) fn opaque(type_name: &str) -> Self {
        Self(Shape::Opaque(type_name.to_owned()))
    }

    /// Keeps the fingerprint and forgets the content.
    pub(crate) fn hidden(&self) -> Self {
        Self(Shape::Digest(Box::new((self.fingerprint(), String::new()))))
    }

    /// Whether it is the `Debug` text of a handle, such as a pool or a fake store. That changes as the handle is used,
    /// and says nothing about the call that is given it.
    #[doc(hidden)]
    pub fn is_handle(&self) -> bool {
        self.shows(&[
            "Mutex {",
            "RwLock {",
            "Cell { value",
            "Pool {",
            "Connection {",
            "Sender { chan",
            "Sender { inner",
        ])
    }

    /// Whether it is that, or may be a client. Such a name fits plain data too, so only a story may go by this.
    #[doc(hidden)]
    pub fn may_be_handle(&self) -> bool {
        self.is_handle() || self.shows(&["Client {", "Sender {", "Agent {"])
    }

    fn shows(&self, parts: &[&str]) -> bool {
        self.as_str().is_some_and(|text| parts.iter().any(|part| text.contains(part)))
    }

    /// 128 bits that are equal for equal values, whether or not they were hidden or truncated.
    #[doc(hidden)]
    pub fn fingerprint(&self) -> u128 {
        if let Shape::Digest(digest) = &self.0 {
            return digest.0;
        }
        let mut hasher = SipHasher13::new();
        self.feed(&mut hasher);
        hasher.finish128().as_u128()
    }

    /// One fingerprint for several values in order.
    #[doc(hidden)]
    pub fn fingerprint_all<'a>(values: impl IntoIterator<Item = &'a Value>) -> u128 {
        let mut hasher = SipHasher13::new();
        values.into_iter().for_each(|value| value.feed(&mut hasher));
        hasher.finish128().as_u128()
    }

    // Fingerprints are saved in traces, so the bytes fed here are part of the format.
    fn feed(&self, hasher: &mut SipHasher13) {
        fn tagged(hasher: &mut SipHasher13, tag: u8, bytes: &[u8]) {
            tag.hash(hasher);
            hasher.write(&(bytes.len() as u64).to_le_bytes());
            hasher.write(bytes);
        }
        match &self.0 {
            Shape::Null => tagged(hasher, 0, &[]),
            Shape::Bool(value) => tagged(hasher, 1, &[u8::from(*value)]),
            Shape::Int { is_negative, magnitude } => tagged(hasher, 2, &signed(*is_negative, *magnitude).to_le_bytes()),
            Shape::Float(value) => tagged(hasher, 3, &value.to_le_bytes()),
            Shape::Text(text) => tagged(hasher, 4, text.as_bytes()),
            Shape::List(items) => {
                tagged(hasher, 5, &(items.len() as u64).to_le_bytes());
                items.iter().for_each(|item| item.feed(hasher));
            }
            Shape::Map(fields) => {
                tagged(hasher, 6, &(fields.len() as u64).to_le_bytes());
                for (name, value) in fields {
                    tagged(hasher, 4, name.as_bytes());
                    value.feed(hasher);
                }
            }
            Shape::Opaque(type_name) => tagged(hasher, 7, type_name.as_bytes()),
            Shape::Digest(digest) => tagged(hasher, 8, &digest.0.to_le_bytes()),
        }
    }

    fn within_limits(self) -> Self {
        if self.size(0).is_some_and(|bytes| bytes <= MAX_BYTES) { self } else { self.truncated() }
    }

    #[cold]
    fn truncated(self) -> Self {
        let start = self.to_string().chars().take(START_CHARS).collect();
        Self(Shape::Digest(Box::new((self.fingerprint(), start))))
    }

    /// Roughly the length as JSON. None if it is nested too deeply.
    fn size(&self, depth: usize) -> Option<usize> {
        match &self.0 {
            _ if depth > MAX_DEPTH => None,
            Shape::Text(text) => Some(text.len()),
            Shape::List(items) => items.iter().map(|item| item.size(depth + 1)).sum(),
            Shape::Map(fields) => fields.iter().map(|(name, value)| Some(name.len() + value.size(depth + 1)?)).sum(),
            _ => Some(4),
        }
    }

    fn from_json(json: Json) -> Self {
        Self(match json {
            Json::Null => Shape::Null,
            Json::Bool(value) => Shape::Bool(value),
            Json::Number(number) => number_shape(&number),
            Json::String(text) => Shape::Text(text),
            Json::Array(items) => Shape::List(items.into_iter().map(Self::from_json).collect()),
            Json::Object(fields) => marker(&fields).unwrap_or_else(|| {
                Shape::Map(fields.into_iter().map(|(name, value)| (name, Self::from_json(value))).collect())
            }),
        })
    }
}

#[inline]
fn number_shape(number: &serde_json::Number) -> Shape {
    match (number.as_u64(), number.as_i64()) {
        (Some(magnitude), _) => Shape::Int { is_negative: false, magnitude },
        (_, Some(value)) => Shape::Int { is_negative: value < 0, magnitude: value.unsigned_abs() },
        // With serde_json's `arbitrary_precision`, an integer may be too wide for a float to keep apart.
        _ => number.as_f64().filter(|_| number.is_f64()).map_or_else(|| Shape::Text(number.to_string()), Shape::Float),
    }
}

/// The opaque or digested value that a JSON object stands for, if it stands for one.
fn marker(fields: &serde_json::Map<String, Json>) -> Option<Shape> {
    match fields.len() {
        1 => Some(Shape::Opaque(fields.get(OPAQUE)?.as_str()?.to_owned())),
        2 => {
            let fingerprint = u128::from_str_radix(fields.get(DIGEST)?.as_str()?, 16).ok()?;
            Some(Shape::Digest(Box::new((fingerprint, fields.get(START)?.as_str()?.to_owned()))))
        }
        _ => None,
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Shape::Null => serializer.serialize_unit(),
            Shape::Bool(value) => serializer.serialize_bool(*value),
            Shape::Int { is_negative, magnitude } => serializer.serialize_i128(signed(*is_negative, *magnitude)),
            Shape::Float(value) => serializer.serialize_f64(*value),
            Shape::Text(text) => serializer.serialize_str(text),
            Shape::List(items) => items.serialize(serializer),
            Shape::Map(fields) => fields.serialize(serializer),
            Shape::Opaque(type_name) => serializer.collect_map([(OPAQUE, type_name)]),
            Shape::Digest(digest) => {
                let mut map = serializer.serialize_map(Some(2))?;
                map.serialize_entry(DIGEST, &format!("{:032x}", digest.0))?;
                map.serialize_entry(START, &digest.1)?;
                map.end()
            }
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Json::deserialize(deserializer).map(Self::from_json)
    }
}

#[cfg(test)]
mod tests {
    use super::super::bytes::MAX_LISTED_BYTES;
    use super::*;

    fn reread(value: &Value) -> Value {
        serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
    }

    #[test]
    fn truncation_is_marked_and_keeps_values_apart() {
        let long = |end: &str| Value::of(&("x".repeat(MAX_BYTES) + end));
        assert!(long("a").to_string().contains("<truncated "));
        assert!(serde_json::to_string(&long("a")).unwrap().len() < 1000);
        assert_eq!(reread(&long("a")).fingerprint(), long("a").fingerprint());
        assert_ne!(reread(&long("a")).fingerprint(), reread(&long("b")).fingerprint());
    }

    #[test]
    fn long_bytes_are_digested_wherever_they_are() {
        let bytes = |last: u8| [vec![7; MAX_LISTED_BYTES], vec![last]].concat();
        let upload = |last| Value::of(&std::collections::BTreeMap::from([("body", ("name", Some(bytes(last))))]));
        assert_eq!(upload(1)["body"][0], "name");
        assert!(upload(1)["body"][1].to_string().starts_with("bytes (262145) [7, 7"));
        assert_eq!(reread(&upload(1))["body"][1], Value::of(&std::collections::VecDeque::from(bytes(1))));
        assert_ne!(upload(1), upload(2));
        assert_eq!(Value::of(&bytes(1)[1..]).as_list().map(<[_]>::len), Some(MAX_LISTED_BYTES));
    }

    #[test]
    fn a_long_list_of_anything_else_keeps_its_fingerprint() {
        #[derive(Clone, Serialize)]
        #[serde(untagged)]
        enum Item {
            Byte(u8),
            Word(u32),
        }
        let items = [vec![Item::Byte(7); MAX_LISTED_BYTES], vec![Item::Word(300), Item::Byte(1)]].concat();
        let plain = Value::from_json(serde_json::to_value(&items).unwrap());
        assert_eq!(Value::of(&items).fingerprint(), plain.fingerprint());
    }

    #[test]
    fn the_first_releases_digest_of_bytes_is_known_for_one() {
        let bytes = vec![7_u8; MAX_LISTED_BYTES + 1];
        let (older, now) = (Value::from_json(serde_json::to_value(&bytes).unwrap()).within_limits(), Value::of(&bytes));
        assert!(older.is_older_digest_of(&now));
        assert!(!now.is_older_digest_of(&now) && !older.is_older_digest_of(&older));
    }

    #[test]
    fn deep_values_can_be_read_back() {
        let nest = |leaf: u8| Value::of(&(0..300).fold(Json::from(leaf), |inner, _| Json::Array(vec![inner])));
        assert_eq!(reread(&nest(1)), nest(1));
        assert_ne!(nest(1), nest(2));
    }

    #[test]
    fn hiding_keeps_the_fingerprint_only() {
        let hidden = reread(&Value::of("4242-secret").hidden());
        assert_eq!(hidden.fingerprint(), Value::of("4242-secret").fingerprint());
        assert!(hidden == "4242-secret" && hidden == Value::of("4242-secret") && hidden != "4243-secret");
        assert!(!format!("{hidden} {}", serde_json::to_string(&hidden).unwrap()).contains("secret"));
    }

    #[test]
    fn wide_integers_stay_exact() {
        assert_ne!(Value::of(&(u128::MAX, 1)), Value::of(&(u128::MAX - 1, 1)));
        assert_ne!(Value::of(&u64::MAX), Value::of(&(u64::MAX - 1)));
    }

    #[test]
    fn neighbouring_texts_do_not_run_together() {
        assert_ne!(Value::of(&["ab", "c"]).fingerprint(), Value::of(&["a", "bc"]).fingerprint());
    }
}
