//! What a Gherkin scenario adds to its target, in the scenario's own process: leases and `Given` steps around
//! `setup`, `Then` steps as invariants, and the return of the leases after `teardown`.

use std::any::Any;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::mpsc;
use std::task::Poll;
use std::time::Duration;

use retrial::__engine::registry::{Called, Hook, Hooks, Inputs, Invariant, Shared};
use retrial::Trace;
use retrial::contracts::{Contract, Judgement};
use serde::{Deserialize, Serialize};

use super::builtin::Counted;
use super::driver::{Held, Progress};
use super::suite::Action;
use super::{Pending, Suite, Written, at_once};
use crate::console::counted;
use crate::in_process::{Settings, message_of};
use crate::model::{Run, Work};

/// The clauses of a count.
pub(super) const EXACT: &str = "exact";
pub(super) const FEWER: &str = "fewer";
const MORE: &str = "more";

/// What a scenario's process is told of its Gherkin scenario. Positions are those in the [`Suite`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Brief {
    pub(super) drivers: Vec<usize>,
    pub(super) scratch: PathBuf,
    /// With pinned faults, the baseline is run only for comparison, and nothing is expected of it.
    pub(super) has_pins: bool,
    pub(super) givens: Vec<(usize, Written)>,
    pub(super) checks: Vec<(Check, Written)>,
}

/// A `Then` that is about one run.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Check {
    /// The site is the step's first argument.
    Count(Counted, usize),
    Own(usize),
}

impl Brief {
    /// Whether a process that dies leaves something to clear away.
    pub fn has_teardown(&self) -> bool {
        !self.drivers.is_empty()
    }

    /// Has `run` do `work` with the target's hooks and this scenario's steps, and returns the leases come what may.
    pub fn around(
        brief: &serde_json::Value,
        mut hooks: Hooks,
        work: &Work,
        settings: Settings,
        run: &mut dyn FnMut(Hooks) -> Run,
    ) -> Run {
        let own = Self::deserialize(brief).expect("the harness wrote the brief");
        Held::open_account();
        let (mut brief, mut progress) =
            (own.clone(), own.has_teardown().then(|| Progress::of(&own.scratch, settings.job)));
        match work {
            Work::Prepare => return run(hooks),
            Work::Sweep => {
                (brief.givens, brief.checks) = (Vec::new(), Vec::new());
                // What ended the last process would end this one too, before it has returned a lease.
                if let Some(started) = progress.take().and_then(|progress| progress.unfinished()) {
                    brief.drivers.truncate(started);
                    (hooks.setup, hooks.teardown) = (None, None);
                }
                // `setup` runs again only for the sake of `teardown`.
                hooks.setup.take_if(|_| hooks.teardown.is_none());
            }
            Work::Play(scenario) if own.has_pins && scenario.steps.is_empty() => brief.checks.clear(),
            Work::Play(_) => {}
        }
        hooks.invariants.extend(brief.checks.iter().map(|(check, step)| invariant(*check, step.clone())));
        let has_own_steps =
            !own.givens.is_empty() || own.checks.iter().any(|(check, _)| matches!(check, Check::Own(_)));
        if has_own_steps || own.has_teardown() {
            Arrangement::wrap(brief, settings.job, progress, &mut hooks);
        }
        let output = run(hooks);
        return_forgotten_leases(settings.time_limit);
        output
    }
}

/// The name of the invariant that checks `step`.
pub(super) fn invariant_name(step: &Written) -> String {
    step.location.to_string()
}

fn action(position: usize) -> &'static Action {
    &Suite::get().definitions[position].action
}

fn invariant(check: Check, step: Written) -> Invariant {
    // The process ends with its scenario.
    let (name, step): (&str, &Written) = (invariant_name(&step).leak(), Box::leak(Box::new(step)));
    let check = match check {
        Check::Count(counted, expected) => retrial::__engine::registry::Check::Contract(Box::new(Count {
            name,
            site: &step.args[0],
            counted,
            expected,
        })),
        Check::Own(position) => {
            let Action::Then(code) = action(position) else { unreachable!("every process has the same suite") };
            retrial::__engine::registry::Check::Function {
                is_async: code.is_async,
                call: Box::new(move |world, trace| called(code.is_async, (code.call)(world, trace, step))),
            }
        }
    };
    Invariant { name, check }
}

struct Count {
    name: &'static str,
    site: &'static str,
    counted: Counted,
    expected: usize,
}

impl Contract for Count {
    fn name(&self) -> &str {
        self.name
    }

    fn check(&self, trace: &Trace) -> Judgement {
        let (calls, verb) = match self.counted {
            Counted::Effects => (trace.effects(self.site), "took effect"),
            Counted::Calls => (trace.calls(self.site), "was called"),
        };
        // A query also takes in `Mailer::send` for `send`.
        let meant = self.counted.sites(self.site).unwrap_or_default();
        let calls = calls.filter(|call| meant.iter().any(|site| site.name == call.name()));
        let message = format!("`{}` {verb} {}", self.site, counted(calls.len(), "time"));
        Judgement::of(|judgement| {
            match calls.len().cmp(&self.expected) {
                std::cmp::Ordering::Equal => judgement.pass(EXACT),
                order => judgement.fail(if order.is_lt() { FEWER } else { MORE }, &calls, message),
            }
            Ok(())
        })
    }
}

/// The target's own `setup` and `teardown`, and what goes around them.
struct Arrangement {
    brief: Brief,
    slot: usize,
    progress: Option<Progress>,
    is_async: bool,
    setup: Option<Hook<Shared>>,
    teardown: Option<Hook<()>>,
}

impl Arrangement {
    fn wrap(brief: Brief, slot: usize, progress: Option<Progress>, hooks: &mut Hooks) {
        let (setup, teardown) = (hooks.setup.take(), hooks.teardown.take());
        let is_async = setup.as_ref().is_some_and(|hook| hook.is_async)
            || teardown.as_ref().is_some_and(|hook| hook.is_async)
            || brief
                .givens
                .iter()
                .any(|(position, _)| matches!(action(*position), Action::Given(code) if code.is_async));
        let stage: &Self = Box::leak(Box::new(Self { brief, slot, progress, is_async, setup, teardown }));
        hooks.setup = Some(Hook { is_async, call: Box::new(|inputs| stage.set_up(inputs)) });
        if stage.teardown.is_some() || stage.brief.has_teardown() {
            hooks.teardown = Some(Hook { is_async, call: Box::new(|inputs| stage.tear_down(inputs)) });
        }
    }

    /// Drivers and a sync `setup` are called outside any future, where they may block on a runtime of their own.
    fn set_up<'a>(&'static self, inputs: Inputs<'a>) -> Called<'a, Shared> {
        let note = |started| self.progress.iter().for_each(|progress| progress.note(started));
        note(0);
        for (started, position) in (1..).zip(&self.brief.drivers) {
            let driver = &Suite::get().drivers[*position];
            if let Err(cause) = caught(|| Held::take_out(driver, self.slot, &self.brief.scratch)) {
                return Called::Done(Err(format!("{} did not start: {cause}", driver.title())));
            }
            note(started);
        }
        let built = self.setup.as_ref().map_or(Called::Done(Ok(Box::new(()) as Shared)), |hook| (hook.call)(inputs));
        let arranged = async move {
            let mut world = finish(built).await?;
            self.progress.iter().for_each(Progress::finish);
            let Err(failure) = self.arrange(&mut *world).await else { return Ok(world) };
            // The engine tears down only a world that it was given.
            let inputs = Inputs { world: &*world, ..inputs };
            let _ = guarded(Box::pin(async { finish(self.own_teardown(inputs)).await })).await;
            Err(failure)
        };
        called(self.is_async, Box::pin(arranged))
    }

    async fn arrange(&self, world: &mut dyn Any) -> Result<(), String> {
        let own = self.brief.checks.iter().filter_map(|(check, step)| match check {
            Check::Own(position) => Some((*position, step)),
            Check::Count(..) => None,
        });
        for (position, step) in self.brief.givens.iter().map(|(position, step)| (*position, step)).chain(own) {
            let outcome = match action(position) {
                Action::Given(code) => guarded((code.call)(world, step)).await,
                // Later, the wrong world would look like a failure of the target.
                Action::Then(code) => (code.fits)(world),
                Action::Builtin(_) => Ok(()),
            };
            outcome.map_err(|cause| format!("{}: `{step}`: {cause}", step.location))?;
        }
        Ok(())
    }

    fn own_teardown<'a>(&self, inputs: Inputs<'a>) -> Called<'a, ()> {
        self.teardown.as_ref().map_or(Called::Done(Ok(())), |hook| (hook.call)(inputs))
    }

    fn tear_down<'a>(&'static self, inputs: Inputs<'a>) -> Called<'a, ()> {
        match self.own_teardown(inputs) {
            Called::Done(own) => Called::Done(own.and(return_leases())),
            Called::Future(own) => Called::Future(Box::pin(async move {
                let own = own.await;
                // A driver's tear-down may block on a runtime of its own, which it cannot do inside this one.
                own.and(std::thread::spawn(return_leases).join().unwrap_or(Ok(())))
            })),
        }
    }
}

/// Returns all of them, the latest first, and gives the first failure.
fn return_leases() -> Result<(), String> {
    let give_back = |held: Held| {
        let title = held.driver.title();
        caught(|| held.give_back()).map_err(|cause| format!("{title} was not torn down: {cause}"))
    };
    std::iter::from_fn(Held::pop).map(give_back).fold(Ok(()), Result::and)
}

/// For when `setup` or `teardown` did not come to its end. The run has no verdict then in any case.
fn return_forgotten_leases(time_limit: Duration) {
    if Held::any() {
        let (sender, returned) = mpsc::channel();
        std::thread::spawn(move || sender.send(return_leases()));
        if let Ok(Err(failure)) = returned.recv_timeout(time_limit) {
            eprintln!("{failure}");
        }
    }
}

fn called<T>(is_async: bool, future: Pending<'_, T>) -> Called<'_, T> {
    if is_async { Called::Future(future) } else { Called::Done(at_once(future)) }
}

async fn finish<T>(called: Called<'_, T>) -> Result<T, String> {
    match called {
        Called::Done(result) => result,
        Called::Future(future) => future.await,
    }
}

/// Makes an error of a panic.
fn caught<T>(body: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| Err(format!("it panicked: {}", message_of(&*panic))))
}

/// [`caught`], for a future.
async fn guarded(mut future: Pending<'_>) -> Result<(), String> {
    poll_fn(|cx| caught(|| Ok(future.as_mut().poll(cx))).unwrap_or_else(|panic| Poll::Ready(Err(panic)))).await
}
