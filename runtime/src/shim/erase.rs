//! Hands a target's functions to the engine.

use super::hooks::{Code, Entry, Erased, Reply, Request};
use crate::registry::{Called, Check, Hook, Hooks, Inputs, Invariant};

/// Calls nothing.
const QUESTION: Request<'static> = Request { calls: false, world: &(), worker: &(), message: &(), trace: None };

impl Code {
    pub fn into_hooks(self) -> Hooks {
        Hooks {
            prepare: self.prepare.map(hook),
            setup: self.setup.map(hook),
            boot: self.boot.map(hook),
            can_share_memory: self.can_share_memory,
            messages: self.messages.map(hook),
            deliver: hook(self.deliver.expect("the macro always adds the target itself")),
            settle: self.settle.map(hook),
            state: self.state.map(hook),
            shutdown: self.shutdown.map(hook),
            invariants: self
                .invariants
                .into_iter()
                .map(|(name, entry)| Invariant { name, check: check(entry) })
                .collect(),
            teardown: self.teardown.map(hook),
        }
    }
}

fn hook<T: 'static>(erased: Erased<T>) -> Hook<T> {
    Hook {
        is_async: is_async(&erased),
        call: Box::new(move |Inputs { world, worker, message }| {
            called(erased(Request { calls: true, world, worker, message, trace: None }))
        }),
    }
}

fn check(entry: Entry) -> Check {
    match entry {
        Entry::Contract(contract) => Check::Contract(contract),
        Entry::Function(erased) => Check::Function {
            is_async: is_async(&erased),
            call: Box::new(move |world, trace| {
                called(erased(Request { calls: true, world, trace: Some(trace), ..QUESTION }))
            }),
        },
    }
}

fn is_async<T>(erased: &Erased<T>) -> bool {
    matches!(erased(QUESTION), Reply::IsAsync(true))
}

fn called<T>(reply: Reply<'_, T>) -> Called<'_, T> {
    match reply {
        Reply::Done(result) => Called::Done(result),
        Reply::Future(future) => Called::Future(future),
        Reply::IsAsync(_) => unreachable!("a call was asked for"),
    }
}
