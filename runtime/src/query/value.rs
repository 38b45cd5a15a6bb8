//! Looking inside recorded values.

use crate::Value;

impl Value {
    /// Whether `part` is this value, or is anywhere inside it. Text is also found inside longer text.
    /// An opaque value is never found.
    #[must_use]
    pub fn contains(&self, part: &Value) -> bool {
        !part.is_opaque()
            && self.parts().any(|candidate| match (candidate.as_str(), part.as_str()) {
                (Some(text), Some(part)) => text.contains(part),
                _ => candidate == part,
            })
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
