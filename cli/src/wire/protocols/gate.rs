//! The proxies' side of the simulation: each request becomes a call of a site, and waits here for what is to happen.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use retrial::__engine::backend::{Entry, Returned};
use serde_json::Value as Json;

use super::address::Address;
use super::content::Content;
use super::listener::{Listener, reset};
use super::protocol::{Connection, Peer, Pending};
use super::rule::{Applied, Facts, Rule, Selector};
use super::stream::Stream;
use crate::model::{
    Caveat, ERROR_REPLY, Fault, FaultKind, FaultSet, Gap, Keys, Location, Premise, Site, SiteKind, Value,
};
use crate::secrets::{self, Place};
use crate::simulation::{Arrival, Strand};
use crate::supervisor::Endpoint;

/// Where nothing says whether a server is done, it gets this long.
pub(crate) const GUESSED_LULL: Duration = Duration::from_millis(5);

/// What a proxy reports to.
pub(crate) trait Gate: Send + Sync {
    /// Announces a call. None if it is not recorded, and simply passes.
    fn arrive(&self, arrival: Arrival) -> Option<Box<dyn Ticket>>;

    /// Says that the caller waits for this until the guard is dropped.
    fn exchange(&self, _: Awaited) -> Option<Box<dyn Send + Sync>> {
        None
    }

    /// Says that `request` goes to the store behind the wire with this name, which may have a clock of its own.
    fn ask_store(&self, _name: &str, _store: &Address, _request: &[u8]) {}

    /// Says that the wire with this name has been connected to.
    fn connected(&self, _name: &str) {}

    /// Waits until all that has been set off has come to rest.
    fn lull(&self) -> Pending<'static, ()> {
        Box::pin(tokio::time::sleep(GUESSED_LULL))
    }

    /// What a request has to wait for before it can be announced, if anything.
    fn hold(&self) -> Option<Pending<'static, ()>> {
        None
    }

    /// In which of these other `ways` a model is to answer the call that is under way. `answers` are those of `choose`.
    fn vary(&self, _ways: FaultSet, _answers: &[String]) -> Option<FaultKind> {
        None
    }

    /// Whether the caller's latest call, but for those of models and its own bookkeeping, has failed.
    fn has_tool_failed(&self) -> bool {
        false
    }

    /// Decides the ids that are made up.
    fn seed(&self) -> u64 {
        0
    }

    /// Notes something that the verdict must account for.
    fn qualify(&self, caveat: Caveat);

    /// Leaves the target with no verdict, for this reason.
    fn obstruct(&self, reason: String);

    /// The same, and ends the scenario unjudged, as whatever it showed would rest on a guess.
    fn halt(&self, reason: String);
}

/// What a caller waits for, behind a proxy.
#[derive(Clone, Default)]
pub(crate) struct Awaited {
    /// Where the upstream listens. None for the fake, and for a process that the proxy has started.
    pub upstream: Option<Endpoint>,
    /// Whether its name has to be looked up first, which another thread does.
    pub is_by_name: bool,
    /// For PostgreSQL, the server's process.
    pub backend: Option<i32>,
    /// Whether nothing need ever come, as with a subscription or a blocking pop.
    pub is_open_ended: bool,
}

impl Awaited {
    /// A reply from the server at this address.
    pub fn at(upstream: &Address) -> Self {
        let is_by_name = upstream.host.parse::<std::net::IpAddr>().is_err() && !upstream.host.starts_with('/');
        Self { upstream: Some(upstream.endpoint()), is_by_name, ..Self::default() }
    }
}

/// A call in progress. Dropping it closes its record. After a crash it stays pending.
pub(crate) trait Ticket: Send + Sync {
    fn poll_enter(&mut self, cx: &mut Context<'_>) -> Poll<Entry>;
    fn returned(&mut self, returned: Returned) -> Option<Fault>;
    fn replaced(&mut self, returned: Returned);
    fn poll_leave(&mut self, cx: &mut Context<'_>) -> Poll<()>;
}

/// The gate of commands that only prepare or inspect the world.
pub(crate) fn unrecorded() -> Arc<dyn Gate> {
    Arc::new(Unrecorded)
}

struct Unrecorded;

impl Gate for Unrecorded {
    fn arrive(&self, _: Arrival) -> Option<Box<dyn Ticket>> {
        None
    }

    fn qualify(&self, _: Caveat) {}

    fn obstruct(&self, _: String) {}

    fn halt(&self, _: String) {}
}

/// One proxy's rules and gate.
#[derive(Clone)]
pub(crate) struct Wire {
    /// Its variable, or the host or the server that it leads to.
    pub name: String,
    pub rules: Arc<[(Rule, Option<Location>)]>,
    /// Those that its calls may get.
    pub faults: FaultSet,
    pub gate: Arc<dyn Gate>,
}

/// What a wire makes of a request before any rule.
#[derive(Default)]
pub(crate) struct Draft {
    pub name: String,
    pub is_write: bool,
    pub may_repeat: bool,
    pub may_skip: bool,
    pub is_model: bool,
    /// Whether it goes to a store, with which libraries also keep house.
    pub is_of_store: bool,
    /// Whether it has been carried out already, as only its answer could tell that it is a call.
    pub has_run: bool,
    /// Whom it goes to, if its effects are counted for each.
    pub recipients: Option<Vec<Json>>,
    /// Whether it can be answered with a bad status, and with a refusal that looks like a success.
    pub has_status: bool,
    pub has_error_reply: bool,
    /// Whether it may repeat only at one address.
    pub is_addressed: bool,
    /// With none, its callee takes no key.
    pub keys: Option<Keys>,
    /// What selectors choose from.
    pub facts: Facts,
    pub args: Vec<(&'static str, Json)>,
    pub key: Option<Json>,
}

impl Draft {
    /// A call of a store. Its writes may repeat and be skipped, as the end state tells what they have come to.
    pub fn of_store(name: String, is_write: bool) -> Self {
        Self { name, is_write, may_repeat: true, may_skip: true, is_of_store: true, ..Self::default() }
    }
}

/// What an upstream answered.
#[derive(Default)]
pub(crate) struct Reply {
    pub status: Option<u16>,
    pub body: Content,
    /// Why it is a failure, if it is one.
    pub error: Option<String>,
    pub is_applied: bool,
}

impl Wire {
    /// One with no rules.
    pub fn plain(name: &str, gate: Arc<dyn Gate>) -> Self {
        Self { name: name.to_owned(), rules: Arc::default(), faults: FaultSet::ALL, gate }
    }

    /// Opens a port whose connections lead to `peer`.
    pub fn listen(self, peer: Arc<dyn Peer>) -> io::Result<Listener> {
        Listener::start(move |client, _| {
            self.clone().serve(peer.clone(), Connection { client, server: None, meant: None })
        })
    }

    /// Carries one connection to `peer`.
    pub fn serve(self, peer: Arc<dyn Peer>, connection: Connection) -> Pending<'static, io::Result<()>> {
        self.declare_keys();
        self.gate.connected(&self.name);
        peer.serve(self, connection)
    }

    /// Connects to the server at `address`, unless that has been done. If it is not there, there is no verdict.
    pub async fn reach(&self, address: &Address, server: Option<Stream>) -> io::Result<Stream> {
        let _exchange = self.gate.exchange(Awaited::at(address));
        let connected = if let Some(server) = server { Ok(server) } else { Stream::connect(address).await };
        connected.inspect_err(|error| self.miss(&address.authority(), &error.to_string()))
    }

    /// Says that its upstream cannot be reached at `place`.
    pub fn miss(&self, place: &str, cause: &str) {
        self.gate.obstruct(format!("the upstream of `{}` cannot be reached at {place}: {cause}", self.name));
    }

    /// Says that TLS with the program has failed. If that is over the certificate, there is no verdict.
    pub fn be_distrusted(&self, error: &io::Error) {
        if error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>()) {
            self.gate.obstruct(format!(
                "TLS with the program has failed at `{}` ({error}): have it trust the certificates in `$SSL_CERT_FILE`, or \
                 give it a plain address through a wire's variable",
                self.name
            ));
        }
    }

    /// The same as [`Self::enter`], where every fault is a reset.
    pub async fn enter_or_reset(&self, draft: Draft, position: Option<usize>) -> io::Result<ProxiedCall> {
        match self.enter(draft, position).await {
            (call, Entry::Fail(fault)) => {
                call.leave(Some(&fault)).await;
                Err(reset())
            }
            (call, _) => Ok(call),
        }
    }

    /// Says that it has passed on `what`, which it could not split into calls.
    pub fn pass_unread(&self, what: &str) {
        self.gate.qualify(Gap::Unread { wire: self.name.clone(), what: what.to_owned() }.into());
    }

    /// Has the fields that its rules take for idempotency keys stay readable. Call it before any request comes.
    pub fn declare_keys(&self) {
        self.rules
            .iter()
            .flat_map(|(rule, _)| &rule.key)
            .flat_map(|key| &key.0)
            .for_each(|it| secrets::declare_key(it));
    }

    /// Whether a call of the site `name` with these `facts` is as the `when` of `rule` asks.
    pub fn fits(&self, name: &str, rule: &Rule, facts: &Facts) -> bool {
        readable(&*self.gate, name, rule.holds_for(facts)).unwrap_or(false)
    }

    /// The site of the calls that are like `draft`, and that the rule at this position is about.
    pub fn site(&self, draft: &Draft, position: Option<usize>) -> Site {
        let (rule, location) = position.map(|position| self.rules[position].clone()).unwrap_or_default();
        let is_write = rule.is_write().unwrap_or(draft.is_write);
        let name = &rule.name.clone().unwrap_or_else(|| secrets::site_name(&draft.name, position));
        let path = rule.name.clone().unwrap_or_else(|| format!("{}::{name}", self.name));
        let is_joined = self.rules.iter().any(|(other, _)| other.effect.as_ref() == Some(name));
        Site {
            effect: rule.effect.clone().unwrap_or_else(|| if is_joined { name.clone() } else { path.clone() }),
            path,
            location,
            key_ttl: rule.key_ttl.map(|length| length.0),
            may_repeat: is_write && rule.may_repeat.unwrap_or(draft.may_repeat),
            may_skip: rule.may_skip.unwrap_or(draft.may_skip),
            skips_args: ["path", "query", "body", "arguments"].iter().any(|part| rule.skips(part)),
            is_model: draft.is_model,
            is_of_store: draft.is_of_store,
            is_tallied: draft.recipients.is_some() && rule.identity.is_none() && rule.identities.is_none(),
            is_addressed: draft.is_addressed && is_write && rule.may_repeat.is_none() && rule.identity.is_none(),
            keys: draft.keys.clone().unwrap_or(Keys::None),
            undoes: rule.undoes,
            ..Site::named(name, if is_write { SiteKind::Write } else { SiteKind::Read })
        }
    }

    /// Makes a request a call, and waits until it is decided what becomes of it.
    pub async fn enter(&self, draft: Draft, position: Option<usize>) -> (ProxiedCall, Entry) {
        let place_of = |part: &str| if ["query", "path"].contains(&part) { Place::Head } else { Place::Body };
        for (root, content) in draft.facts.iter().filter(|(root, _)| **root != "header") {
            secrets::learn(&content.outline, place_of(root));
        }
        let site = Arc::new(self.site(&draft, position));
        let rule = position.map(|position| self.rules[position].0.clone()).unwrap_or_default();
        let is_write = site.kind == SiteKind::Write;
        let possible = FaultSet::of(&[FaultKind::Refusal, FaultKind::Outage, FaultKind::Latency])
            .with_if(!draft.is_of_store, FaultKind::Streak)
            .with_if(draft.has_status, FaultKind::BadStatus)
            .with_if(draft.has_error_reply, FaultKind::ErrorReply)
            .with_if(is_write, FaultKind::Timeout)
            .with_if(is_write, FaultKind::LostAcknowledgement)
            .with_if(is_write, FaultKind::Crash)
            .with_if(is_write && rule.may_land_late, FaultKind::LateWrite);
        let (gate, facts) = (&*self.gate, &draft.facts);
        let required = |selector: &Option<Selector>| {
            let selector = selector.as_ref()?;
            Some((present(gate, &site, selector, selector.select(facts))?, is_confidential(selector, &rule)))
        };
        let identities = rule.identities.as_ref().and_then(|selector| {
            let entries = present(gate, &site, selector, selector.entries(facts))?;
            Some(identities(&entries, selector, &rule))
        });
        let tallied = draft.recipients.as_ref().filter(|_| site.is_tallied);
        // Whatever has recipients calls all its fields `arguments`.
        let hides_arguments = draft.recipients.is_some() && rule.skips("arguments");
        let recipients = tallied.map(|all| all.iter().map(|it| secrets::identity(it, hides_arguments)).collect());
        let identities = identities.or(recipients);
        let own_key = |selector: &Selector| {
            let found = readable(gate, &site.name, selector.select(facts))?;
            if found.is_none() {
                self.gate.qualify(Premise::NoKey.of(format!("`{}` at `{}`", selector.0.join("`, `"), site.name)));
            }
            Some((found?, is_confidential(selector, &rule)))
        };
        let key = rule.key.as_ref().map_or(draft.key.clone().map(|key| (key, false)), own_key);
        let kept = |(value, is_secret): (Json, bool)| secrets::identity(&value, is_secret);
        let args = draft.args.iter().filter(|(name, _)| !hides_arguments && !rule.skips(name));
        let question = || Value::of(&draft.args).fingerprint();
        let arrival = Arrival {
            possible,
            spared: FaultSet::ALL.without(self.faults),
            has_run: draft.has_run,
            args: args.map(|(name, value)| ((*name).into(), secrets::recorded(value, place_of(name)))).collect(),
            identity: required(&rule.identity).map(kept),
            key: key.filter(|_| is_write).map(kept),
            payload: required(&rule.payload).map(|(found, is_secret)| secrets::payload(&found, is_secret)),
            identities,
            question: (rule.eventually_consistent && !is_write).then(question),
            ..Arrival::new(site.clone(), None, Strand::Main)
        };
        if let Some(hold) = self.gate.hold() {
            hold.await;
        }
        let (key, gate) = (arrival.key.as_ref().map(Value::fingerprint), self.gate.clone());
        let mut call = ProxiedCall { ticket: self.gate.arrive(arrival), gate, site, key, rule };
        let entry = match &mut call.ticket {
            Some(ticket) => poll_fn(|cx| ticket.poll_enter(cx)).await,
            None => Entry::Run,
        };
        (call, entry)
    }
}

fn lack(site: &Site, selector: &Selector) -> String {
    format!("a call of `{}` lacks `{}`, which its rule names", site.name, selector.0.join("`, `"))
}

/// What a rule for the site `name` has looked up. If that could not be read, there is no verdict.
fn readable<T>(gate: &dyn Gate, name: &str, looked_up: Result<T, String>) -> Option<T> {
    let remedy = "let the rule go by something smaller instead, such as a header, the path or a list of statuses";
    looked_up.map_err(|cause| gate.halt(format!("a rule for `{name}` needs {cause}: {remedy}"))).ok()
}

/// The same for a field that every call must have.
fn present<T>(gate: &dyn Gate, site: &Site, selector: &Selector, looked_up: Result<Option<T>, String>) -> Option<T> {
    let found = readable(gate, &site.name, looked_up)?;
    if found.is_none() {
        gate.obstruct(lack(site, selector));
    }
    found
}

/// Whether only a mark of what `selector` finds may be kept.
fn is_confidential(selector: &Selector, rule: &Rule) -> bool {
    selector.0.iter().any(|field| !field.contains('.') && rule.skips(field) || secrets::is_secret_field(field))
}

fn identities(entries: &[Json], selector: &Selector, rule: &Rule) -> Vec<Value> {
    let is_secret = is_confidential(selector, rule);
    entries.iter().map(|entry| secrets::identity(entry, is_secret)).collect()
}

/// A request that has become a call.
pub(crate) struct ProxiedCall {
    ticket: Option<Box<dyn Ticket>>,
    gate: Arc<dyn Gate>,
    pub site: Arc<Site>,
    /// The fingerprint of its idempotency key.
    pub key: Option<u128>,
    pub rule: Rule,
}

impl ProxiedCall {
    /// Records what the upstream answered. With a fault, the caller is to get that instead.
    pub fn returned(&mut self, reply: Reply, answer: Option<retrial::__engine::backend::Answer>) -> Option<Fault> {
        let result = secrets::recorded(&reply.body.outline, Place::Body);
        let (ticket, rule, is_write) = (self.ticket.as_mut()?, &self.rule, self.site.kind == SiteKind::Write);
        let (gate, name, facts) = (&*self.gate, &self.site.name, Facts::from([("reply", reply.body)]));
        let applied = match &rule.applied {
            Some(Applied::Statuses(statuses)) => reply.status.is_some_and(|status| statuses.contains(&status)),
            Some(Applied::Field(field)) => {
                reply.is_applied && readable(gate, name, field.select(&facts)).flatten().is_some_and(|it| it != false)
            }
            None => reply.is_applied || (!is_write && reply.error.is_none()),
        };
        let rejected = rule.rejected.as_ref().and_then(|field| {
            // The page of a failure need not be readable, as then no entry has taken effect.
            let entries = field.entries(&facts);
            let entries = if applied { readable(gate, name, entries) } else { entries.ok() };
            Some(identities(&entries??, field, rule))
        });
        let error = reply.error.filter(|_| !(is_write && applied)).map(|error| secrets::recorded_text(&error));
        ticket.returned(Returned {
            answer: answer.filter(|_| error.is_none()).map(|answer| (answer, result.fingerprint())),
            result: (error.is_none() && !rule.skips("return")).then_some(result),
            error,
            applied,
            rejected,
            ..Returned::default()
        })
    }

    /// Records what the upstream answered, and waits until the caller may have it. An error resets the connection.
    pub async fn finish(mut self, reply: Reply) -> io::Result<()> {
        let fault = self.returned(reply, None);
        self.leave(fault.as_ref()).await;
        fault.map_or(Ok(()), |_| Err(reset()))
    }

    /// Records that the caller gets `fault`, if there is one, and waits until it may have its answer.
    pub async fn leave(mut self, fault: Option<&Fault>) {
        let Some(ticket) = &mut self.ticket else { return };
        if let Some(fault) = fault {
            let error = match fault.bad_status() {
                Some(ERROR_REPLY) => "a reply that says it has failed".to_owned(),
                Some(status) => format!("status {status}"),
                None => "connection reset".to_owned(),
            };
            ticket.replaced(Returned { error: Some(error), ..Returned::default() });
        }
        poll_fn(|cx| ticket.poll_leave(cx)).await;
    }
}
