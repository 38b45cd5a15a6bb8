//! The fields of a saved trace, and their conversion from and to a recording.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::FORMAT_VERSION;
use crate::model::{
    Actor, Batch, Body, Delivery, ErrorClass, Injected, Moment, Operation, Recording, Site, SiteKind, Usage, Value,
    Verdict,
};

#[derive(Serialize, Deserialize)]
#[serde(expecting = "a trace")]
pub(super) struct SavedTrace {
    /// AgentIdem's traces have none.
    format_version: Option<u64>,
    target: String,
    scenario: Option<String>,
    #[serde(default)]
    seed: u64,
    started_at: Option<String>,
    completed_at: Option<String>,
    #[serde(default)]
    elapsed: Duration,
    #[serde(default)]
    messages: u32,
    /// Reads and writes, the only kinds that AgentIdem knows.
    operations: Vec<SavedOperation>,
    /// Tasks, gates, events and choices.
    #[serde(default)]
    records: Vec<SavedOperation>,
    #[serde(default)]
    deliveries: Vec<Delivery>,
    #[serde(default)]
    sites: Vec<Arc<Site>>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    state: Option<Value>,
}

/// Reads a key that is there as `Some`, even if it is null.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Success,
    Failed,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Observation {
    #[default]
    Received,
    Lost,
    Failed,
}

#[derive(Serialize, Deserialize)]
#[serde(expecting = "an operation")]
struct SavedOperation {
    name: String,
    kind: SiteKind,
    #[serde(default)]
    args: Arguments,
    identity: Option<Value>,
    result: Option<Value>,
    error: Option<String>,
    status: Status,
    #[serde(default)]
    observation: Observation,
    started_at: Option<String>,
    completed_at: Option<String>,
    // From here on, the fields are ours.
    key: Option<Value>,
    worker: Option<Actor>,
    /// An index into `sites`.
    site: Option<usize>,
    occurrence: Option<u32>,
    /// An index into `deliveries`.
    delivery: Option<usize>,
    /// The `began.tick` of the enclosing call.
    parent: Option<u32>,
    body: Option<Body>,
    #[serde(default)]
    faults: Vec<Injected>,
    arrived: Option<Moment>,
    began: Option<Moment>,
    landed: Option<Moment>,
    answered: Option<Moment>,
    dropped: Option<Moment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    class: Option<ErrorClass>,
    #[serde(skip_serializing_if = "Option::is_none")]
    verdict: Option<Box<Verdict>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Box<Usage>>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    payload: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    batch: Option<Box<Batch>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_none: bool,
}

fn status_of(body: Body, has_error: bool) -> Status {
    match body {
        Body::Applied | Body::Abandoned => Status::Success,
        Body::Declined if !has_error => Status::Success,
        _ => Status::Failed,
    }
}

impl From<&Recording> for SavedTrace {
    fn from(recording: &Recording) -> Self {
        // RFC 3339 ends with the year 9999.
        let last_second = SystemTime::UNIX_EPOCH + Duration::from_secs(253_402_300_799);
        let timestamp = |elapsed: Duration| {
            let time = recording.started_at.checked_add(elapsed).map_or(last_second, |time| time.min(last_second));
            Some(humantime::format_rfc3339_micros(time).to_string())
        };
        let mut sites = Vec::new();
        let mut positions = HashMap::new();
        let save = |call: &Operation| {
            let status = status_of(call.body, call.error.is_some());
            SavedOperation {
                name: call.site.name.clone(),
                kind: call.site.kind,
                args: Arguments(call.args.clone()),
                identity: call.identity.clone(),
                result: call.result.clone(),
                error: call.error.clone(),
                status,
                observation: match (status, call.error.is_none() && call.answered.is_some()) {
                    (Status::Success, true) => Observation::Received,
                    (Status::Success, false) => Observation::Lost,
                    (Status::Failed, _) => Observation::Failed,
                },
                started_at: timestamp(call.began.elapsed),
                completed_at: call.answered.and_then(|answered| timestamp(answered.elapsed)),
                key: call.key.clone(),
                worker: Some(call.actor),
                site: Some(*positions.entry(call.site.clone()).or_insert_with(|| {
                    sites.push(call.site.clone());
                    sites.len() - 1
                })),
                occurrence: Some(call.occurrence),
                delivery: call.delivery,
                parent: call.parent.map(|parent| recording.operations[parent].began.tick),
                body: Some(call.body),
                faults: call.faults.clone(),
                arrived: Some(call.arrived),
                began: Some(call.began),
                landed: call.landed,
                answered: call.answered,
                dropped: call.dropped,
                class: call.class,
                verdict: call.verdict.clone(),
                usage: call.usage.clone(),
                payload: call.payload.as_deref().cloned(),
                batch: call.batch.clone(),
                is_none: call.is_none,
            }
        };
        let (operations, records) = recording.operations.iter().map(save).partition(|saved| saved.kind.touches_world());
        Self {
            format_version: Some(FORMAT_VERSION),
            target: recording.target.clone(),
            scenario: Some(recording.scenario.clone()),
            seed: recording.seed,
            started_at: timestamp(Duration::ZERO),
            completed_at: timestamp(recording.elapsed),
            elapsed: recording.elapsed,
            messages: recording.messages,
            operations,
            records,
            deliveries: recording.deliveries.clone(),
            sites,
            state: recording.state.clone(),
        }
    }
}

impl TryFrom<SavedTrace> for Recording {
    type Error = String;

    fn try_from(trace: SavedTrace) -> Result<Self, String> {
        let is_foreign = trace.format_version.is_none();
        let mut operations: Vec<Operation> = Vec::new();
        let mut by_tick = HashMap::new();
        let mut bare_sites = HashMap::new();
        let mut records = trace.records.into_iter().peekable();
        let mut steps = trace.operations.into_iter().peekable();
        let tick_of = |saved: Option<&SavedOperation>| saved.map(|saved| saved.began.unwrap_or_default().tick);
        loop {
            let step_tick = tick_of(steps.peek());
            let record = records.next_if(|record| step_tick.is_none_or(|tick| tick_of(Some(record)) < Some(tick)));
            let Some(saved) = record.or_else(|| steps.next()) else { break };
            if saved.delivery.is_some_and(|delivery| delivery >= trace.deliveries.len()) {
                return Err(format!("a call of `{}` names a delivery that the trace does not have", saved.name));
            }
            // Where the fields that AgentIdem knows have been edited, they win over ours.
            let declared = saved.site.and_then(|site| trace.sites.get(site));
            let site =
                declared.filter(|site| site.name == saved.name && site.kind == saved.kind).unwrap_or_else(|| {
                    bare_sites
                        .entry((saved.name.clone(), saved.kind))
                        .or_insert_with(|| Arc::new(Site::named(&saved.name, saved.kind)))
                });
            let body = saved.body.filter(|body| status_of(*body, saved.error.is_some()) == saved.status);
            let after_previous = Moment {
                tick: operations.last().map_or(0, |last| last.began.tick).saturating_add(1),
                ..Moment::default()
            };
            let began = saved.began.unwrap_or(after_previous);
            let is_lost = saved.body.is_none() && matches!(saved.observation, Observation::Lost);
            let operation = Operation {
                occurrence: saved.occurrence.unwrap_or(1),
                delivery: saved.delivery,
                parent: saved.parent.and_then(|tick| by_tick.get(&tick).copied()),
                args: if is_foreign { saved.args.spread() } else { saved.args.0 },
                identity: saved.identity,
                key: saved.key,
                result: saved.result,
                error: saved.error.or_else(|| is_lost.then(|| "the acknowledgement was lost".to_owned())),
                class: saved.class,
                body: body.unwrap_or(if saved.status == Status::Success { Body::Applied } else { Body::NotRun }),
                faults: saved.faults,
                arrived: saved.arrived.unwrap_or(began),
                began,
                landed: saved.landed,
                answered: if saved.began.is_some() { saved.answered } else { Some(began) },
                dropped: saved.dropped,
                verdict: saved.verdict,
                usage: saved.usage,
                payload: saved.payload.map(Box::new),
                batch: saved.batch,
                is_none: saved.is_none,
                ..Operation::new(site.clone(), saved.worker.unwrap_or(Actor::A))
            };
            by_tick.insert(began.tick, operations.len());
            operations.push(operation);
        }
        let started_at = trace.started_at.and_then(|time| humantime::parse_rfc3339_weak(&time).ok());
        Ok(Self {
            target: trace.target,
            scenario: trace.scenario.unwrap_or_default(),
            seed: trace.seed,
            started_at: started_at.unwrap_or(SystemTime::UNIX_EPOCH),
            elapsed: trace.elapsed,
            messages: trace.messages,
            deliveries: trace.deliveries,
            operations,
            state: trace.state,
            registered: trace.sites.into(),
        })
    }
}

/// A JSON object that keeps the order of its fields.
#[derive(Default)]
struct Arguments(Vec<(Cow<'static, str>, Value)>);

impl Arguments {
    /// AgentIdem saves Python's `args` list and `kwargs` object. This gives one entry for each argument.
    fn spread(mut self) -> Vec<(Cow<'static, str>, Value)> {
        self.0.sort_by(|a, b| a.0.cmp(&b.0));
        match self.0.as_slice() {
            [(first, positional), (second, named)]
                if first == "args" && second == "kwargs" && positional.as_list().is_some() =>
            {
                let positional = positional.as_list().into_iter().flatten().enumerate();
                let named = named.fields().map(|(name, value)| (name.to_owned().into(), value.clone()));
                positional.map(|(position, value)| (position.to_string().into(), value.clone())).chain(named).collect()
            }
            _ => self.0,
        }
    }
}

impl Serialize for Arguments {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

impl<'de> Deserialize<'de> for Arguments {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Arguments {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of arguments")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = fields.next_entry::<String, _>()? {
            self.0.push((name.into(), value));
        }
        Ok(self)
    }
}
