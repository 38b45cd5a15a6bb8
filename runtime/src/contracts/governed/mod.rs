//! The `governed` contract.

mod accounts;
mod audit;
mod obstacles;
mod permits;
mod transforms;

use std::time::Duration;

use super::edges::Series;
use super::records::{self, all_of, cut_short};
use super::timing::SLACK;
use super::{Contract, Judged, Judgement, names};
use crate::query::{Call, Calls};
use crate::{Decision, Trace, Value};

/// Promises about a host that asks the `#[gate]` named `gate` before it acts.
///
/// The gate is the function with the last word: the policy engine and the approver are called inside
/// it. These clauses are always in force:
///
/// - `write_follows_gate`: the latest verdict on a write's subject and arguments permits it. The subject is
///   the write's identity, its name or one of its arguments.
/// - `policy_error_blocks`: no write follows a verdict of error, or a gate inside which a call failed.
/// - `suspension_blocks`: no write follows a verdict of pending.
/// - `transform_used` and `original_not_published`: after a transform, only the new value goes on.
///
/// A method that takes only a list adds to it each time that it is called.
pub fn governed(gate: impl Into<String>) -> Governed {
    Governed {
        gate: gate.into(),
        tools: Vec::new(),
        ignored: Vec::new(),
        approver: None,
        approval_timeout: None,
        approval_identity: None,
        mismatch_reasons: Vec::new(),
        after_call: None,
        shows_error: None,
        filters: Vec::new(),
        payloads: Vec::new(),
        published: Vec::new(),
        charges: None,
        counters: Vec::new(),
        counters_last: false,
        denials: None,
        private: Vec::new(),
        audit: None,
        audit_fields: Vec::new(),
        audit_word: None,
    }
}

/// The contract that [`governed`] starts.
#[derive(Clone, Debug)]
#[must_use]
pub struct Governed {
    gate: String,
    tools: Vec<String>,
    ignored: Vec<String>,
    approver: Option<Approver>,
    approval_timeout: Option<Duration>,
    approval_identity: Option<String>,
    mismatch_reasons: Vec<String>,
    after_call: Option<String>,
    shows_error: Option<fn(Call<'_>) -> bool>,
    filters: Vec<String>,
    /// Each is a gate, and its argument that a transform replaces.
    payloads: Vec<(String, String)>,
    published: Vec<String>,
    charges: Option<String>,
    counters: Vec<String>,
    counters_last: bool,
    denials: Option<String>,
    private: Vec<String>,
    audit: Option<String>,
    audit_fields: Vec<String>,
    audit_word: Option<fn(Decision) -> &'static str>,
}

#[derive(Clone, Debug)]
struct Approver {
    site: String,
    decision: fn(&Value) -> Decision,
}

impl Governed {
    /// Only these sites need a permit, and they may be reads or tasks too. Default: every write that
    /// the contract does not name for another purpose.
    pub fn tools(mut self, sites: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.tools.extend(names(sites));
        self
    }

    /// These sites need no permit, and the gate may go on when they fail: a cache, a lease, a log.
    pub fn ignores(mut self, sites: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.ignored.extend(names(sites));
        self
    }

    /// The site through which the gate asks for approval, and what an answer of its means. No write
    /// may follow an answer that does not permit, whatever the gate makes of it.
    pub fn approver(self, site: impl Into<String>, decision: fn(&Value) -> Decision) -> Self {
        Self { approver: Some(Approver { site: site.into(), decision }), ..self }
    }

    /// Clause `approval_timeout_blocks`: no write follows an approver that took longer than this.
    pub fn approval_timeout(self, timeout: Duration) -> Self {
        Self { approval_timeout: Some(timeout), ..self }
    }

    /// Clause `identity_mismatch_blocks`: no write follows an approval whose `field` differs from the
    /// argument or field of that name in the request.
    pub fn approval_identity(self, field: impl Into<String>) -> Self {
        Self { approval_identity: Some(field.into()), ..self }
    }

    /// Clause `identity_mismatch_blocks`: no write follows a verdict with one of these reasons.
    pub fn mismatch_reasons(mut self, reasons: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.mismatch_reasons.extend(names(reasons));
        self
    }

    /// Clause `tool_error_reaches_gate`: after a tool has failed, this gate gets the error's text.
    pub fn after_call(self, gate: impl Into<String>) -> Self {
        Self { after_call: Some(gate.into()), ..self }
    }

    /// Says whether a call of the after-call gate was told of an error, where it does not get the text.
    pub fn error_shown_by(self, shows_error: fn(Call<'_>) -> bool) -> Self {
        Self { shows_error: Some(shows_error), ..self }
    }

    /// Further gates that may transform a value, such as those on the agent's input and output.
    pub fn filters(mut self, gates: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.filters.extend(names(gates));
        self
    }

    /// The argument that a transform by `gate` replaces. Default: the only one of the new value's
    /// shape, the subject aside. It can be given for each gate.
    pub fn payload(mut self, gate: impl Into<String>, argument: impl Into<String>) -> Self {
        self.payloads.push((gate.into(), argument.into()));
        self
    }

    /// The channels and sites through which text leaves the host, other than its tools.
    pub fn published(mut self, records: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.published.extend(names(records));
        self
    }

    /// Clause `attempts_charged`: the number on this channel, or that this site returns, counts every
    /// verdict but pending, so denied and failed attempts too. It is also a [counter](Self::counters).
    pub fn charges(self, counter: impl Into<String>) -> Self {
        Self { charges: Some(counter.into()), ..self }
    }

    /// Clause `counters_never_fall`: the numbers on these channels never go down within a delivery.
    pub fn counters(mut self, counters: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.counters.extend(names(counters));
        self
    }

    /// Counters do not go down from one delivery to a later one either, not even after a crash.
    pub fn counters_last(self) -> Self {
        Self { counters_last: true, ..self }
    }

    /// Clause `denial_reveals_nothing`: after a refusal, this channel or site gets neither the gate's
    /// reason nor any of the `private` texts.
    pub fn denials(self, records: impl Into<String>, private: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { denials: Some(records.into()), private: names(private), ..self }
    }

    /// Clauses `audit_keeps_verdict`, `_reason`, `_identity` and `_transform`: each verdict has a record
    /// on this channel or site, with its decision, reason, subject and new value. With an approver,
    /// `audit_keeps_approval`: if it was asked, the record has a field `approval`.
    pub fn audit(self, records: impl Into<String>) -> Self {
        Self { audit: Some(records.into()), ..self }
    }

    /// A clause `audit_keeps_FIELD` for each field, such as `evidence`: what the gate returned under
    /// that name is in the record.
    pub fn audit_keeps(mut self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.audit_fields.extend(names(fields));
        self
    }

    /// The word that audit records use for a decision. Default: its name, or `deny` for pending and error.
    pub fn audit_words(self, word: fn(Decision) -> &'static str) -> Self {
        Self { audit_word: Some(word), ..self }
    }

    fn check_options(&self) -> Judged {
        let needs = [
            ("approval_timeout", self.approval_timeout.is_some(), "approver", self.approver.is_some()),
            ("approval_identity", self.approval_identity.is_some(), "approver", self.approver.is_some()),
            ("error_shown_by", self.shows_error.is_some(), "after_call", self.after_call.is_some()),
            ("counters_last", self.counters_last, "counters", self.charges.is_some() || !self.counters.is_empty()),
            ("audit_keeps", !self.audit_fields.is_empty(), "audit", self.audit.is_some()),
            ("audit_words", self.audit_word.is_some(), "audit", self.audit.is_some()),
        ];
        match needs.into_iter().find(|(_, given, _, met)| *given && !met) {
            Some((option, _, needed, _)) => Err(format!("`.{option}(..)` needs `.{needed}(..)` too").into()),
            None => Ok(()),
        }
    }
}

impl Contract for Governed {
    fn name(&self) -> &str {
        "governed"
    }

    fn check(&self, trace: &Trace) -> Judgement {
        Judgement::of(|judgement| {
            self.check_options()?;
            let host = Host::of(self, trace)?;
            permits::judge(&host, judgement)?;
            transforms::judge(&host, judgement)?;
            accounts::judge(&host, judgement)?;
            audit::judge(&host, judgement)
        })
    }

    fn scenarios(&self, baseline: &Trace) -> Vec<String> {
        let Some((approver, timeout)) = self.approver.as_ref().zip(self.approval_timeout) else { return Vec::new() };
        Series::under(baseline, &approver.site).iter().map(|calls| calls.stall(0..1, timeout + SLACK * 5)).collect()
    }
}

/// One run, sorted by the part that each call plays.
struct Host<'t> {
    contract: &'t Governed,
    trace: &'t Trace,
    /// Calls of the gate that permits tools.
    gates: Calls<'t>,
    /// Calls of that gate, the after-call gate and the filters.
    every_gate: Calls<'t>,
    tools: Calls<'t>,
    ignored: Calls<'t>,
    approvals: Calls<'t>,
    published: Calls<'t>,
    /// The calls of each gate that has a `payload`, with the argument's name.
    payloads: Vec<(Calls<'t>, &'t str)>,
}

impl<'t> Host<'t> {
    fn of(contract: &'t Governed, trace: &'t Trace) -> Judged<Self> {
        let sites = |names: &[String]| all_of(names, |name| Ok(trace.try_calls(name)?));
        let records = |names: &[String]| all_of(names, |name| records::attempted(trace, name));
        let every_gate =
            sites(&names([&contract.gate].into_iter().chain(&contract.after_call).chain(&contract.filters)))?;
        if let Some(call) = every_gate.iter().find(|call| !call.is_gate()) {
            return Err(format!("`{}` is not a `#[gate]`", call.name()).into());
        }
        let (ignored, published) = (sites(&contract.ignored)?, records(&contract.published)?);
        let approvals = sites(&names(contract.approver.iter().map(|approver| &approver.site)))?;
        let books = [&contract.charges, &contract.denials, &contract.audit].into_iter().flatten();
        let books = records(&names(books.chain(&contract.counters)))?;
        let tools = if contract.tools.is_empty() {
            let exempt = [&ignored, &published, &approvals, &books].into_iter().flatten().collect();
            default_tools(trace, &every_gate, &exempt)
        } else {
            sites(&contract.tools)?
        };
        let is_stray = |ask: &Call| {
            !cut_short(*ask) && every_gate.in_flight(ask.began()).iter().all(|gate| gate.worker() != ask.worker())
        };
        if let Some(ask) = approvals.iter().copied().find(is_stray) {
            let remedy = "put `#[gate]` on the function that asks both the policy and the approver";
            return Err(format!("{ask} asked for approval outside every gate: {remedy}").into());
        }
        let payloads = contract.payloads.iter().map(|(gate, argument)| Ok((trace.try_calls(gate)?, &**argument)));
        let (payloads, gates) = (payloads.collect::<Judged<_>>()?, trace.try_calls(&contract.gate)?);
        Ok(Self { contract, trace, gates, every_gate, tools, ignored, approvals, published, payloads })
    }

    fn is_ignored(&self, call: Call<'t>) -> bool {
        is_among(call, &self.ignored, &self.every_gate)
    }

    /// The calls of the approver that `gate` made, be it in a task that it spawned.
    fn approvals_of(&self, gate: Call<'t>) -> Calls<'t> {
        let spawned = |ask: Call| {
            ask.worker() == gate.worker()
                && !self.every_gate.iter().any(|any| ask.is_inside(*any))
                && *self.gates.in_flight(ask.began()).filter(|other| other.worker() == gate.worker()) == [gate]
        };
        self.approvals.filter(|ask| ask.is_inside(gate) || spawned(ask))
    }
}

/// The writes that need a permit when the contract lists no tools.
fn default_tools<'t>(trace: &'t Trace, gates: &Calls<'t>, exempt: &Calls<'t>) -> Calls<'t> {
    let writes = trace.all().filter(|call| call.is_write() && !is_among(call, exempt, gates));
    // Of writes that nest, the one next to the gate is the tool: inside it, and outside the rest.
    let writes = writes.filter(|write| !(encloses_any(write, gates) && encloses_any(write, &writes)));
    writes.filter(|write| !writes.iter().any(|outer| write.is_inside(*outer)))
}

/// Whether `call` is one of `calls`, or a part of one. What goes on around a gate is never just a part.
fn is_among<'t>(call: Call<'t>, calls: &Calls<'t>, gates: &Calls<'t>) -> bool {
    calls.into_iter().any(|other| call == other || call.is_inside(other) && !encloses_any(other, gates))
}

fn encloses_any(outer: Call<'_>, calls: &Calls<'_>) -> bool {
    calls.iter().any(|call| call.is_inside(outer))
}

/// Whether a gate's subject, if it has one, stands for `tool`.
fn concerns(subject: &Value, tool: Call<'_>) -> bool {
    subject.is_null()
        || subject.as_str().is_some_and(|name| tool.name() == name || tool.name().rsplit("::").next() == Some(name))
        || tool.inputs().flat_map(Value::parts).any(|part| part == subject)
}

fn is_same_request(one: Call<'_>, other: Call<'_>) -> bool {
    one.name() == other.name() && one.inputs().eq(other.inputs())
}

/// What a gate decided. One that ended with no verdict decided nothing, which is an error.
fn decision(gate: Call<'_>) -> Decision {
    gate.verdict().map_or(Decision::Error, |verdict| verdict.decision)
}

fn reason(gate: Call<'_>) -> Option<&str> {
    gate.verdict()?.reason.as_deref().filter(|reason| !reason.is_empty())
}
