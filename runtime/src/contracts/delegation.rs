//! The `delegation` contract.

use serde_core::Serialize;

use super::records::{self, beside, comparable, cut_short, fields_in, level, message};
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
    Delegation { site: site.into(), edges: Vec::new(), output_field: None, concurrency: None, queue: None, order: None }
}

/// The contract that [`delegation`] starts.
#[derive(Clone, Debug)]
#[must_use]
pub struct Delegation {
    site: String,
    edges: Vec<Edge>,
    output_field: Option<String>,
    concurrency: Option<usize>,
    queue: Option<(String, usize)>,
    order: Option<(String, Vec<Value>)>,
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
    /// in the task's arguments, or in what a call inside it returns.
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

    /// Clause `max_queue_depth`: no number on this channel is above `depth`.
    pub fn max_queue_depth(self, channel: impl Into<String>, depth: usize) -> Self {
        Self { queue: Some((channel.into(), depth)), ..self }
    }

    /// Clause `output_order`: the outputs or ids of `tasks` reach this write or channel in this order,
    /// whichever finishes first. They may come one by one, as a list, or joined into one text.
    pub fn output_order(self, records: impl Into<String>, tasks: impl IntoIterator<Item = impl Serialize>) -> Self {
        Self { order: Some((records.into(), tasks.into_iter().map(|task| Value::of(&task)).collect())), ..self }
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
            (QUEUE, self.queue.is_some()),
            (ORDER, self.order.is_some()),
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
                if peak.len() > limit || held_back(&own, limit) {
                    let message =
                        format_args!("{} tasks were in flight at once, and the limit is {limit}: {peak:?}", peak.len());
                    judgement.require(CONCURRENCY, peak.len() <= limit, &peak, message);
                }
            }
        }
        if let Some((channel, limit)) = &self.queue {
            for record in records::made(trace, channel)? {
                let depth = level(record)?;
                let message = format_args!("{record} shows {depth} tasks waiting, and the limit is {limit}");
                judgement.require(QUEUE, depth <= *limit as f64, [record], message);
            }
        }
        if let Some((name, order)) = &self.order {
            for (_, records) in records::made(trace, name)?.group_by(Call::delivery) {
                self.judge_order(order, &beside(&tasks, records[0]), &records, judgement)?;
            }
        }
        Ok(())
    }

    /// A misspelt id would leave its part of the contract unchecked.
    fn check_ids(&self, tasks: &Calls<'_>) -> Judged {
        let ordered = self.order.iter().flat_map(|(_, tasks)| tasks);
        let mut ids = self.edges.iter().flat_map(|edge| [&edge.parent, &edge.child]).chain(ordered);
        match ids.find(|id| tasks.with_identity(*id).is_empty() && self.failed_ancestor(id, tasks).is_none()) {
            Some(id) => {
                let known: Vec<_> = tasks.group_by(Call::identity).into_iter().map(|(id, _)| id).collect();
                Err(format!("with no fault, `{}` never ran with the id {id}; its ids were {known:?}", self.site).into())
            }
            None => Ok(()),
        }
    }

    /// The last attempt at a task above `id`, if it failed.
    fn failed_ancestor<'t>(&self, id: &Value, tasks: &Calls<'t>) -> Option<Call<'t>> {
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
        let mut lasts = above[1..].iter().filter_map(|id| tasks.with_identity(*id).last().copied());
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
                self.judge_outputs(&sources, child, judgement)?;
            }
        }
        Ok(())
    }

    fn judge_outputs<'t>(&self, sources: &Calls<'t>, child: Call<'t>, judgement: &mut Judgement) -> Judged {
        let outputs = sources.iter().map(|source| self.output(*source)).collect::<Judged<Vec<_>>>()?;
        let inner = child.inner();
        let got = |output: &&Value| {
            child.args().any(|(_, argument)| argument.contains(output))
                || inner.iter().any(|call| call.is_read() && call.value().contains(output))
        };
        // A task that fetches its inputs may fail before it has them.
        if child.succeeded() || outputs.iter().any(got) {
            let (parent, output) = (sources[sources.len() - 1], outputs[outputs.len() - 1]);
            let message = format_args!("{child} did not get {output}, the output of {parent}");
            judgement.require(OUTPUTS, outputs.iter().any(got), [parent, child], message);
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

    fn judge_order<'t>(
        &self,
        order: &[Value],
        tasks: &Calls<'t>,
        records: &Calls<'t>,
        judgement: &mut Judgement,
    ) -> Judged {
        let shown = records.iter().flat_map(|record| {
            let event = record.is_event().then(|| record.value());
            event.into_iter().chain(record.args().map(|(_, value)| value)).flat_map(Value::parts)
        });
        let shown: Vec<_> = shown.collect();
        let mut placed = Vec::new();
        for task in order.iter().filter_map(|id| tasks.with_identity(id).filter(Call::succeeded).last().copied()) {
            // A task may return nothing, but a field that no task has is misspelt.
            let is_misspelt = self.output_field.is_some() && tasks.iter().all(|any| self.output(*any).is_err());
            let output = if is_misspelt { Some(self.output(task)?) } else { self.output(task).ok() };
            let whole = |wanted: &Value| shown.iter().position(|part| *part == wanted).map(|item| (item, 0));
            let within = |wanted: &Value| {
                shown.iter().enumerate().find_map(|(item, part)| Some((item, part.as_str()?.find(wanted.as_str()?)?)))
            };
            // Where tasks give equal outputs, only their ids can tell them apart.
            let unique = output.filter(|own| {
                tasks.iter().all(|other| other.identity() == task.identity() || self.output(*other).ok() != Some(own))
            });
            let place =
                unique.and_then(|output| whole(output).or_else(|| within(output))).or_else(|| whole(task.identity()));
            placed.extend(place.map(|place| (task, place)));
        }
        for pair in placed.windows(2) {
            let [(first, first_place), (second, second_place)] = [pair[0], pair[1]];
            if second_place < first_place || second.ended() < first.ended() {
                let message = format_args!("`{}` has the output of {second} before that of {first}", records[0].name());
                judgement.require(
                    ORDER,
                    first_place <= second_place,
                    records.iter().copied().chain([first, second]),
                    message,
                );
            }
        }
        Ok(())
    }
}

/// Whether a task had to wait for a place: time passed with every place taken, and then it started.
/// Tasks that finish at once never fill the places, however many the program would allow.
fn held_back(tasks: &Calls<'_>, limit: usize) -> bool {
    tasks.iter().any(|task| {
        let running = tasks.in_flight(task.began());
        let freed = running.iter().map(|other| other.ended()).min().unwrap_or(task.began());
        running.len() == limit && !(freed - task.began()).is_zero() && !tasks.after(freed).is_empty()
    })
}

fn has_output(task: Call<'_>) -> bool {
    task.succeeded() || task.class() == Some(ErrorClass::Degraded)
}

/// The attempts at a parent that `child` may build on.
fn standing<'t>(parents: &Calls<'t>, child: Call<'t>) -> Calls<'t> {
    let own = beside(parents, child).filter(|parent| parent.began() < child.began());
    let latest = own.last().copied();
    let finished = |parent: Call| has_output(parent) && parent.ended() < child.began();
    // A task that saves its result and is then stopped has done its work, though it never returned.
    let saved = |parent: Call| {
        let last_step = parent.inner().filter(|call| !call.is_event()).last().copied();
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
