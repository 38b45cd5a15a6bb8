//! The statics that the macros emit and register.

use std::any::Any;
use std::future::Future;
use std::pin::Pin;
use std::sync::OnceLock;
use std::time::Duration;

use crate::model::{Code, FaultSet, SiteKind, Value};
use crate::query::Trace;
pub use crate::shim::hooks::Shared;
use crate::shim::register::{List, Registered};

/// One `#[read]`, `#[write]`, `#[task]`, `#[gate]`, `site!` or `event!`.
#[derive(Debug)]
pub struct SiteDeclaration {
    /// Which annotation.
    pub kind: SiteKind,
    /// `name = ..`, or an event's channel.
    pub name: Option<&'static str>,
    /// The `type_name` of an item declared inside the function, which is the only place that
    /// shows a method's type. Its last segment is that item's own name.
    pub inner_item: fn() -> &'static str,
    /// The function's own name, without `r#`.
    pub function: &'static str,
    /// `module_path!()`.
    pub module: &'static str,
    /// `file!()`.
    pub file: &'static str,
    /// The line of the annotation.
    pub line: u32,
    /// `effect = ..`.
    pub effect: Option<&'static str>,
    /// `undoes = ..`.
    pub undoes: Option<&'static str>,
    /// `key_ttl = ..`.
    pub key_ttl: Option<Duration>,
    /// `may_repeat`.
    pub may_repeat: bool,
    /// `may_skip`.
    pub may_skip: bool,
    /// `may_land_late`.
    pub may_land_late: bool,
    /// Whether `skip` or `skip_all` leaves out an argument.
    pub skips_args: bool,
    /// Whether it has `usage = ..`.
    pub is_model: bool,
    /// Its place in the registry, once that is built.
    pub index: OnceLock<usize>,
}

/// One `#[agent_target]`. Reading it runs none of the user's code.
#[derive(Debug)]
pub struct TargetDeclaration {
    /// The function's own name, without `r#`.
    pub function: &'static str,
    /// `module_path!()`.
    pub module: &'static str,
    /// `file!()`.
    pub file: &'static str,
    /// The line of the annotation.
    pub line: u32,
    /// The package that it is written in.
    pub origin: Origin,
    /// The options that are plain data.
    pub options: TargetOptions,
    /// The options that are code. Only a scenario's own process calls this.
    pub hooks: fn() -> Hooks,
}

/// What cargo said of a target's package while it was compiled. All is empty if cargo could not be asked.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    /// The package's name.
    pub package: &'static str,
    /// Those of its features that are on.
    pub features: &'static [&'static str],
    /// The libraries of its workspace and those that they reach by a `path`, with spaces between them.
    pub crates: &'static str,
    /// Whether `crates` is known to lack none.
    pub has_all_crates: bool,
}

impl Registered for SiteDeclaration {
    fn list() -> &'static List<Self> {
        static LIST: List<SiteDeclaration> = List::empty();
        &LIST
    }
}

impl Registered for TargetDeclaration {
    fn list() -> &'static List<Self> {
        static LIST: List<TargetDeclaration> = List::empty();
        &LIST
    }
}

/// What a target says about the order in which its messages come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Order {
    /// Nothing. What goes wrong in another order is a condition.
    #[default]
    Unknown,
    /// They may overlap and overtake.
    Any,
    /// They come one at a time, and in order.
    Fifo,
}

/// A target's plain options.
#[derive(Debug)]
pub struct TargetOptions {
    /// `faults = [..]`.
    pub faults: FaultSet,
    /// `skip_faults = [..]`.
    pub skip_faults: FaultSet,
    /// `max_faults = ..`.
    pub max_faults: u32,
    /// `max_scenarios = ..`.
    pub max_scenarios: u64,
    /// `jobs = ..`.
    pub jobs: Option<usize>,
    /// `shards = ..`: how many tests a test runner lists for this target.
    pub shards: u32,
    /// `redeliveries = ..`.
    pub redeliveries: Option<u32>,
    /// `redeliver_after = ..`.
    pub redeliver_after: Option<Duration>,
    /// `latency = ..`.
    pub latency: Option<Duration>,
    /// `outage = ..`.
    pub outage: Duration,
    /// `clock = "real"`.
    pub real_clock: bool,
    /// The real time after which a scenario counts as hung, unless `--timeout` is given. Only a program can set it.
    pub timeout: Duration,
    /// `runtime = "current_thread"`.
    pub current_thread: bool,
    /// `allow_remote`.
    pub allow_remote: bool,
    /// `order = ..`.
    pub order: Order,
    /// `strict`.
    pub strict: bool,
    /// `allow = [..]`: a code, and the site or invariant in its parentheses, if any.
    pub allow: &'static [(Code, Option<&'static str>)],
    /// A program's `ignore = [..]`: the parts of its end state that are not compared.
    pub ignore: &'static [&'static str],
    /// `xfail = ..`.
    pub xfail: Option<&'static str>,
    /// `scenarios = [..]`: hand-written scenarios that run beside the search.
    pub scenarios: &'static [&'static str],
    /// Whether there is a `prepare`.
    pub has_prepare: bool,
    /// Whether there is a `teardown`.
    pub has_teardown: bool,
}

impl TargetOptions {
    /// What a bare `#[agent_target]` has.
    pub const DEFAULT: Self = Self {
        faults: FaultSet::DEFAULT,
        skip_faults: FaultSet::NONE,
        max_faults: 2,
        max_scenarios: 10_000,
        jobs: None,
        shards: 1,
        redeliveries: None,
        redeliver_after: None,
        latency: None,
        outage: Self::USUAL_WAIT,
        real_clock: false,
        timeout: Duration::from_secs(10),
        current_thread: false,
        allow_remote: false,
        order: Order::Unknown,
        strict: true,
        allow: &[],
        ignore: &[],
        xfail: None,
        scenarios: &[],
        has_prepare: false,
        has_teardown: false,
    };

    /// The length of each wait that a target does not set.
    pub const USUAL_WAIT: Duration = Duration::from_secs(120);

    /// The time between two deliveries of a message.
    #[must_use]
    pub fn gap(&self) -> Duration {
        self.redeliver_after.unwrap_or(Self::USUAL_WAIT)
    }

    /// The length of a stall.
    #[must_use]
    pub fn stall(&self) -> Duration {
        self.latency.unwrap_or(Self::USUAL_WAIT)
    }
}

/// What a hook may borrow. What the target does not declare, or does not have yet, is `&()`.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    /// What `setup` built.
    pub world: &'a dyn Any,
    /// What `boot` built.
    pub worker: &'a dyn Any,
    /// The message being delivered.
    pub message: &'a dyn Any,
}

/// What calling a hook gives. An `Err` is the text of the user's error.
pub enum Called<'a, T> {
    /// A sync function has returned.
    Done(Result<T, String>),
    /// An async function has yet to be awaited.
    Future(Pin<Box<dyn Future<Output = Result<T, String>> + 'a>>),
}

/// One of the user's functions, with its types erased.
pub struct Hook<T> {
    /// Whether it gives a future, which must be known first in order to build a runtime for it.
    pub is_async: bool,
    /// Calls it.
    pub call: Box<dyn for<'a> Fn(Inputs<'a>) -> Called<'a, T> + Send + Sync>,
}

/// An entry of `invariants = [..]`.
pub struct Invariant {
    /// The entry as the user wrote it.
    pub name: &'static str,
    /// How to check it.
    pub check: Check,
}

type InvariantFn = dyn for<'a> Fn(&'a dyn Any, &'a Trace) -> Called<'a, ()> + Send + Sync;

/// How an invariant is checked.
pub enum Check {
    /// A function of the trace, and perhaps of the world, that fails by a panic or an `Err`.
    Function {
        /// Whether it gives a future.
        is_async: bool,
        /// Calls it with the world and the trace.
        call: Box<InvariantFn>,
    },
    /// A ready-made contract, or one that the user built the same way.
    Contract(Box<dyn crate::contracts::Contract>),
}

/// A target's code.
pub struct Hooks {
    /// `prepare = ..`.
    pub prepare: Option<Hook<()>>,
    /// `setup = ..`.
    pub setup: Option<Hook<Shared>>,
    /// `boot = ..`. A worker's memory never leaves its thread, so it need not be `Send`.
    pub boot: Option<Hook<Box<dyn Any>>>,
    /// Whether that memory is `Send` and `Sync`, so that two deliveries can use it at once.
    pub can_share_memory: bool,
    /// `messages = ..`.
    pub messages: Option<Hook<Vec<Shared>>>,
    /// The target itself.
    pub deliver: Hook<()>,
    /// `settle = ..`.
    pub settle: Option<Hook<()>>,
    /// `state = ..`.
    pub state: Option<Hook<Value>>,
    /// `shutdown = ..`.
    pub shutdown: Option<Hook<()>>,
    /// `invariants = [..]`.
    pub invariants: Vec<Invariant>,
    /// `teardown = ..`.
    pub teardown: Option<Hook<()>>,
}
