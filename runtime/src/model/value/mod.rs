//! Recorded values: the shapes of JSON, without a JSON library in the production build.

#[cfg(feature = "harness")]
mod bytes;
#[cfg(feature = "harness")]
mod capture;

use std::collections::BTreeMap;
use std::fmt::{self, Write as _};
use std::ops::Index;

/// A recorded argument, result, identity or event, shaped like JSON.
///
/// It is built from `Serialize` where the type has it, else it is the `Debug` text, else it is
/// opaque. Indexing never panics: what is not there is null. A value that is kept only as a
/// fingerprint, being skipped or too large, still equals its plain form.
#[derive(Clone, Default)]
pub struct Value(Shape);

#[derive(Clone, Default, PartialEq)]
#[cfg_attr(not(feature = "harness"), allow(dead_code))]
enum Shape {
    #[default]
    Null,
    Bool(bool),
    /// Any `i64` or `u64`. An `i128` would make every value half as large again.
    Int {
        is_negative: bool,
        magnitude: u64,
    },
    Float(f64),
    Text(String),
    List(Vec<Value>),
    Map(BTreeMap<String, Value>),
    /// Only the type's name is known.
    Opaque(String),
    /// Too large or too secret to keep. The fingerprint is that of the whole value.
    Digest(Box<(u128, String)>),
}

fn signed(is_negative: bool, magnitude: u64) -> i128 {
    if is_negative { -i128::from(magnitude) } else { magnitude.into() }
}

pub(crate) static NULL: Value = Value(Shape::Null);

impl Value {
    /// Records `value` as a site would, to compare it with what was recorded.
    ///
    /// Without the `harness` feature nothing is ever recorded, and this is null.
    #[must_use]
    pub fn of(value: &(impl serde::Serialize + ?Sized)) -> Self {
        #[cfg(feature = "harness")]
        return Self::serialized(value).unwrap_or_else(|| Self::opaque(std::any::type_name_of_val(value)));
        #[cfg(not(feature = "harness"))]
        {
            let _ = value;
            Self::default()
        }
    }

    /// Whether it is null, or was not there.
    #[must_use]
    pub fn is_null(&self) -> bool {
        self.0 == Shape::Null
    }

    /// The boolean, if it is one.
    #[must_use]
    pub fn as_bool(&self) -> Option<bool> {
        if let Shape::Bool(value) = self.0 { Some(value) } else { None }
    }

    /// The number, if it is an integer that fits.
    #[must_use]
    pub fn as_i64(&self) -> Option<i64> {
        self.as_int()?.try_into().ok()
    }

    /// The number, if it is one.
    #[must_use]
    pub fn as_f64(&self) -> Option<f64> {
        if let Shape::Float(value) = self.0 { Some(value) } else { self.as_int().map(|value| value as f64) }
    }

    fn as_int(&self) -> Option<i128> {
        if let Shape::Int { is_negative, magnitude } = self.0 { Some(signed(is_negative, magnitude)) } else { None }
    }

    /// The text, if it is text.
    #[must_use]
    pub fn as_str(&self) -> Option<&str> {
        if let Shape::Text(text) = &self.0 { Some(text) } else { None }
    }

    /// The items, if it is a list.
    #[must_use]
    pub fn as_list(&self) -> Option<&[Value]> {
        if let Shape::List(items) = &self.0 { Some(items) } else { None }
    }

    /// The fields in order of name, if it is a struct or a map. Otherwise nothing.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &Value)> {
        let fields = if let Shape::Map(fields) = &self.0 { Some(fields) } else { None };
        fields.into_iter().flatten().map(|(name, value)| (name.as_str(), value))
    }

    /// Whether only its type's name was recorded, so that being equal says nothing.
    #[must_use]
    pub fn is_opaque(&self) -> bool {
        matches!(self.0, Shape::Opaque(_))
    }
}

impl Index<&str> for Value {
    type Output = Value;

    fn index(&self, field: &str) -> &Value {
        if let Shape::Map(fields) = &self.0 { fields.get(field).unwrap_or(&NULL) } else { &NULL }
    }
}

impl Index<usize> for Value {
    type Output = Value;

    fn index(&self, position: usize) -> &Value {
        self.as_list().and_then(|items| items.get(position)).unwrap_or(&NULL)
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Shape::Digest(_), _) | (_, Shape::Digest(_)) => self.fingerprint() == other.fingerprint(),
            (own, other) => own == other,
        }
    }
}

impl PartialEq<str> for Value {
    fn eq(&self, text: &str) -> bool {
        if let Shape::Digest(_) = self.0 { *self == Self::of(text) } else { self.as_str() == Some(text) }
    }
}

impl PartialEq<&str> for Value {
    fn eq(&self, text: &&str) -> bool {
        self == *text
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comma = |position| if position == 0 { "" } else { "," };
        match &self.0 {
            Shape::Null => f.write_str("null"),
            Shape::Bool(value) => write!(f, "{value}"),
            Shape::Int { is_negative, magnitude } => write!(f, "{}", signed(*is_negative, *magnitude)),
            Shape::Float(value) => write!(f, "{value:?}"),
            Shape::Text(text) => write!(f, "{text:?}"),
            Shape::List(items) => {
                f.write_char('[')?;
                for (position, item) in items.iter().enumerate() {
                    write!(f, "{}{item}", comma(position))?;
                }
                f.write_char(']')
            }
            Shape::Map(fields) => {
                f.write_char('{')?;
                for (position, (name, value)) in fields.iter().enumerate() {
                    write!(f, "{}{name:?}:{value}", comma(position))?;
                }
                f.write_char('}')
            }
            Shape::Opaque(type_name) => write!(f, "<{type_name}>"),
            Shape::Digest(digest) => match &**digest {
                (fingerprint, start) if start.is_empty() => write!(f, "<hidden {:08x}>", fingerprint >> 96),
                (fingerprint, start) => write!(f, "{start}<truncated {:08x}>", fingerprint >> 96),
            },
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

// Users' invariants reach the ledger, so it has to compile in production, where no trace exists.
#[cfg(not(feature = "harness"))]
impl Value {
    pub(crate) fn fingerprint(&self) -> u128 {
        Self::fingerprint_all([self])
    }

    pub(crate) fn fingerprint_all<'a>(_: impl IntoIterator<Item = &'a Value>) -> u128 {
        unreachable!("nothing is recorded without the `harness` feature")
    }
}
