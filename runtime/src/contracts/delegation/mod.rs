//! The `delegation` contract.

mod order;

use serde::Serialize;

use super::records::{self, beside, comparable, comparable_inputs, cut_short, fields_in, level, message};
use super::{Contract, Judged, Judgement};
use crate::query::{Call, Calls};
use crate::{ErrorClass, Trace, Value};

const PARENTS_FIRST: &str = "parents_first";
const OUTPUTS: &str = "gets_parent_outputs";
const SKIPS: &str = "failed_parent_skips";
const CONCURRENCY: &str = "max_concurrency";
const QUEUE: &str = "max_queue_depth";
const ORDER: &str = "output_order";

/// Promises about a graph of tasks: the calls of the `#[task]` named `site`, told apart by their ids.
///
/// Each message has its own graph. A parent that succeeded in an earlier delivery need not run again.
pub fn delegation(site: impl Into<String>) -> Delegation {
    Delegation {
        site: site.into(),
        edges: Vec::new(),
        output_field: None,
        concurrency: None,
        queues: Vec::new(),
        orders: Vec::new(),
    }
}

/// The contract that [`delegation`] starts.
#[derive(Clone, Debug)]
#[must_use]
pub struct Delegation {
    site: String,
    edges: Vec<Edge>,
    output_field: Option<String>,
    concurrency: Option<usize>,
    queues: Vec<(String, usize)>,
    orders: Vec<(String, Vec<Value>)>,
}

#[derive(Clone, Debug)]
struct Edge {
    child: Value,
    parent: Value,
    passes_output: bool,
}

impl Delegation {
    /// Clauses `parents_first` and `failed_parent_skips`: `task` starts only after all of `parents`
    /// have succeeded or ended degraded.
    pub fn after(self, task: impl Serialize, parents: impl IntoIterator<Item = impl Serialize>) -> Self {
        self.with_edges(&task, parents, false)
    }

    /// Like [`after`](Self::after), with clause `gets_parent_outputs`: what each parent returned is
    /// in the task's arguments, or in what a read inside it returns, a model's answer aside.
    pub fn needs(self, task: impl Serialize, parents: impl IntoIterator<Item = impl Serialize>) -> Self {
        self.with_edges(&task, parents, true)
    }

    /// A task's output is this field of what it returns, and not the whole.
    pub fn output_field(self, name: impl Into<String>) -> Self {
        Self { output_field: Some(name.into()), ..self }
    }

    /// Clause `max_concurrency`: a worker has at most this many tasks in flight.
    pub fn max_concurrency(self, tasks: usize) -> Self {
        Self { concurrency: Some(tasks), ..self }
    }

    /// Clause `max_queue_depth`: no number on this channel is above `depth`. It can be given for several.
    pub fn max_queue_depth(mut self, channel: impl Into<String>, depth: usize) -> Self {
        self.queues.push((channel.into(), depth));
        self
    }

    /// Clause `output_order`: the outputs or ids of `tasks` reach this write or channel in this order,
    /// whichever finishes first. They may come one by one or as a list, and outputs also joined into
    /// one text. It can be given for several records.
    pub fn output_order(mut self, records: impl Into<String>, tasks: impl IntoIterator<Item = impl Serialize>) -> Self {
        self.orders.push((records.into(), tasks.into_iter().map(|task| Value::of(&task)).collect()));
        self
    }

    fn with_edges(
        mut self,
        task: &impl Serialize,
        parents: impl IntoIterator<Item = impl Serialize>,
        passes_output: bool,
    ) -> Self {
        let edge = |parent| Edge { child: Value::of(task), parent: Value::of(&parent), passes_output };
        self.edges.extend(parents.into_iter().map(edge));
        self
    }

    fn judge(&self, trace: &Trace, judgement: &mut Judgement) -> Judged {
        let clauses = [
            (PARENTS_FIRST, !self.edges.is_empty()),
            (OUTPUTS, self.edges.iter().any(|edge| edge.passes_output)),
            (SKIPS, !self.edges.is_empty()),
            (CONCURRENCY, self.concurrency.is_some()),
            (QUEUE, !self.queues.is_empty()),
            (ORDER, !self.orders.is_empty()),
        ];
        if clauses.iter().all(|(_, in_force)| !in_force) {
            return Err("`delegation` promises nothing yet: add `.needs(..)`, `.after(..)`, a limit or an order".into());
        }
        clauses.into_iter().filter(|(_, in_force)| *in_force).for_each(|(clause, _)| judgement.declare(clause));
        let tasks = trace.try_calls(&self.site)?;
        if trace.is_baseline() {
            self.check_ids(&tasks)?;
        }
        for (_, graph) in tasks.group_by(message) {
            self.edges.iter().try_for_each(|edge| self.judge_edge(edge, &graph, judgement))?;
        }
        if let Some(limit) = self.concurrency {
            for (_, own) in tasks.group_by(Call::worker) {
                let peak = own.peak();
                if peak.len() > limit || self.held_back(&own, limit) {
                    let message =
                        format_args!("{} tasks were in flight at once, and the limit is {limit}: {peak:?}", peak.len());
                    judgement.require(CONCURRENCY, peak.len() <= limit, &peak, message);
                }
            }
        }
        for (channel, limit) in &self.queues {
            for record in records::made(trace, channel)? {
                let depth = level(record)?;
                let message = format_args!("{record} shows {depth} tasks waiting, and the limit is {limit}");
                judgement.require_at_edge(QUEUE, (depth <= *limit as f64, depth >= *limit as f64), [record], message);
            }
        }
        for (name, ids) in &self.orders {
            for (_, records) in records::made(trace, name)?.group_by(Call::delivery) {
                order::judge(self, ids, &beside(&tasks, records[0]), &records, judgement)?;
            }
        }
        Ok(())
    }

    /// A misspelt id would leave its part of the contract unchecked.
    fn check_ids(&self, tasks: &Calls<'_>) -> Judged {
        let ordered = self.orders.iter().flat_map(|(_, tasks)| tasks);
        let mut ids = self.edges.iter().flat_map(|edge| [&edge.parent, &edge.child]).chain(ordered);
        match ids.find(|id| tasks.with_identity(*id).is_empty() && self.failed_ancestor(id, tasks).is_none()) {
            Some(id) => {
                let known: Vec<_> = tasks.group_by(Call::identity).into_iter().map(|(id, _)| id).collect();
                Err(format!("with no fault, `{}` never ran with the id {id}; its ids were {known:?}", self.site).into())
            }
            None => Ok(()),
        }
    }

    /// `id`, and then the ids of all the tasks above it.
    fn lineage<'a>(&'a self, id: &'a Value) -> Vec<&'a Value> {
        let mut above = vec![id];
        let mut next = 0;
        while let Some(child) = above.get(next).copied() {
            for edge in self.edges.iter().filter(|edge| edge.child == *child) {
                if !above.contains(&&edge.parent) {
                    above.push(&edge.parent);
                }
            }
            next += 1;
        }
        above
    }

    /// The last attempt at a task above `id`, if it failed.
    fn failed_ancestor<'t>(&self, id: &Value, tasks: &Calls<'t>) -> Option<Call<'t>> {
        let mut lasts = self.lineage(id).into_iter().skip(1).filter_map(|id| tasks.with_identity(id).last().copied());
        lasts.find(|last| !(has_output(*last) || last.unanswered() && cut_short(*last)))
    }

    fn judge_edge(&self, edge: &Edge, graph: &Calls<'_>, judgement: &mut Judgement) -> Judged {
        let (parents, children) = (graph.with_identity(&edge.parent), graph.with_identity(&edge.child));
        for (_, attempts) in parents.group_by(Call::delivery) {
            if attempts[attempts.len() - 1].failed() && !has_output(attempts[attempts.len() - 1]) {
                judgement.pass(SKIPS);
            }
        }
        for child in &children {
            let sources = standing(&parents, child);
            if sources.is_empty() {
                let started = graph.filter(|task| task.began() < child.began());
                match self.failed_ancestor(&edge.child, &started).filter(|failed| failed.ended() < child.began()) {
                    Some(failed) => {
                        judgement.fail(SKIPS, [failed, child], format_args!("{child} ran after {failed} had failed"))
                    }
                    None => {
                        let message = format_args!("{child} started before {} had succeeded", edge.parent);
                        judgement.fail(
                            PARENTS_FIRST,
                            beside(&parents, child).first().copied().into_iter().chain([child]),
                            message,
                        );
                    }
                }
                continue;
            }
            judgement.pass(PARENTS_FIRST);
            if edge.passes_output && sources.iter().all(|source| source.succeeded()) {
                self.judge_outputs(graph, &sources, child, judgement)?;
            }
        }
        Ok(())
    }

    fn judge_outputs<'t>(
        &self,
        graph: &Calls<'t>,
        sources: &Calls<'t>,
        child: Call<'t>,
        judgement: &mut Judgement,
    ) -> Judged {
        // A model's answer may echo what the task was never given.
        let fetched = child.inner().filter(|call| call.is_read() && !call.is_model()).values();
        let given: Vec<_> = child.args().map(|(_, argument)| argument).chain(fetched).collect();
        for source in sources {
            let output = self.output(source)?;
            if given.iter().any(|value| value.contains(output)) {
                if self.has_own_output(source, &graph.before(child.began())) {
                    judgement.pass(OUTPUTS);
                }
                return Ok(());
            }
        }
        // A task that fetches its inputs may fail before it has them.
        if child.succeeded() {
            comparable_inputs(child)?;
            let parent = sources[sources.len() - 1];
            let output = self.output(parent)?;
            judgement.fail(
                OUTPUTS,
                [parent, child],
                format_args!("{child} did not get {output}, the output of {parent}"),
            );
        }
        Ok(())
    }

    fn output<'t>(&self, task: Call<'t>) -> Judged<&'t Value> {
        let output = self.output_field.as_ref().map_or(Some(task.value()), |name| fields_in(task.value(), name).next());
        let output = output.filter(|output| !output.is_null()).ok_or_else(|| {
            format!("{task} returned {}, which holds no output: see `output_field`, or use `after`", task.value())
        })?;
        comparable(output, format_args!("the output of {task}"))
    }

    /// Whether a task had to wait for a place: time passed with every place taken, and then it started.
    /// Tasks that finish at once never fill the places, however many the program would allow.
    fn held_back(&self, tasks: &Calls<'_>, limit: usize) -> bool {
        tasks.into_iter().any(|task| {
            let running = tasks.in_flight(task.began());
            let freed = running.iter().map(|other| other.ended()).min().unwrap_or(task.began());
            // A child or a retry of a running task would have waited with no limit too.
            let was_ready = |later: &Call| {
                let lineage = self.lineage(later.identity());
                later.identity().is_null() || running.iter().all(|other| !lineage.contains(&other.identity()))
            };
            running.len() == limit
                && !(freed - task.began()).is_zero()
                && beside(tasks, task).after(freed).iter().any(was_ready)
        })
    }

    /// Whether no other of `tasks` gave the same output as `task`, so that finding it says whose it is.
    fn has_own_output(&self, task: Call<'_>, tasks: &Calls<'_>) -> bool {
        self.output(task).is_ok_and(|own| {
            let mut others = tasks.into_iter().filter(|other| other.identity() != task.identity());
            *own != "" && others.all(|other| self.output(other).ok() != Some(own))
        })
    }
}

fn has_output(task: Call<'_>) -> bool {
    task.succeeded() || task.class() == Some(ErrorClass::Degraded)
}

/// The attempts at a parent that `child` may build on.
fn standing<'t>(parents: &Calls<'t>, child: Call<'t>) -> Calls<'t> {
    let own = beside(parents, child).filter(|parent| parent.began() < child.began());
    let latest = own.last().copied();
    let finished = |parent: Call| has_output(parent) && parent.ended() < child.began();
    // A task has done its work once it has saved its result, unless it then fails for another reason.
    let saved = |parent: Call| {
        let last_step = parent.inner().filter(|call| !call.is_event()).last().copied();
        let last_step = last_step.filter(|step| !parent.failed() || !step.succeeded());
        last_step.is_some_and(|step| step.took_effect() && step.landed() < child.began())
    };
    parents.filter(|parent| {
        if own.contains(&parent) {
            return finished(parent) && latest.is_some_and(|latest| latest.began() < parent.ended());
        }
        // Running a parent again gives up its earlier result, but not that of a worker running alongside.
        let superseded = latest.and_then(Call::delivery).is_some_and(|delivery| parent.ended() < delivery.began());
        parent.delivery() != child.delivery() && (finished(parent) || saved(parent)) && !superseded
    })
}

impl Contract for Delegation {
    fn name(&self) -> &str {
        "delegation"
    }

    fn check(&self, trace: &Trace) -> Judgement {
        Judgement::of(|judgement| self.judge(trace, judgement))
    }
}
