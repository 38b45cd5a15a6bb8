//! Sees a return type as a value and an error, whether or not it is a `Result`.

use std::convert::{Infallible, identity};
use std::future::IntoFuture;

use super::types::Type;

/// How the return type `R` is made of a value `T` or an error `E`.
pub struct Shape<R, T, E> {
    pub(super) view: fn(&R) -> Result<&T, &E>,
    pub(super) split: fn(R) -> Result<T, E>,
    pub(super) join: fn(Result<T, E>) -> R,
}

impl<T, E> Type<Result<T, E>> {
    pub fn hook_shape(self) -> Shape<Result<T, E>, T, E> {
        Shape { view: Result::as_ref, split: identity, join: identity }
    }

    pub fn site_shape(self) -> Shape<Result<T, E>, T, E> {
        self.hook_shape()
    }
}

impl<R: IntoFuture> Type<R, 1> {
    /// Building a future is not the effect, so a site that would record it as such is refused.
    pub fn site_shape(self) -> Shape<R, R, Infallible>
    where
        R: Awaited,
    {
        Shape::plain()
    }
}

impl<R> Type<R, 2> {
    pub fn hook_shape(self) -> Shape<R, R, Infallible> {
        Shape::plain()
    }

    pub fn site_shape(self) -> Shape<R, R, Infallible> {
        Shape::plain()
    }
}

impl<R> Shape<R, R, Infallible> {
    fn plain() -> Self {
        Self { view: |value| Ok(value), split: Ok, join: |Ok(value)| value }
    }
}

impl<R, T, E> Shape<R, T, E> {
    /// Type-checks `eventually_consistent`.
    pub fn check_answer(self)
    where
        T: Answer,
    {
    }
}

/// Has no impl: it only words an error.
#[diagnostic::on_unimplemented(
    message = "this site gives a future, whose work would go unrecorded",
    label = "nothing has happened yet when this is returned",
    note = "await it inside the site, or spell the return type `impl Future<Output = ..>` or `Pin<Box<dyn Future<Output = ..>>>`"
)]
pub trait Awaited {}

/// What an `eventually_consistent` read can give again later.
#[diagnostic::on_unimplemented(
    message = "`{Self}` must be `Clone + Send + 'static` to be returned again as a stale answer",
    label = "this keeps a copy of each answer"
)]
pub trait Answer: Sized + Send + 'static {
    fn copy(&self) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Clone + Send + 'static> Answer for T {
    fn copy(&self) -> Self {
        self.clone()
    }
}
