//! A type as a value, which generated code uses to guide inference and to ask what the type is.

use std::future::Future;
use std::marker::PhantomData;
use std::ops::Deref;

/// Stands for the type `T`.
///
/// Method lookup tries `CHOICE` 0, 1 and 2 in turn, through `Deref`, and takes the first whose
/// bounds hold. That is how one method name does one thing for a `Result` or a future, and
/// another for everything else.
pub struct Type<T, const CHOICE: u8 = 0>(PhantomData<fn() -> T>);

impl<T, const CHOICE: u8> Clone for Type<T, CHOICE> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const CHOICE: u8> Copy for Type<T, CHOICE> {}

impl<T> Deref for Type<T, 0> {
    type Target = Type<T, 1>;

    fn deref(&self) -> &Type<T, 1> {
        &Type(PhantomData)
    }
}

impl<T> Deref for Type<T, 1> {
    type Target = Type<T, 2>;

    fn deref(&self) -> &Type<T, 2> {
        &Type(PhantomData)
    }
}

impl<T> Type<T> {
    pub const NEW: Self = Self(PhantomData);

    /// Makes `value` a `T`.
    #[inline(always)]
    pub fn value(self, value: T) -> T {
        value
    }

    /// Makes `body` return a `T`, and lets it move or lend out what it captures.
    #[inline(always)]
    pub fn function<F: FnOnce() -> T>(self, body: F) -> F {
        body
    }

    /// Makes `body` give a `T`.
    #[inline(always)]
    pub fn future<F: Future<Output = T>>(self, body: F) -> F {
        body
    }

    /// Calls `body`, and makes the future that it returns give a `T`.
    #[inline(always)]
    pub fn future_from<F: Future<Output = T>>(self, body: impl FnOnce() -> F) -> F {
        body()
    }

    /// A `T` for a branch that is never taken, so that the branch settles a type.
    #[inline(always)]
    pub fn none(self) -> Option<T> {
        None
    }

    /// What the future `T` gives.
    #[inline(always)]
    pub fn output(self) -> Type<T::Output>
    where
        T: Future,
    {
        Type::NEW
    }
}

/// Ends a branch that is never taken.
pub fn unreachable() -> ! {
    unreachable!()
}
