//! Reads JSON without building it.

use std::fmt;

use serde::Deserializer;
use serde::de::{DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::outline::{List, Object, Outline};

/// Each open list or object holds up to its limit. That halves at these steps, so that the sum over all is bounded too.
const LEVELS_PER_HALVING: u32 = 4;
const MAX_HALVINGS: u32 = 6;

/// None if `bytes` is not JSON.
pub fn outline(bytes: &[u8], limit: usize) -> Option<Outline> {
    let mut reader = serde_json::Deserializer::from_slice(bytes);
    let outline = Outliner { limit, depth: 0 }.deserialize(&mut reader).ok()?;
    reader.end().ok().map(|()| outline)
}

/// The outline of what is at `path`, in which a number picks an item and `*` all of them.
pub fn select(bytes: &[u8], path: &str, limit: usize) -> Option<Outline> {
    if path.is_empty() {
        return outline(bytes, limit);
    }
    match path.split_once('.').unwrap_or((path, "")) {
        ("*", rest) if bytes.trim_ascii_start().starts_with(b"[") => {
            let mut list = Some(List::default());
            for_each(bytes, |_, item| match list.as_mut().and_then(|list| Some((list, select(item, rest, limit)?))) {
                Some((list, found)) => list.push(found, limit),
                None => list = None,
            });
            list.map(List::finish)
        }
        _ => step(bytes, path).and_then(|(part, rest)| select(part, rest, limit)),
    }
}

/// The text of what is at `path`.
pub fn locate<'a>(bytes: &'a [u8], path: &str) -> Option<&'a [u8]> {
    if path.is_empty() { Some(bytes) } else { step(bytes, path).and_then(|(part, rest)| locate(part, rest)) }
}

/// The part that `path` leads into, and the rest of the path.
fn step<'a, 'p>(bytes: &'a [u8], path: &'p str) -> Option<(&'a [u8], &'p str)> {
    let (first, rest) = path.split_once('.').unwrap_or((path, ""));
    let (position, mut whole, mut nested) = (first.parse().ok(), None, None);
    for_each(bytes, |key, part| match key {
        // A field may have dots in its own name.
        Key::Name(name) if name == path => whole = Some((part, "")),
        Key::Name(name) if name == first => nested = Some((part, rest)),
        Key::Position(own) if Some(own) == position => nested = Some((part, rest)),
        _ => {}
    });
    whole.or(nested)
}

pub enum Key {
    Name(String),
    Position(usize),
}

/// Visits the text of each field or item. Any other value has none.
pub fn for_each<'a>(bytes: &'a [u8], visit: impl FnMut(Key, &'a [u8])) {
    // The error for a string would hold a copy of it.
    if matches!(bytes.trim_ascii_start().first(), Some(b'[' | b'{')) {
        let _ = serde_json::Deserializer::from_slice(bytes).deserialize_any(Parts(visit));
    }
}

struct Parts<F>(F);

impl<'a, F: FnMut(Key, &'a [u8])> Visitor<'a> for Parts<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or an object")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<(), A::Error> {
        let mut position = 0;
        while let Some(item) = items.next_element::<&RawValue>()? {
            self.0(Key::Position(position), item.get().as_bytes());
            position += 1;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut fields: A) -> Result<(), A::Error> {
        while let Some((name, value)) = fields.next_entry::<String, &RawValue>()? {
            self.0(Key::Name(name), value.get().as_bytes());
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Outliner {
    limit: usize,
    depth: u32,
}

impl Outliner {
    fn room(self) -> usize {
        self.limit >> (self.depth / LEVELS_PER_HALVING).min(MAX_HALVINGS)
    }

    fn deeper(self) -> Self {
        Self { depth: self.depth + 1, ..self }
    }
}

impl<'a> DeserializeSeed<'a> for Outliner {
    type Value = Outline;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Outline, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for Outliner {
    type Value = Outline;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Outline, E> {
        Ok(Outline::of_scalar(Json::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Outline, E> {
        Ok(Outline::of_scalar(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Outline, E> {
        Ok(Outline::of_scalar(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Outline, E> {
        Ok(Outline::of_scalar(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Outline, E> {
        Ok(Outline::of_scalar(value.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Outline, E> {
        Ok(Outline::of_bytes(text.as_bytes(), self.room()))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<Outline, A::Error> {
        let (mut list, room, deeper) = (List::default(), self.room(), self.deeper());
        while let Some(item) = items.next_element_seed(deeper)? {
            list.push(item, room);
        }
        Ok(list.finish())
    }

    fn visit_map<A: MapAccess<'a>>(self, mut fields: A) -> Result<Outline, A::Error> {
        let mut object = Object::default();
        while let Some(name) = fields.next_key()? {
            object.insert(name, fields.next_value_seed(self.deeper())?, self.room());
        }
        Ok(object.finish())
    }
}
