//! What a shim gathers before the body takes the arguments.

use std::borrow::Cow;

use super::capability::Record;
use super::outcome::Outcome;
use super::ran::{Ran, Start, present};
use super::types::{Type, unreachable};
use crate::backend::{self, Arrival, Call, Failure};
use crate::model::Value;
use crate::registry::SiteDeclaration;

/// A call that is not yet announced. It is boxed so that it adds one word to a shim's frame or future.
pub struct Arriving(Box<Arrival>);

impl Arriving {
    #[cold]
    pub fn new(site: &'static SiteDeclaration, args: usize) -> Self {
        let args = Vec::with_capacity(args);
        let failure = Failure::Impossible;
        let (is_async, has_status, identity, key, payload, identities, question) = Default::default();
        Self(Box::new(Arrival {
            site,
            is_async,
            failure,
            has_status,
            args,
            identity,
            key,
            payload,
            identities,
            question,
        }))
    }

    /// Through two references the optimiser cannot tell that the argument is unchanged. So it reads it again
    /// afterwards, and the fast path is spared the registers that would have kept it.
    #[inline(never)]
    pub fn arg<T: Record<Picks>, Picks>(&mut self, name: &'static str, value: &&T, _picks: Picks) {
        self.push(name, T::record(value));
    }

    /// Makes `value` part of what an `eventually_consistent` read is asked.
    pub fn asks<T: Record<Picks> + ?Sized, Picks>(&mut self, value: &T, _picks: Picks) {
        let value = value.record();
        // A handle changes with every write, so with it no question would ever be asked twice.
        if !value.is_handle() {
            self.extend_question(&value);
        }
    }

    pub fn identity(&mut self, identity: Value, hidden: bool) {
        self.0.identity = present(identity, hidden);
    }

    pub fn key(&mut self, key: Value, hidden: bool) {
        self.0.key = present(key, hidden);
    }

    pub fn payload(&mut self, payload: Value, hidden: bool) {
        self.0.payload = Some(present(payload, hidden).unwrap_or_default());
    }

    pub fn identities(&mut self, identities: Vec<Value>, hidden: bool) {
        self.0.identities = Some(identities.into_iter().map(|it| present(it, hidden).unwrap_or_default()).collect());
    }

    /// Announces the call, and runs `body` unless a fault takes its place.
    #[cold]
    #[inline(never)]
    pub fn run<R, T, E>(self, outcome: Outcome<R, T, E>, body: impl FnOnce() -> R) -> Ran<R, T, E> {
        self.run_shared(outcome, &mut once(Some(body)))
    }

    /// The whole call, for a site with no function to call after the body.
    #[cold]
    #[inline(never)]
    pub fn call<R, T, E>(self, outcome: Outcome<R, T, E>, body: impl FnOnce() -> R) -> R {
        self.call_shared(outcome, &mut once(Some(body)))
    }

    fn call_shared<R, T, E>(self, outcome: Outcome<R, T, E>, body: &mut dyn FnMut() -> R) -> R {
        self.run_shared(outcome, body).finish(Type::NEW.options())
    }

    // The body is `dyn` so that sites with one return type share this code.
    #[inline(never)]
    fn run_shared<R, T, E>(self, outcome: Outcome<R, T, E>, body: &mut dyn FnMut() -> R) -> Ran<R, T, E> {
        match self.announce(&outcome, false).map(Start::enter) {
            None => Ran::returned(outcome, None, body()),
            Some(Start::Run(call)) => {
                let out = backend::within(&*call, body);
                Ran::returned(outcome, Some(call), out)
            }
            Some(Start::Skip(call, entry)) => Ran::skipped(outcome, call, entry),
        }
    }

    pub(super) fn announce<R, T, E>(mut self, outcome: &Outcome<R, T, E>, is_async: bool) -> Option<Box<dyn Call>> {
        if let Some(answer_type) = outcome.answer_type() {
            self.extend_question(&Value::opaque(answer_type));
        }
        backend::installed()?.arrive(Arrival {
            is_async,
            failure: outcome.failure(),
            has_status: outcome.has_status(),
            ..*self.0
        })
    }

    fn push(&mut self, name: &'static str, value: Value) {
        self.0.args.push((Cow::Borrowed(name), value));
    }

    fn extend_question(&mut self, value: &Value) {
        let so_far = Value::text(format!("{:x}", self.0.question.unwrap_or_default()));
        self.0.question = Some(Value::fingerprint_all([&so_far, value]));
    }
}

fn once<R>(mut body: Option<impl FnOnce() -> R>) -> impl FnMut() -> R {
    move || match body.take() {
        Some(body) => body(),
        None => unreachable(),
    }
}

#[cold]
pub fn event<T: Record<Picks> + ?Sized, Picks>(site: &'static SiteDeclaration, value: &T, _picks: Picks) {
    if let Some(backend) = backend::installed() {
        backend.emit(site, value.record());
    }
}
