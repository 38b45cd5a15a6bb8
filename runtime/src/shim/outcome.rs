//! What a site's return type can do: be recorded, be built from a fault, be given again.

use std::any::type_name;
use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use super::capability::{Build, Describe, MaybeDefault, Record, Respond};
use super::shape::{Answer, Shape};
use crate::backend::{self, Failure, Returned};
use crate::model::{Fault, TELLS_CLASSES, Value};

/// The operations on a return type `R`, made of a value `T` or an error `E`.
pub struct Outcome<R, T, E> {
    shape: Shape<R, T, E>,
    record: fn(&T) -> Value,
    default: Option<fn() -> T>,
    describe: fn(&E) -> String,
    build: Option<fn(Fault) -> E>,
    /// Builds an HTTP response with this status.
    respond: Option<fn(u16) -> T>,
    memory: Option<Memory<T>>,
    /// The site has `fault = ..`.
    has_fault: bool,
    /// The site has `skip(return)` or `skip_all`.
    hides_result: bool,
    /// What `fault = ..` builds may hold something that is skipped.
    hides_fault: bool,
}

struct Memory<T> {
    keep: fn(&T) -> backend::Answer,
    recall: fn(&backend::Answer) -> T,
}

impl<R, T, E> Shape<R, T, E> {
    pub fn outcome<A, B, C, D>(self, _picks: (A, B, C, D)) -> Outcome<R, T, E>
    where
        T: Record<A> + MaybeDefault<B>,
        E: Describe<C> + Build<D>,
    {
        Outcome {
            shape: self,
            record: T::record,
            default: T::DEFAULT,
            describe: E::describe,
            build: E::BUILD,
            respond: None,
            memory: None,
            has_fault: false,
            hides_result: false,
            hides_fault: false,
        }
    }
}

impl<R, T, E> Outcome<R, T, E> {
    pub fn with_fault(self, hidden: bool) -> Self {
        Self { has_fault: true, hides_fault: hidden, ..self }
    }

    pub fn with_statuses<Picks>(self, _picks: Picks) -> Self
    where
        T: Respond<Picks>,
    {
        Self { respond: T::RESPOND, ..self }
    }

    pub fn hiding_result(self) -> Self {
        Self { hides_result: true, ..self }
    }

    pub fn remembering(self) -> Self
    where
        T: Answer,
    {
        let memory = Memory {
            keep: |value: &T| Arc::new(Mutex::new(value.copy())),
            recall: |answer| {
                let answer = answer.lock().unwrap_or_else(PoisonError::into_inner);
                answer.downcast_ref::<T>().expect("a question includes its answer's type").copy()
            },
        };
        Self { memory: Some(memory), ..self }
    }

    /// The type of the answers that the site keeps, if it keeps any.
    pub(super) fn answer_type(&self) -> Option<&'static str> {
        self.memory.as_ref().map(|_| type_name::<T>())
    }

    pub(super) fn is_err(&self, out: &R) -> bool {
        (self.shape.view)(out).is_err()
    }

    pub(super) fn has_status(&self) -> bool {
        self.respond.is_some()
    }

    pub(super) fn failure(&self) -> Failure {
        if self.has_fault || self.build.is_some() {
            return Failure::Buildable;
        }
        failure_without_builder(type_name::<R>(), type_name::<T>(), type_name::<E>())
    }

    /// Records what the body returned.
    pub(super) fn of_body(&self, out: &R) -> Returned {
        let mut returned = self.recorded(out, self.hides_result);
        if let (Some(memory), Ok(value)) = (&self.memory, (self.shape.view)(out)) {
            let fingerprint = match &returned.result {
                Some(recorded) => fingerprint_of_answer(recorded),
                None => fingerprint_of_answer(&(self.record)(value)),
            };
            returned.answer = Some(((memory.keep)(value), fingerprint));
        }
        returned
    }

    /// Records what `fault` was built into.
    pub(super) fn of_fault(&self, out: &R, fault: &Fault) -> Returned {
        if type_name::<E>() == type_name::<Fault>() {
            TELLS_CLASSES.store(true, Ordering::Relaxed);
        }
        if let Some(status) = fault.status {
            return Returned { error: Some(format!("HTTP status {status}")), ..Returned::default() };
        }
        let mut returned = self.recorded(out, self.hides_fault);
        if self.hides_fault {
            returned.error = returned.error.map(|_| fault.to_string());
        }
        returned
    }

    /// An earlier answer as a return value, with its record.
    pub(super) fn recall(&self, answer: &backend::Answer) -> (R, Returned) {
        let memory = self.memory.as_ref().expect("only a site that keeps answers is given one");
        let out = (self.shape.join)(Ok((memory.recall)(answer)));
        let returned = self.recorded(&out, self.hides_result);
        (out, returned)
    }

    pub(super) fn error(&self, fault: Fault) -> Option<R> {
        Some((self.shape.join)(match fault.status {
            Some(status) => Ok(self.respond?(status)),
            None => Err(self.build?(fault)),
        }))
    }

    pub(super) fn harmless(&self) -> Option<R> {
        Some((self.shape.join)(Ok(self.default?())))
    }

    fn recorded(&self, out: &R, hidden: bool) -> Returned {
        let (result, error) = match (self.shape.view)(out) {
            Ok(_) if hidden => (None, None),
            Ok(value) => (Some((self.record)(value)), None),
            Err(_) if hidden => (None, Some("<skipped>".to_owned())),
            Err(error) => (None, Some((self.describe)(error))),
        };
        let option = type_name::<Option<()>>().trim_end_matches("()>");
        let is_none = result.as_ref().is_some_and(Value::is_null) && type_name::<T>().starts_with(option);
        Returned { applied: error.is_none(), is_none, result, error, ..Returned::default() }
    }
}

fn failure_without_builder(whole: &'static str, value: &str, error: &'static str) -> Failure {
    // A generic return type shows that it is a `Result` only by its name, once it is filled in.
    let result = type_name::<Result<(), ()>>().trim_end_matches("(), ()>");
    if error != type_name::<Infallible>() {
        Failure::Unbuildable(error)
    } else if whole == value && whole.starts_with(result) {
        Failure::Unbuildable(whole)
    } else {
        Failure::Impossible
    }
}

/// Opaque answers may all differ, so each gets a fingerprint of its own.
fn fingerprint_of_answer(answer: &Value) -> u128 {
    static OPAQUE_ANSWERS: AtomicU64 = AtomicU64::new(0);
    if answer.is_opaque() { OPAQUE_ANSWERS.fetch_add(1, Ordering::Relaxed).into() } else { answer.fingerprint() }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Fallible = Result<u8, String>;

    fn failure<R, T, E>() -> Failure {
        failure_without_builder(type_name::<R>(), type_name::<T>(), type_name::<E>())
    }

    #[test]
    fn a_result_behind_a_generic_can_fail() {
        assert_eq!(failure::<Fallible, Fallible, Infallible>(), Failure::Unbuildable(type_name::<Fallible>()));
    }

    #[test]
    fn plain_and_infallible_values_cannot_fail() {
        assert_eq!(failure::<u8, u8, Infallible>(), Failure::Impossible);
        assert_eq!(failure::<Result<u8, Infallible>, u8, Infallible>(), Failure::Impossible);
    }
}
