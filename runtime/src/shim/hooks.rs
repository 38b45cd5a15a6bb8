//! Erases the types of a target's functions, each of which may be async and may return a `Result`.

use std::any::Any;
use std::future::Future;
use std::pin::Pin;

use super::capability::Describe;
use super::shape::Shape;
use super::types::Type;
use crate::contracts::Contract;
use crate::model::Value;
use crate::query::Trace;

/// An iterator that gives more messages than this is taken to be endless.
const MAX_MESSAGES: usize = 100_000;

/// A world or a message, with its type erased.
pub type Shared = Box<dyn Any + Send + Sync>;
type Boxed<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;
pub(super) type Erased<T> = Box<dyn for<'a> Fn(Request<'a>) -> Reply<'a, T> + Send + Sync>;

/// Asks for one of the user's functions to be called, or only whether it is async.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub(super) calls: bool,
    pub(super) world: &'a dyn Any,
    pub(super) worker: &'a dyn Any,
    pub(super) message: &'a dyn Any,
    pub(super) trace: Option<&'a Trace>,
}

/// The answer to a [`Request`]. An `Err` is the text of the user's error.
pub enum Reply<'a, T> {
    IsAsync(bool),
    Done(Result<T, String>),
    Future(Boxed<'a, Result<T, String>>),
}

/// How what a function returns, `R`, becomes its result, `O`.
pub enum Timing<'a, R, O> {
    Now(fn(R) -> O),
    Later(fn(R) -> Boxed<'a, O>),
}

impl<R: Future> Type<R> {
    pub fn hook_timing<'a>(self) -> (Timing<'a, R, R::Output>, Type<R::Output>)
    where
        R: 'a,
    {
        (Timing::Later(|future| Box::pin(future)), Type::NEW)
    }
}

impl<R> Type<R, 1> {
    pub fn hook_timing<'a>(self) -> (Timing<'a, R, R>, Type<R>) {
        (Timing::Now(|out| out), Type::NEW)
    }
}

impl<'a> Request<'a> {
    pub fn trace(self) -> &'a Trace {
        self.trace.expect("an invariant is given the trace")
    }

    /// Calls `function` if that is asked for, and passes its value through `keep`.
    pub fn reply<R, O: 'a, T: 'a, E: Describe<Picks> + 'a, Picks, Kept: 'a>(
        self,
        function: impl FnOnce() -> R,
        timing: Timing<'a, R, O>,
        shape: Shape<O, T, E>,
        keep: impl FnOnce(T) -> Result<Kept, String> + 'a,
        _picks: Picks,
    ) -> Reply<'a, Kept> {
        let describe: fn(&E) -> String = E::describe;
        let conclude = move |out| (shape.split)(out).map_err(|error| describe(&error)).and_then(keep);
        match timing {
            _ if !self.calls => Reply::IsAsync(matches!(timing, Timing::Later(_))),
            Timing::Now(result) => Reply::Done(conclude(result(function()))),
            Timing::Later(start) => {
                let future = start(function());
                Reply::Future(Box::pin(async move { conclude(future.await) }))
            }
        }
    }
}

/// A target's functions.
pub struct Code {
    pub(super) deliver: Option<Erased<()>>,
    pub(super) prepare: Option<Erased<()>>,
    pub(super) setup: Option<Erased<Shared>>,
    pub(super) boot: Option<Erased<Box<dyn Any>>>,
    pub can_share_memory: bool,
    pub(super) messages: Option<Erased<Vec<Shared>>>,
    pub(super) settle: Option<Erased<()>>,
    pub(super) state: Option<Erased<Value>>,
    pub(super) shutdown: Option<Erased<()>>,
    pub(super) teardown: Option<Erased<()>>,
    pub(super) invariants: Vec<(&'static str, Entry)>,
}

/// One of `invariants = [..]`.
pub(super) enum Entry {
    Function(Erased<()>),
    Contract(Box<dyn Contract>),
}

macro_rules! setters {
    ($($name:ident -> $kept:ty),+) => {$(
        pub fn $name(&mut self, hook: impl for<'a> Fn(Request<'a>) -> Reply<'a, $kept> + Send + Sync + 'static) {
            self.$name = Some(Box::new(hook));
        }
    )+};
}

impl Code {
    pub const NONE: Self = Self {
        deliver: None,
        prepare: None,
        setup: None,
        boot: None,
        can_share_memory: false,
        messages: None,
        settle: None,
        state: None,
        shutdown: None,
        teardown: None,
        invariants: Vec::new(),
    };

    setters! {
        deliver -> (), prepare -> (), setup -> Shared, boot -> Box<dyn Any>, messages -> Vec<Shared>, settle -> (),
        state -> Value, shutdown -> (), teardown -> ()
    }
}

impl<T: 'static> Type<T> {
    pub fn world(self, request: Request<'_>) -> &T {
        request.world.downcast_ref().expect("the world is what `setup` built")
    }

    pub fn worker(self, request: Request<'_>) -> &T {
        request.worker.downcast_ref().expect("the worker is what `boot` built")
    }

    pub fn message(self, request: Request<'_>) -> &T {
        request.message.downcast_ref().expect("a message is one of `messages`")
    }

    pub fn keep_world(self) -> fn(T) -> Result<Shared, String>
    where
        T: Send + Sync,
    {
        |world| Ok(Box::new(world))
    }

    pub fn keep_worker(self) -> fn(T) -> Result<Box<dyn Any>, String> {
        |worker| Ok(Box::new(worker))
    }

    pub fn keep_messages(self, messages: impl IntoIterator<Item = T>) -> Result<Vec<Shared>, String>
    where
        T: Send + Sync,
    {
        let boxed = messages.into_iter().map(|message| Box::new(message) as Shared);
        let messages: Vec<_> = boxed.take(MAX_MESSAGES + 1).collect();
        if messages.len() > MAX_MESSAGES {
            return Err(format!("there are more than {MAX_MESSAGES} messages; end the iterator with `take`"));
        }
        Ok(messages)
    }
}

impl<T: Send + Sync> Type<T> {
    pub fn can_be_shared(self) -> bool {
        true
    }
}

impl<T> Type<T, 1> {
    pub fn can_be_shared(self) -> bool {
        false
    }
}

impl<R, T, E> Shape<R, T, E> {
    pub fn keep_state(self) -> fn(T) -> Result<Value, String>
    where
        T: serde::Serialize,
    {
        |state| {
            Some(Value::of(&state))
                .filter(|it| !it.is_opaque())
                .ok_or_else(|| "its value could not be serialized".to_owned())
        }
    }
}

pub fn discard<T>(_: T) -> Result<(), String> {
    Ok(())
}

// A closure learns its parameters' types from a bound, but not from being called.

pub fn apply0<R>(function: impl FnOnce() -> R) -> R {
    function()
}

pub fn apply1<A, R>(first: A, function: impl FnOnce(A) -> R) -> R {
    function(first)
}

pub fn apply2<A, B, R>(first: A, second: B, function: impl FnOnce(A, B) -> R) -> R {
    function(first, second)
}
