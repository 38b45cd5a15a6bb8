//! The keys of a target and of its wires.

use std::collections::BTreeMap;
use std::num::{NonZeroU64, NonZeroUsize};
use std::time::Duration;

use serde::Deserialize;
use toml::{Spanned, Value};

use super::NamedWire;
use crate::model::{Code, FaultKind, FaultSet, Order, TargetOptions};
use crate::wire::protocols::command_line::{CommandLine, Text};
use crate::wire::protocols::length::Length;
use crate::wire::protocols::model::Turn;
use crate::wire::protocols::options::{WireConfig, check_rule};
use crate::wire::protocols::protocol::Protocol;
use crate::wire::protocols::rule::{Rule, split_route};

/// On the real clock the waits are short. One that is set longer than the second was meant for the other clock.
const REAL_WAIT: Duration = Duration::from_millis(100);
const LONGEST_FALLBACK_WAIT: Duration = Duration::from_secs(10);
const DEFAULT_QUIET: Duration = Duration::from_millis(1500);
const DEFAULT_BUDGET: u64 = 1_000;

type Wires = BTreeMap<Spanned<String>, WireConfig>;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TargetConfig {
    pub run: Option<CommandLine>,
    pub serve: Option<CommandLine>,
    pub work: Option<CommandLine>,
    pub(super) messages: Option<Vec<Spanned<Value>>>,
    #[serde(default)]
    pub env: BTreeMap<String, Text>,
    #[serde(default)]
    http: Wires,
    #[serde(default)]
    postgres: Wires,
    #[serde(default)]
    redis: Wires,
    #[serde(default)]
    smtp: Wires,
    #[serde(default)]
    mcp: Wires,
    #[serde(default)]
    model: Wires,
    pub prepare: Option<CommandLine>,
    pub setup: Option<CommandLine>,
    pub settle: Option<CommandLine>,
    pub state: Option<CommandLine>,
    #[serde(default)]
    ignore: Vec<String>,
    #[serde(default)]
    pub invariants: Vec<CommandLine>,
    pub teardown: Option<CommandLine>,
    #[serde(default)]
    pub allow_remote: bool,
    timeout: Option<Length>,
    quiet: Option<Length>,
    shutdown: Option<bool>,
    faults: Option<Vec<FaultKind>>,
    #[serde(default)]
    skip_faults: Vec<FaultKind>,
    max_faults: Option<u32>,
    max_scenarios: Option<NonZeroU64>,
    jobs: Option<NonZeroUsize>,
    #[serde(default)]
    scenarios: Vec<String>,
    redeliveries: Option<u32>,
    redeliver_after: Option<Length>,
    latency: Option<Length>,
    outage: Option<Length>,
    clock: Option<Clock>,
    order: Option<MessageOrder>,
    strict: Option<bool>,
    #[serde(default)]
    allow: Vec<Allowance>,
    xfail: Option<String>,
}

/// The keys of a wire that is started from Rust.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct WireOptions {
    pub allow_remote: bool,
    pub sites: Vec<Rule>,
    pub turns: Vec<Turn>,
}

impl WireOptions {
    pub fn read(text: &str, protocol: &dyn Protocol) -> std::io::Result<Self> {
        let options: Self = toml::from_str(text).map_err(std::io::Error::other)?;
        options.sites.iter().try_for_each(|rule| check_rule(rule, protocol)).map_err(std::io::Error::other)?;
        match (protocol.keys().contains(&"turns"), options.turns.is_empty()) {
            (true, true) => Err(std::io::Error::other("a scripted model needs its `turns`")),
            (false, false) => Err(std::io::Error::other("only a `Model` has `turns`")),
            _ => Ok(options),
        }
    }
}

/// What a worker is handed. A job's message is only a `body`.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Message {
    pub route: Option<Text>,
    #[serde(default)]
    pub headers: BTreeMap<String, Text>,
    pub body: Option<Value>,
    pub run: Option<CommandLine>,
    pub tool: Option<String>,
    pub arguments: Option<toml::Table>,
}

impl Message {
    pub(super) fn read(value: &Value, is_for_service: bool) -> Result<Self, String> {
        const FORMS: &str =
            "write `{ route = \"POST /hook\", body = \"..\" }`, `{ tool = \"name\" }` or `{ run = [..] }`";
        let message = match value {
            _ if !is_for_service => return Ok(Self { body: Some(value.clone()), ..Self::default() }),
            Value::Table(_) => value.clone().try_into().map_err(|error: toml::de::Error| error.message().to_owned())?,
            _ => Self::default(),
        };
        if let Some(route) = &message.route {
            split_route(&route.0)?;
        }
        let is_request = message.route.is_some() || message.tool.is_some();
        if is_request == message.run.is_some() {
            return Err(format!("this is no message for a service; {FORMS}"));
        }
        Ok(message)
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Clock {
    Virtual,
    Real,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum MessageOrder {
    Any,
    Fifo,
}

/// An entry of `allow`, such as `hang` or `lost_write(POST /mail)`.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
struct Allowance(Code, Option<String>);

impl TryFrom<String> for Allowance {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (code, name) = text.strip_suffix(')').and_then(|it| it.split_once('(')).unzip();
        let code = code.unwrap_or(&text);
        let near = || crate::text::near(code, Code::ALL.iter().map(|code| code.name()));
        let code = Code::from_name(code).ok_or_else(|| format!("`{code}` is no kind of finding; {}", near()))?;
        Ok(Self(code, name.map(|name| name.trim_matches('"').to_owned())))
    }
}

impl TargetConfig {
    pub fn wires(&self) -> impl Iterator<Item = NamedWire<'_>> {
        let tables = [
            ("http", &self.http),
            ("postgres", &self.postgres),
            ("redis", &self.redis),
            ("smtp", &self.smtp),
            ("mcp", &self.mcp),
            ("model", &self.model),
        ];
        tables
            .into_iter()
            .flat_map(|(protocol, wires)| wires.iter().map(move |(key, config)| NamedWire { protocol, key, config }))
    }

    /// How long the wires must be quiet before background work counts as done.
    pub fn quiet(&self) -> Duration {
        self.quiet.map_or(DEFAULT_QUIET, |length| length.0)
    }

    pub fn wants_real_clock(&self) -> bool {
        self.clock == Some(Clock::Real)
    }

    /// The command of a worker that stays up between its messages.
    pub fn lasting(&self) -> Option<&CommandLine> {
        self.serve.as_ref().or(self.work.as_ref())
    }

    pub fn can_shut_down(&self) -> bool {
        self.shutdown.unwrap_or(true)
    }

    /// The options that an `#[agent_target]` has too, on the clock that the target gets.
    pub fn options(&'static self, real_clock: bool) -> TargetOptions {
        let usual = TargetOptions::DEFAULT;
        let is_bearable =
            |length: &Duration| !real_clock || self.wants_real_clock() || *length <= LONGEST_FALLBACK_WAIT;
        let wait = |set: Option<Length>| set.map(|it| it.0).filter(is_bearable).or(real_clock.then_some(REAL_WAIT));
        // It is the queue that repeats a message, and not whoever has put it there.
        let unasked = FaultSet::NONE.with_if(self.work.is_some(), FaultKind::DuplicateDelivery);
        // Scenarios cannot share an upstream's books, nor whatever `setup` resets.
        let is_shared = self.setup.is_some()
            || self.wires().any(|wire| wire.config.upstream.is_some() && !wire.protocol().divides_upstream());
        TargetOptions {
            faults: self.faults.as_deref().map_or(usual.faults.without(unasked), FaultSet::of),
            skip_faults: FaultSet::of(&self.skip_faults).with_if(true, FaultKind::ClockSkew),
            max_faults: self.max_faults.unwrap_or(usual.max_faults),
            max_scenarios: self.max_scenarios.map_or(DEFAULT_BUDGET, NonZeroU64::get),
            jobs: self.jobs.map(NonZeroUsize::get).or(is_shared.then_some(1)),
            redeliveries: self.redeliveries,
            redeliver_after: wait(self.redeliver_after),
            latency: wait(self.latency),
            outage: self.outage.map_or(usual.outage, |length| length.0),
            real_clock,
            timeout: self.timeout.map_or(usual.timeout, |limit| limit.0),
            allow_remote: self.allow_remote,
            ignore: Vec::from_iter(self.ignore.iter().map(String::as_str)).leak(),
            order: match self.order {
                Some(MessageOrder::Any) => Order::Any,
                Some(MessageOrder::Fifo) => Order::Fifo,
                None => Order::Unknown,
            },
            strict: self.strict.unwrap_or(true),
            allow: Vec::from_iter(self.allow.iter().map(|it| (it.0, it.1.as_deref()))).leak(),
            xfail: self.xfail.as_deref(),
            scenarios: Vec::from_iter(self.scenarios.iter().map(String::as_str)).leak(),
            has_prepare: self.prepare.is_some(),
            has_teardown: self.teardown.is_some(),
            ..usual
        }
    }
}
