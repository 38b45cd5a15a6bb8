//! Records identities and keys, which unlike other values must never be equal by accident.

use std::fmt::Display;

use serde::Serialize;

use super::capability::{MaybeDebug, MaybeDisplay, text};
use crate::model::Value;

/// The ways to tell values apart. `Pick` works as in [`super::capability`], with no impl for all types.
#[diagnostic::on_unimplemented(
    message = "`{Self}` must implement `Serialize` or `Display` to identify a call",
    label = "two of these could not be told apart",
    note = "derive `Serialize` for it, or name a field of it, such as its id"
)]
pub trait Identify<Pick> {
    fn identify(&self) -> Value;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + ?Sized> Identify<i32> for T {
    fn identify(&self) -> Value {
        Value::of(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Display + ?Sized> Identify<u8> for T {
    fn identify(&self) -> Value {
        text(self.to_string())
    }
}

#[diagnostic::do_not_recommend]
impl<T: OptionalText + ?Sized> Identify<u16> for T {
    fn identify(&self) -> Value {
        self.optional_text().map(text).unwrap_or_default()
    }
}

/// An `Option` of a `Display` type, behind any number of references.
pub trait OptionalText {
    fn optional_text(&self) -> Option<String>;
}

impl<T: Display> OptionalText for Option<T> {
    fn optional_text(&self) -> Option<String> {
        self.as_ref().map(T::to_string)
    }
}

impl<T: OptionalText> OptionalText for &T {
    fn optional_text(&self) -> Option<String> {
        T::optional_text(self)
    }
}

impl<T: OptionalText> OptionalText for &mut T {
    fn optional_text(&self) -> Option<String> {
        T::optional_text(self)
    }
}

/// The recorded identity or key. Null stands for none, and opaque for one that could not be recorded.
pub fn identify<T, A, B, C>(value: &T, _picks: (A, B, C)) -> Value
where
    T: Identify<A> + MaybeDisplay<B> + MaybeDebug<C> + ?Sized,
{
    record::<T, A, B, C>(value)
}

fn record<T: Identify<A> + MaybeDisplay<B> + MaybeDebug<C> + ?Sized, A, B, C>(value: &T) -> Value {
    let recorded = value.identify();
    match T::DISPLAY.or(T::DEBUG) {
        Some(describe) if recorded.is_opaque() => text(describe(value)),
        _ => recorded,
    }
}

/// A tuple whose parts were recorded one by one, so that each is only borrowed and may be only `Display`.
pub fn identify_tuple(parts: &[Value]) -> Value {
    #[cfg(feature = "harness")]
    if !parts.iter().any(Value::is_opaque) {
        return Value::of(parts);
    }
    parts.iter().find(|part| part.is_opaque()).cloned().unwrap_or_default()
}

/// The recorded identities of a batch.
pub fn identify_all<T, A, B, C>(values: impl IntoIterator<Item = T>, _picks: (A, B, C)) -> Vec<Value>
where
    T: Identify<A> + MaybeDisplay<B> + MaybeDebug<C>,
{
    values.into_iter().map(|value| record::<T, A, B, C>(&value)).collect()
}
