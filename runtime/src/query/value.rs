//! Looking inside recorded values.

use crate::Value;

impl Value {
    /// Whether `part` is this value, or is anywhere inside it. Text is also found inside longer text,
    /// even with the escapes that `Debug` gives it. An opaque value is never found, and nothing is found in one.
    #[must_use]
    pub fn contains(&self, part: &Value) -> bool {
        let Some(plain) = part.as_str() else {
            return !part.is_opaque() && self.parts().any(|candidate| candidate == part);
        };
        let quoted = format!("{plain:?}");
        let escaped = &quoted[1..quoted.len() - 1];
        self.parts().filter_map(Value::as_str).any(|text| text.contains(plain) || text.contains(escaped))
    }

    /// This value and every item and field inside it, at any depth, outer ones first.
    pub fn parts(&self) -> impl Iterator<Item = &Value> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let next = pending.pop()?;
            let start = pending.len();
            pending.extend(next.as_list().into_iter().flatten().chain(next.fields().map(|(_, field)| field)));
            pending[start..].reverse();
            Some(next)
        })
    }
}
