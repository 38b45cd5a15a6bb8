//! The search, with a runner that plays each request on the fake back end.

mod assumptions;
mod budget;
mod pruning;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Conclusion, Outcome, Plan, Request, RightRuns, Runner, Safety, Trial, carry_out, search};
use crate::arguments;
use crate::fake::{Handled, Program, Worker, sites};
use crate::model::{
    Body, Code, FaultKind, FaultSet, Key, Location, Obstacle, Order, Run, Scenario, Stop, Target, TargetOptions, Work,
};
use crate::simulation::Script;

/// Gives the run for a scenario in place of the program's own, which it is handed.
type Twist<'a> = &'a dyn Fn(&Scenario, Run) -> Run;

struct Fake<'a> {
    program: &'a Program,
    twist: Twist<'a>,
    window: usize,
    right_runs: Option<Arc<RightRuns>>,
    deadline: Option<Instant>,
    queue: VecDeque<Request>,
    /// The scenarios that were asked for, in order.
    asked: Vec<String>,
    /// The errors of every run.
    errors: Vec<Key>,
}

impl<'a> Fake<'a> {
    fn new(program: &'a Program) -> Self {
        let (right_runs, deadline, queue, asked, errors) = Default::default();
        Self { program, twist: &|_, run| run, window: 1, right_runs, deadline, queue, asked, errors }
    }

    fn search(&mut self, change: impl FnOnce(&mut Plan)) -> Conclusion {
        let options = Box::leak(Box::new(TargetOptions { ..self.program.options }));
        let target = Target { path: "shop::run".into(), location: Location::default(), options };
        let mut plan = arguments::Search::default().plan(&target).unwrap();
        change(&mut plan);
        search(options, sites(), &plan, self)
    }

    /// The distinct scenarios of a search.
    fn asked_in(mut self, change: impl FnOnce(&mut Plan)) -> BTreeSet<String> {
        self.search(change);
        self.asked.into_iter().collect()
    }
}

impl Runner for Fake<'_> {
    fn window(&self) -> usize {
        self.window
    }

    fn set_right_runs(&mut self, right_runs: Arc<RightRuns>) {
        assert!(self.queue.is_empty(), "a request is in flight");
        self.right_runs = Some(right_runs);
    }

    fn set_deadline(&mut self, deadline: Option<Instant>) {
        self.deadline = deadline;
    }

    fn set_time_limit(&mut self, _: Duration) {}

    fn submit(&mut self, request: Request) {
        self.queue.push_back(request);
    }

    fn collect(&mut self) -> Option<Trial> {
        let request = self.queue.pop_front().filter(|_| self.deadline.is_none_or(|it| Instant::now() < it))?;
        if let Work::Play(scenario) = &request.work {
            self.asked.push(scenario.in_variant(Default::default()).to_string());
        }
        let (options, right_runs) = (&self.program.options, self.right_runs.as_deref());
        Some(carry_out(options, right_runs, &request, |request| {
            let Work::Play(scenario) = &request.work else { return Outcome::default() };
            let script = Script::new(scenario, request.given, request.wanted);
            let run = (self.twist)(scenario, self.program.run(scenario, script, request.reduces_schedules));
            let outcome = Outcome::judge(options, request, run, right_runs.map(|it| &*it.baseline));
            self.errors.extend(outcome.findings.iter().filter(|it| it.is_error()).map(|it| it.key()));
            outcome
        }))
    }

    fn show_progress(&mut self, _: u64, _: u64) {}
}

async fn mail(worker: Worker) -> Handled {
    worker.mail(worker.message).await
}

async fn ship(worker: Worker) -> Handled {
    worker.ship(worker.message).await
}

async fn ship_four(worker: Worker) -> Handled {
    for order in 1..=4 {
        worker.ship(order).await?;
    }
    Ok(())
}

/// It takes two failures to make it give up.
async fn try_twice(worker: Worker) -> Handled {
    if worker.ship(1).await.is_ok() { Ok(()) } else { worker.ship(1).await.or(Ok(())) }
}

/// It ships only if the first message has come before the second.
async fn on_event(worker: Worker) -> Handled {
    match worker.message {
        1 => worker.put("created", 1).await.map(drop),
        _ if worker.get("created").await?.is_some() => worker.ship(1).await,
        _ => Ok(()),
    }
}

fn searched(program: &Program) -> Conclusion {
    Fake::new(program).search(|_| ())
}

fn twisted(program: &Program, twist: impl Fn(&Scenario, Run) -> Run) -> Conclusion {
    Fake { twist: &twist, ..Fake::new(program) }.search(|_| ())
}

fn only(program: Program, faults: &[FaultKind]) -> Program {
    program.with(|options| options.faults = FaultSet::of(faults))
}

fn found(conclusion: &Conclusion) -> Vec<String> {
    let witnesses = conclusion.witnesses.iter();
    witnesses
        .map(|it| format!("{}[{}] {}", it.finding.severity.name(), it.finding.code, it.recording.scenario))
        .collect()
}

#[track_caller]
fn assert_no_verdict(conclusion: &Conclusion, reason: &str) {
    assert_eq!(conclusion.safety(), Safety::NoVerdict);
    assert!(conclusion.doubts[0].message.contains(reason), "{:?}", conclusion.doubts);
}

#[test]
fn a_keyed_write_is_safe_under_every_two_faults() {
    let conclusion = searched(&Program::new(ship));
    assert_eq!((conclusion.safety(), conclusion.depth, conclusion.left_out), (Safety::Safe, 2, 0));
    assert_eq!(found(&conclusion), [""; 0]);
}

#[test]
fn a_finding_is_told_by_its_plainest_scenario_and_is_confirmed() {
    let conclusion = searched(&Program::new(mail));
    assert_eq!(found(&conclusion), ["error[duplicate_write] lost_acknowledgement@mail#1"]);
    assert_eq!((conclusion.safety(), conclusion.witnesses[0].is_confirmed), (Safety::Unsafe, Some(true)));
    assert_eq!((conclusion.depth, conclusion.stopped_early), (1, true));
    assert_eq!(Fake::new(&Program::new(mail)).search(|plan| plan.keep_going = true).depth, 2);
}

#[test]
fn a_bug_on_a_recovery_path_needs_a_second_fault() {
    let program = only(Program::new(try_twice), &[FaultKind::Timeout]);
    assert_eq!(Fake::new(&program).search(|plan| plan.max_faults = 1).safety(), Safety::Safe);
    assert_eq!(found(&searched(&program)), ["error[lost_write] timeout@ship#1,timeout@ship#2"]);
}

#[test]
fn an_outage_is_one_fault_that_outlasts_a_retry() {
    let conclusion = Fake::new(&Program::new(try_twice)).search(|plan| plan.max_faults = 1);
    assert_eq!(found(&conclusion), ["error[lost_write] outage@ship#1"]);
}

#[test]
fn a_race_of_two_workers_is_one_fault() {
    let program = Program::new(async |worker: Worker| {
        if worker.get("done").await?.is_none() { worker.put("done", 1).await.and(worker.mail(1).await) } else { Ok(()) }
    });
    let conclusion = Fake::new(&only(program, &[FaultKind::ConcurrentDelivery])).search(|plan| plan.max_faults = 1);
    assert_eq!(found(&conclusion), ["error[duplicate_write] concurrent_delivery@message1#1,switch@put#1"]);
}

#[test]
fn an_allowed_finding_is_listed_and_only_at_its_site() {
    for (site, safety) in [("mail", Safety::Safe), ("ship", Safety::Unsafe)] {
        let allow = vec![(Code::DuplicateWrite, Some(site))].leak();
        let conclusion = searched(&Program::new(mail).with(|options| options.allow = allow));
        assert_eq!((conclusion.safety(), conclusion.witnesses.len()), (safety, 1));
    }
}

#[test]
fn a_target_with_nothing_to_check_is_skipped() {
    assert_eq!(searched(&Program::new(async |it: Worker| it.get("a").await.map(drop))).safety(), Safety::Skipped);
}

#[test]
fn what_keeps_the_search_from_its_job_leaves_no_verdict() {
    let program = Program::new(ship);
    let failed = twisted(&program, |_, run| Run { stop: Some(Stop::Failed("`setup` failed".into())), ..run });
    assert_no_verdict(&failed, "`setup` failed");
    let unacknowledged = twisted(&program, |_, _| Program::new(ship).play("timeout@ship#*"));
    assert_no_verdict(&unacknowledged, "leaves message 1 unacknowledged");
    let opaque = twisted(&program, |_, run| Run { obstacles: vec![Obstacle::OpaqueIdentity("ship".into())], ..run });
    assert_no_verdict(&opaque, "could not be serialized");
    let pinned = Fake::new(&program).search(|plan| plan.pinned.push("timeout@ship#9".parse().unwrap()));
    assert_no_verdict(&pinned, "`timeout@ship#9` never fired");
}

#[test]
fn a_write_that_fails_even_with_no_fault_leaves_no_verdict() {
    let conclusion = twisted(&Program::new(ship), |_, mut run| {
        for call in &mut run.recording.operations {
            (call.body, call.error) = (Body::Declined, Some("404".into()));
        }
        run
    });
    assert_no_verdict(&conclusion, "`ship` fails even with no fault");
}

#[test]
fn a_bug_that_needs_another_order_is_a_condition_until_the_target_says_which() {
    let search = |order, strict| {
        let program = Program::new(on_event).messages(2).with(|it| (it.order, it.strict) = (order, strict));
        let conclusion = searched(&program);
        (conclusion.safety(), conclusion.witnesses.iter().map(|it| it.finding.code).collect::<Vec<_>>())
    };
    assert_eq!(search(Order::Unknown, false), (Safety::Safe, vec![Code::MessageOrder]));
    assert_eq!(search(Order::Unknown, true), (Safety::Unsafe, vec![Code::MessageOrder]));
    assert_eq!(search(Order::Any, false), (Safety::Unsafe, vec![Code::LostWrite]));
    assert_eq!(search(Order::Fifo, true), (Safety::Safe, vec![]));
}

#[test]
fn in_any_order_an_end_state_must_be_that_of_some_order() {
    let search = |program: Program| found(&searched(&only(program, &[FaultKind::Reorder, FaultKind::Overlap])));
    let unordered = |program: Program| program.messages(2).with_state().with(|it| it.order = Order::Any);
    let last_wins = Program::new(async |it: Worker| it.put("last", it.message).await.map(drop));
    assert_eq!(search(unordered(last_wins)), [""; 0]);
    let sum =
        Program::new(async |it: Worker| it.put("sum", it.get("sum").await?.unwrap_or(0) + it.message).await.map(drop));
    assert_eq!(search(unordered(sum)), ["error[state_diverged] overlap@message1#1,switch@put#1"]);
}
