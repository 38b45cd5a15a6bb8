//! The options of a site that are functions of its return value, or that build one.

use super::types::Type;
use crate::model::{ErrorClass, Fault, Usage, Value, Verdict};

type Reader<'a, R, T> = Option<Box<dyn FnOnce(&R) -> T + 'a>>;
type Classifier<'a, R> = Box<dyn Fn(&R, bool) -> Option<ErrorClass> + 'a>;

/// Built once the body has run, so that each function may borrow what the body only borrowed.
/// One that captures nothing allocates nothing.
pub struct Options<'a, R> {
    pub(super) applied: Reader<'a, R, bool>,
    /// With whether the identities are hidden.
    pub(super) rejected: Reader<'a, R, (Vec<Value>, bool)>,
    pub(super) verdict: Reader<'a, R, Verdict>,
    pub(super) usage: Reader<'a, R, Option<Usage>>,
    pub(super) class: Option<Classifier<'a, R>>,
    pub(super) fault: Option<Box<dyn FnOnce(Fault) -> R + 'a>>,
}

impl<R> Type<R> {
    pub fn options<'a>(self) -> Options<'a, R> {
        Options { applied: None, rejected: None, verdict: None, usage: None, class: None, fault: None }
    }
}

impl<'a, R> Options<'a, R> {
    pub fn applied(self, applied: impl FnOnce(&R) -> bool + 'a) -> Self {
        Self { applied: Some(Box::new(applied)), ..self }
    }

    pub fn rejected(self, rejected: impl FnOnce(&R) -> Vec<Value> + 'a, hidden: bool) -> Self {
        Self { rejected: Some(Box::new(move |out| (rejected(out), hidden))), ..self }
    }

    pub fn verdict(self, verdict: impl FnOnce(&R) -> Verdict + 'a) -> Self {
        Self { verdict: Some(Box::new(verdict)), ..self }
    }

    pub fn usage<U: Used>(self, usage: impl FnOnce(&R) -> U + 'a) -> Self {
        Self { usage: Some(Box::new(|out| usage(out).usage())), ..self }
    }

    pub fn class<C: Classified>(self, class: impl Fn(&R) -> C + 'a) -> Self {
        let classify = move |out: &R, failed: bool| if failed || C::OF_ANY_VALUE { class(out).class() } else { None };
        Self { class: Some(Box::new(classify)), ..self }
    }

    pub fn fault(self, fault: impl FnOnce(Fault) -> R + 'a) -> Self {
        Self { fault: Some(Box::new(fault)), ..self }
    }
}

#[diagnostic::on_unimplemented(message = "`usage` must give a `retrial::Usage` or an `Option` of one, not `{Self}`")]
pub trait Used {
    fn usage(self) -> Option<Usage>;
}

impl Used for Usage {
    fn usage(self) -> Option<Usage> {
        Some(self)
    }
}

impl Used for Option<Usage> {
    fn usage(self) -> Self {
        self
    }
}

#[diagnostic::on_unimplemented(
    message = "`class` must give a `retrial::ErrorClass` or an `Option` of one, not `{Self}`"
)]
pub trait Classified {
    /// Whether the function can say "no failure", and so is asked about an `Ok` too.
    const OF_ANY_VALUE: bool;

    fn class(self) -> Option<ErrorClass>;
}

impl Classified for ErrorClass {
    const OF_ANY_VALUE: bool = false;

    fn class(self) -> Option<ErrorClass> {
        Some(self)
    }
}

impl Classified for Option<ErrorClass> {
    const OF_ANY_VALUE: bool = true;

    fn class(self) -> Self {
        self
    }
}
