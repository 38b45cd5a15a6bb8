//! A pruned search finds what an exhaustive one does, on random handlers that branch, retry and compensate.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Fake, found, only, searched, ship_four};
use crate::fake::{Handled, Program, Worker};
use crate::model::{Code, Fault, FaultKind};
use crate::search::outline::hash;
use crate::search::{Plan, Rule};

/// Sets how many programs are compared.
const PROGRAMS_VARIABLE: &str = "PRUNING_PROGRAMS";

#[derive(Clone, Copy, Debug)]
enum Action {
    Get(&'static str),
    Replace(&'static str, Option<u32>),
    Put(&'static str),
    Ship(u32),
    Mail,
}

/// What follows an answer that names a row.
#[derive(Clone, Copy, Debug)]
enum IfFound {
    GoOn,
    Acknowledge,
    Fail,
    SkipNext,
    /// From here on, failures are retried once and then ignored.
    TryHarder,
}

#[derive(Clone, Copy, Debug)]
enum IfFailed {
    Fail,
    GoOn,
    Retry,
    /// Makes this call, and then fails.
    Undo(Action),
    /// Retries unless this call finds a row.
    Look(Action),
    /// Acknowledges if the delivery has taken more than a minute.
    GiveUpIfLate,
}

type Statement = (Action, IfFound, IfFailed);

fn draw<T: Copy>(state: &mut u64, options: &[T]) -> T {
    *state = hash(*state);
    options[(*state % options.len() as u64) as usize]
}

fn draw_call(state: &mut u64) -> Action {
    let (row, number) = (draw(state, &["a", "a", "b"]), draw(state, &[1, 2]));
    let set = Action::Replace(row, Some(number));
    let ship = Action::Ship(number);
    draw(
        state,
        &[
            Action::Get(row),
            Action::Get(row),
            set,
            set,
            Action::Replace(row, None),
            Action::Put(row),
            ship,
            ship,
            Action::Mail,
        ],
    )
}

fn draw_statement(state: &mut u64) -> Statement {
    use {IfFailed as Failed, IfFound as Found};
    let (call, other) = (draw_call(state), draw_call(state));
    let found = [Found::GoOn, Found::GoOn, Found::Acknowledge, Found::Fail, Found::SkipNext, Found::TryHarder];
    let failed = [Failed::GoOn, Failed::Retry, Failed::Undo(other), Failed::Look(other), Failed::GiveUpIfLate];
    let recovery = draw(state, &failed);
    (call, draw(state, &found), draw(state, &[Failed::Fail, Failed::Fail, recovery]))
}

/// Gives whether the call has found a row.
async fn make(worker: &Worker, call: Action) -> Handled<bool> {
    Ok(match call {
        Action::Get(row) => worker.get(row).await?.is_some(),
        Action::Replace(row, value) => worker.replace(row, value).await?.is_some(),
        Action::Put(row) => worker.put(row, worker.message).await?.is_some(),
        Action::Ship(order) => worker.ship(order + 10 * worker.message).await.map(|()| false)?,
        Action::Mail => worker.mail(worker.message).await.map(|()| false)?,
    })
}

async fn interpret(worker: Worker, statements: &[Statement]) -> Handled {
    let start = statements.iter().any(|it| matches!(it.2, IfFailed::GiveUpIfLate)).then(|| worker.now());
    let is_late = || start.is_some_and(|start| worker.now() > start + Duration::from_secs(60));
    let (mut statements, mut tries_harder) = (statements.iter(), false);
    while let Some(&(call, if_found, if_failed)) = statements.next() {
        let is_found = match (make(&worker, call).await, if_failed) {
            (Ok(is_found), _) => is_found,
            (Err(_), _) if tries_harder => make(&worker, call).await.unwrap_or(false),
            (Err(_), IfFailed::GiveUpIfLate) if is_late() => return Ok(()),
            (Err(fault), IfFailed::Fail | IfFailed::GiveUpIfLate) => return Err(fault),
            (Err(_), IfFailed::GoOn) => false,
            (Err(_), IfFailed::Retry) => make(&worker, call).await?,
            (Err(fault), IfFailed::Undo(undo)) => return make(&worker, undo).await.and(Err(fault)),
            (Err(_), IfFailed::Look(look)) => make(&worker, look).await? || make(&worker, call).await?,
        };
        match if_found {
            _ if !is_found => {}
            IfFound::GoOn => {}
            IfFound::Acknowledge => return Ok(()),
            IfFound::Fail => return Err(Fault::of_status(409, false)),
            IfFound::SkipNext => drop(statements.next()),
            IfFound::TryHarder => tries_harder = true,
        }
    }
    Ok(())
}

fn program(seed: u64) -> (Program, &'static [Statement]) {
    let state = &mut { seed };
    let (length, messages) = draw(state, &[(2, 1), (3, 1), (3, 1), (4, 1), (5, 1), (2, 2)]);
    let statements: &[Statement] = (0..length).map(|_| draw_statement(state)).collect::<Vec<_>>().leak();
    let mut program = Program::new(async move |worker| interpret(worker, statements).await).messages(messages).sealed();
    program.has_state = draw(state, &[false, false, true]);
    program.options.redeliveries = Some(draw(state, &[1, 2, 2]));
    (program, statements)
}

/// The code and the site of each finding, with the number of scenarios and the rules that were used.
fn search(program: &Program, is_exhaustive: bool) -> (BTreeSet<String>, u64, BTreeSet<Rule>) {
    let whole = |it: &mut Plan| (it.keep_going, it.max_scenarios, it.is_exhaustive) = (true, u64::MAX, is_exhaustive);
    let conclusion = Fake::new(program).search(whole);
    let findings = conclusion.witnesses.iter().map(|witness| format!("{:?}", witness.finding.key()));
    (findings.collect(), conclusion.scenarios, conclusion.pruned)
}

fn compare(seeds: impl IntoIterator<Item = u64>) {
    let (mut counts, mut wrong) = ([0, 0], Vec::new());
    for seed in seeds {
        let (program, statements) = program(seed);
        let [(pruned, fewer, _), (exhaustive, all, rules)] = [false, true].map(|it| search(&program, it));
        counts = [counts[0] + fewer, counts[1] + all];
        assert!(rules.is_empty());
        if pruned != exhaustive {
            wrong.push(format!(
                "{seed}: {statements:?} differs in {:?}",
                pruned.symmetric_difference(&exhaustive).collect::<Vec<_>>()
            ));
        }
    }
    println!("{} scenarios, and {} in the exhaustive searches", counts[0], counts[1]);
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
#[ignore = "slow"]
fn random_handlers_have_the_same_findings_either_way() {
    compare(0..std::env::var(PROGRAMS_VARIABLE).map_or(10, |count| count.parse().unwrap()));
}

#[test]
fn every_rule_prunes_a_plain_handler_and_none_one_that_is_not_sealed() {
    let (_, all, _) = search(&Program::new(ship_four).sealed(), true);
    let (_, fewer, rules) = search(&Program::new(ship_four).sealed(), false);
    assert_eq!(rules, [Rule::IdleStall, Rule::IdleOutage, Rule::SameCut, Rule::SameSchedule].into());
    assert!(fewer * 2 < all, "{fewer} of {all}");
    assert_eq!(search(&Program::new(ship_four), false).2, [Rule::IdleOutage].into());
}

/// Asserts that the pruned search loses a write in `scenario`, which no other kind of scenario shows.
fn assert_loses(program: Program, faults: &[FaultKind], scenario: &str) {
    assert_eq!(found(&searched(&only(program.sealed(), faults))), [format!("error[lost_write] {scenario}")]);
}

#[test]
fn a_stall_is_kept_where_the_clock_is_read() {
    async fn gives_up_when_late(worker: Worker) -> Handled {
        let start = worker.now();
        worker.get("order").await?;
        worker.ship(1).await.or_else(|fault| if worker.now() > start { Ok(()) } else { Err(fault) })
    }
    let program = Program::new(gives_up_when_late);
    assert_loses(program, &[FaultKind::Latency, FaultKind::Timeout], "latency@get#1:before,timeout@ship#1");
}

#[test]
fn an_outage_is_kept_where_only_a_redelivery_retries() {
    async fn last_chance(worker: Worker) -> Handled {
        let is_redelivery = worker.replace("tried", Some(1)).await?.is_some();
        match worker.ship(1).await {
            Err(_) if is_redelivery => worker.ship(1).await.or(Ok(())),
            outcome => outcome,
        }
    }
    let faults = [FaultKind::Refusal, FaultKind::Outage];
    assert_loses(Program::new(last_chance), &faults, "before_operation_failure@ship#1,outage@ship#2");
}

#[test]
fn a_crash_is_kept_that_leaves_other_writes_behind() {
    async fn careless_after_a_crash(worker: Worker) -> Handled {
        worker.ship(1).await?;
        let has_crashed = worker.replace("busy", Some(1)).await?.is_some();
        match worker.ship(2).await {
            Err(fault) if !has_crashed => worker.replace("busy", None).await.and(Err(fault)),
            _ => Ok(()),
        }
    }
    let faults = [FaultKind::Crash, FaultKind::Refusal];
    assert_loses(Program::new(careless_after_a_crash), &faults, "crash@put#1:after,before_operation_failure@ship#3");
}

#[test]
fn a_schedule_is_kept_in_which_a_worker_gets_another_answer() {
    async fn trusts_the_winner(worker: Worker) -> Handled {
        worker.ship(1).await?;
        let is_first_round = worker.now().is_zero();
        if worker.get("lease").await?.is_some() && is_first_round {
            return Err(Fault::of_status(409, false));
        }
        if worker.replace("lease", Some(1)).await?.is_some() && is_first_round { Ok(()) } else { worker.ship(2).await }
    }
    let conclusion =
        searched(&only(Program::new(trusts_the_winner).sealed(), &[FaultKind::ConcurrentDelivery, FaultKind::Crash]));
    let [witness] = &conclusion.witnesses[..] else { panic!("{:?}", found(&conclusion)) };
    assert_eq!((witness.finding.code, witness.scenario.faults()), (Code::LostWrite, 2));
    assert!(witness.scenario.preemptions() > 0 && conclusion.pruned.contains(&Rule::SameSchedule));
}
