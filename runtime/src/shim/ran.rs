//! The second half of a call: from the body's result to what the caller gets.

use super::options::Options;
use super::outcome::Outcome;
use crate::backend::{Call, Entry, Returned};
use crate::model::{Fault, Value};

/// Whether a call that has taken its turn runs its body.
pub(super) enum Start {
    Run(Box<dyn Call>),
    Skip(Box<dyn Call>, Entry),
}

impl Start {
    pub(super) fn enter(mut call: Box<dyn Call>) -> Self {
        match call.enter() {
            Entry::Run => Self::Run(call),
            entry => Self::Skip(call, entry),
        }
    }
}

/// A call whose body has returned, or will not run.
pub struct Ran<R, T, E> {
    outcome: Outcome<R, T, E>,
    state: State<R>,
}

enum State<R> {
    Unrecorded(R),
    Returned(Box<dyn Call>, R),
    Skipped(Box<dyn Call>, Entry),
}

impl<R, T, E> Ran<R, T, E> {
    pub(super) fn returned(outcome: Outcome<R, T, E>, call: Option<Box<dyn Call>>, out: R) -> Self {
        let state = match call {
            Some(call) => State::Returned(call, out),
            None => State::Unrecorded(out),
        };
        Self { outcome, state }
    }

    pub(super) fn skipped(outcome: Outcome<R, T, E>, call: Box<dyn Call>, entry: Entry) -> Self {
        Self { outcome, state: State::Skipped(call, entry) }
    }

    /// Gives the caller its answer, after any fault that follows the body.
    #[inline(never)]
    pub fn finish(self, options: Options<'_, R>) -> R {
        let (call, out) = self.answer(options);
        if let Some(mut call) = call {
            call.leave();
        }
        out
    }

    /// What the caller gets, and the call if it has yet to leave.
    pub(super) fn answer(self, mut options: Options<'_, R>) -> (Option<Box<dyn Call>>, R) {
        let Self { outcome, state } = self;
        let (mut call, (out, mut returned)) = match state {
            State::Unrecorded(out) => return (None, out),
            State::Returned(mut call, out) => {
                let Some(fault) = call.returned(options.judge(&out, outcome.of_body(&out))) else {
                    return (Some(call), out);
                };
                drop(out);
                (call, options.inject(&outcome, &fault))
            }
            State::Skipped(call, Entry::Fail(fault)) => (call, options.inject(&outcome, &fault)),
            State::Skipped(call, Entry::Stale(answer)) => (call, outcome.recall(&answer)),
            State::Skipped(call, Entry::Dead { fault, may_pretend }) => {
                let out = outcome.harmless().filter(|_| may_pretend);
                let out = out.or_else(|| options.build(&outcome, fault)).or_else(|| outcome.harmless());
                return (None, out.unwrap_or_else(|| call.freeze()));
            }
            State::Skipped(_, Entry::Run) => unreachable!("a call that is to run is not skipped"),
        };
        // A bad status is recorded as an error, and yet comes as an `Ok`.
        options.classify(&out, outcome.is_err(&out), &mut returned);
        call.replaced(returned);
        (Some(call), out)
    }
}

impl<R> Options<'_, R> {
    /// Adds what the options say about the body's own result.
    fn judge(&mut self, out: &R, mut returned: Returned) -> Returned {
        if let Some(applied) = self.applied.take() {
            returned.applied = applied(out);
        }
        // An error rejects everything, so the function need not handle one.
        if let Some((rejected, hidden)) =
            self.rejected.take().filter(|_| returned.applied).map(|rejected| rejected(out))
        {
            returned.rejected = Some(rejected.into_iter().filter_map(|identity| present(identity, hidden)).collect());
        }
        returned.verdict = self.verdict.take().map(|verdict| verdict(out));
        returned.usage = self.usage.take().and_then(|usage| usage(out));
        self.classify(out, returned.error.is_some(), &mut returned);
        returned
    }

    fn classify(&self, out: &R, is_err: bool, returned: &mut Returned) {
        returned.class = self.class.as_ref().and_then(|class| class(out, is_err));
    }

    fn build<T, E>(&mut self, outcome: &Outcome<R, T, E>, fault: Fault) -> Option<R> {
        match self.fault.take() {
            Some(build) => Some(build(fault)),
            None => outcome.error(fault),
        }
    }

    fn inject<T, E>(&mut self, outcome: &Outcome<R, T, E>, fault: &Fault) -> (R, Returned) {
        let out = self.build(outcome, fault.clone()).expect("only a site that can build an error is given one");
        let returned = outcome.of_fault(&out, fault);
        (out, returned)
    }
}

pub(super) fn present(value: Value, hidden: bool) -> Option<Value> {
    // An opaque value shows nothing, and hiding it would pass it off as one that was recorded.
    (!value.is_null()).then(|| if hidden && !value.is_opaque() { value.hidden() } else { value })
}
