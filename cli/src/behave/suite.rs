//! The steps and drivers that a harness binary defines.

use std::any::{Any, type_name};
use std::panic::Location;
use std::sync::{Arc, LazyLock};

use retrial::__engine::registry::{List, Registered};
use retrial::Trace;

use super::builtin::{self, Builtin};
use super::driver::{Declared, Driver};
use super::pattern::Pattern;
use super::step::Misfit;
use super::{Pending, Result, Step, Written, error_text};
use crate::error::Error;

/// Starts the error of a `Then` that does not fit its definition. Only text gets from there to the harness.
pub(super) const MISFIT: &str = "the step does not fit its definition: ";

/// One use of [`register!`](super::register).
pub struct Registration {
    /// Its module and line, which give an order that does not depend on the linker.
    pub place: (&'static str, u32),
    /// The user's function.
    pub define: fn(&mut Suite),
}

impl Registered for Registration {
    fn list() -> &'static List<Self> {
        static LIST: List<Registration> = List::empty();
        &LIST
    }
}

/// Collects your steps and drivers.
///
/// A pattern is text with the placeholders `{string}`, `{int}`, `{float}`, `{word}` and `{}`, and with optional text
/// in parentheses: `{int} issue(s)`. A backslash makes the next character literal. The step's keyword is not matched.
///
/// `W` is the type of the world that the target's `setup` builds. A step that takes `()` fits every target.
pub struct Suite {
    pub(super) definitions: Vec<Definition>,
    pub(super) drivers: Vec<Declared>,
    mistakes: Vec<Error>,
}

pub(super) struct Definition {
    pub pattern: Pattern,
    pub action: Action,
}

type Arrange = dyn for<'a> Fn(&'a mut dyn Any, &'a Written) -> Pending<'a> + Send + Sync;
type Check = dyn for<'a> Fn(&'a dyn Any, &'a Trace, &'a Written) -> Pending<'a> + Send + Sync;

pub(super) enum Action {
    Builtin(Builtin),
    Given(Code<Arrange>),
    Then(Code<Check>),
}

/// A function of the user's.
pub(super) struct Code<F: ?Sized> {
    pub is_async: bool,
    /// Fails unless the function takes this world.
    pub fits: fn(&dyn Any) -> std::result::Result<(), String>,
    pub call: Box<F>,
}

impl Suite {
    /// Defines a step that arranges the world, after the target's `setup` and before the first delivery.
    /// Its calls are neither recorded nor faulted. If it fails, the scenario has no verdict.
    #[track_caller]
    pub fn given<W: Any>(&mut self, pattern: &str, step: impl Fn(&mut W, &Step) -> Result + Send + Sync + 'static) {
        self.arrange(pattern, false, async move |world: &mut W, written: &Step| step(world, written));
    }

    /// Like [`given`](Self::given), for an async function or closure.
    #[track_caller]
    pub fn given_async<W: Any>(
        &mut self,
        pattern: &str,
        step: impl AsyncFn(&mut W, &Step) -> Result + Send + Sync + 'static,
    ) {
        self.arrange(pattern, true, step);
    }

    /// Defines a step that looks at the world and the trace after each run. It fails by a panic or an `Err`.
    #[track_caller]
    pub fn then<W: Any>(&mut self, pattern: &str, step: impl Fn(&W, &Trace, &Step) -> Result + Send + Sync + 'static) {
        self.check(pattern, false, async move |world: &W, trace: &Trace, written: &Step| step(world, trace, written));
    }

    /// Like [`then`](Self::then), for an async function or closure.
    #[track_caller]
    pub fn then_async<W: Any>(
        &mut self,
        pattern: &str,
        step: impl AsyncFn(&W, &Trace, &Step) -> Result + Send + Sync + 'static,
    ) {
        self.check(pattern, true, step);
    }

    /// Adds a driver. The first of each kind is the default.
    #[track_caller]
    pub fn driver<T: Clone + Send + 'static>(&mut self, driver: Driver<T>) {
        let driver = driver.declared;
        let is_twin = |known: &Declared| known.variable() == driver.variable() && known.name == driver.name;
        let subject = format!("{}: the `{}` driver `{}`", Location::caller(), driver.kind, driver.name);
        if self.drivers.iter().any(is_twin) {
            self.mistakes.push(Error::new(format!("{subject} is defined twice"), "rename one of them"));
        } else if driver.capacity == 0 {
            self.mistakes.push(Error::new(format!("{subject} has a capacity of 0"), "give it at least 1"));
        }
        self.drivers.push(driver);
    }

    #[track_caller]
    fn arrange<W: Any>(
        &mut self,
        pattern: &str,
        is_async: bool,
        step: impl AsyncFn(&mut W, &Step) -> Result + Send + Sync + 'static,
    ) {
        let step = Arc::new(step);
        let call: Box<Arrange> = Box::new(move |world, written| {
            let step = step.clone();
            Box::pin(async move {
                let nothing: &mut dyn Any = &mut ();
                let world = world.downcast_mut().or(nothing.downcast_mut()).ok_or_else(wrong_world::<W>)?;
                let written = Step::new(written);
                step(world, &written).await.and_then(|()| written.require_all_read()).map_err(error_text)
            })
        });
        self.define(pattern, Action::Given(Code { is_async, fits: |world| view::<W>(world).map(drop), call }));
    }

    #[track_caller]
    fn check<W: Any>(
        &mut self,
        pattern: &str,
        is_async: bool,
        step: impl AsyncFn(&W, &Trace, &Step) -> Result + Send + Sync + 'static,
    ) {
        let step = Arc::new(step);
        let call: Box<Check> = Box::new(move |world, trace, written| {
            let step = step.clone();
            Box::pin(async move {
                let written = Step::new(written);
                let outcome = step(view(world)?, trace, &written).await.and_then(|()| written.require_all_read());
                outcome
                    .map_err(|error| if error.is::<Misfit>() { format!("{MISFIT}{error}") } else { error_text(error) })
            })
        });
        self.define(pattern, Action::Then(Code { is_async, fits: |world| view::<W>(world).map(drop), call }));
    }

    #[track_caller]
    fn define(&mut self, pattern: &str, action: Action) {
        match Pattern::new(pattern) {
            Ok(pattern) => self.definitions.push(Definition { pattern, action }),
            Err(cause) => self.mistakes.push(Error::new(
                format!("{}: the pattern `{pattern}` cannot be read: {cause}", Location::caller()),
                "use {string}, {int}, {float}, {word} or {}, and put a backslash before a literal bracket",
            )),
        }
    }

    /// Everything that this binary defines, in the same order in each of its processes.
    pub(super) fn get() -> &'static Self {
        static SUITE: LazyLock<Suite> = LazyLock::new(|| {
            let mut suite = Suite { definitions: Vec::new(), drivers: Vec::new(), mistakes: Vec::new() };
            for (pattern, builtin) in builtin::all() {
                suite.define(&pattern, Action::Builtin(builtin));
            }
            let mut registrations: Vec<_> = Registration::all().collect();
            registrations.sort_by_key(|registration| registration.place);
            registrations.into_iter().for_each(|registration| (registration.define)(&mut suite));
            suite
        });
        &SUITE
    }

    /// Like [`get`](Self::get), unless a definition is faulty.
    pub(super) fn checked() -> crate::error::Result<&'static Self> {
        let suite = Self::get();
        suite.mistakes.first().map_or(Ok(suite), |mistake| Err(Error::new(&mistake.cause, &mistake.remedy)))
    }

    /// The position of each definition that fits `text`, with the arguments that it finds.
    pub(super) fn matching(&self, text: &str) -> Vec<(usize, Vec<String>)> {
        let definitions = self.definitions.iter().enumerate();
        definitions.filter_map(|(position, definition)| Some((position, definition.pattern.matches(text)?))).collect()
    }

    /// The pattern that is most like `text`.
    pub(super) fn nearest(&self, text: &str) -> &str {
        let rated = self.definitions.iter().rev().map(|known| (known.pattern.likeness(text), &known.pattern.text));
        rated.max_by(|a, b| a.0.total_cmp(&b.0)).map_or("", |(_, pattern)| pattern)
    }
}

fn view<W: Any>(world: &dyn Any) -> std::result::Result<&W, String> {
    world.downcast_ref().or((&() as &dyn Any).downcast_ref()).ok_or_else(wrong_world::<W>)
}

fn wrong_world<W>() -> String {
    format!("it takes a `{}`, which is not what this target's `setup` builds", type_name::<W>())
}
