//! Tells apart the three things that an entry of `invariants = [..]` can be.

use std::marker::PhantomData;
use std::ops::Deref;

use super::capability::MaybeContract;
use super::hooks::{Code, Entry, Reply, Request};
use super::shape::Shape;
use crate::contracts::Contract;
use crate::query::Trace;

impl Code {
    /// Adds `entry` as a contract if it is one, and else as the function that `hook` calls.
    pub fn invariant<T: MaybeContract<Pick> + Send + Sync + 'static, Pick>(
        &mut self,
        name: &'static str,
        entry: T,
        _pick: Pick,
        hook: impl for<'a> Fn(&T, Request<'a>) -> Reply<'a, ()> + Send + Sync + 'static,
    ) {
        let entry = match T::BOXED {
            Some(boxed) => Entry::Contract(boxed(entry)),
            None => Entry::Function(Box::new(move |request| hook(&entry, request))),
        };
        self.invariants.push((name, entry));
    }
}

/// Calls an entry of type `F` with the arguments that it takes, chosen as in [`super::types::Type`].
/// `W` is its own world parameter, to which the world is coerced.
pub struct Arity<F, W, const CHOICE: u8>(PhantomData<fn(F, W)>);

pub fn arity<F, W>(_: &F) -> Arity<F, W, 0> {
    Arity(PhantomData)
}

impl<F, W> Deref for Arity<F, W, 0> {
    type Target = Arity<F, W, 1>;

    fn deref(&self) -> &Self::Target {
        &Arity(PhantomData)
    }
}

impl<F, W> Deref for Arity<F, W, 1> {
    type Target = Arity<F, W, 2>;

    fn deref(&self) -> &Self::Target {
        &Arity(PhantomData)
    }
}

impl<'a, F, W, R> Arity<F, (W, &'a Trace), 0>
where
    F: Fn(W, &'a Trace) -> R,
{
    pub fn call_invariant(&self, entry: &F, world: W, trace: &'a Trace) -> R {
        entry(world, trace)
    }
}

impl<'a, F: Fn(&'a Trace) -> R, R> Arity<F, &'a Trace, 1> {
    pub fn call_invariant<W>(&self, entry: &F, _world: W, trace: &'a Trace) -> R {
        entry(trace)
    }
}

impl<F> Arity<F, (), 2> {
    /// Never runs, since a contract is handed to the engine whole.
    pub fn call_invariant<W>(&self, _entry: &F, _world: W, _trace: &Trace)
    where
        F: Invariant,
    {
    }
}

#[diagnostic::on_unimplemented(
    message = "an invariant is `fn(&Trace)`, `fn(&World, &Trace)` or a contract",
    label = "this is none of them"
)]
pub trait Invariant {}

#[diagnostic::do_not_recommend]
impl<T: Contract> Invariant for T {}

/// What an invariant may return, alone or in an `Ok`. Anything else could be a failure that nobody reads.
#[diagnostic::on_unimplemented(
    message = "an invariant returns `()`, `bool` or a `Result` of either, not `{Self}`",
    label = "this value would be ignored"
)]
pub trait Held {
    fn held(self) -> bool;
}

impl Held for () {
    fn held(self) -> bool {
        true
    }
}

impl Held for bool {
    fn held(self) -> bool {
        self
    }
}

impl<R, T, E> Shape<R, T, E> {
    pub fn keep_held(self) -> fn(T) -> Result<(), String>
    where
        T: Held,
    {
        |value| if value.held() { Ok(()) } else { Err("it returned false".to_owned()) }
    }
}
