//! What runs when not everything can.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Fake, found, only, searched, ship, ship_four};
use crate::fake::{Handled, Program, Worker};
use crate::model::{FaultKind, Scenario};
use crate::search::{Plan, Safety};

#[test]
fn the_budget_bounds_the_search_but_every_single_fault_runs() {
    let program = only(Program::new(ship_four), &[FaultKind::Timeout, FaultKind::LostAcknowledgement]);
    let singles = Fake::new(&program).asked_in(|plan| plan.max_faults = 1);
    assert!(Fake::new(&program).asked_in(|plan| plan.max_scenarios = 1).is_superset(&singles));

    let budget = singles.len() as u64 + 10;
    let conclusion = Fake::new(&program).search(|plan| plan.max_scenarios = budget);
    assert_eq!((conclusion.scenarios, conclusion.is_sampled, conclusion.depth), (budget, true, 2));
    assert!(conclusion.left_out > 0 && !searched(&program).is_sampled);
}

#[test]
fn the_seed_picks_the_sample_and_the_number_of_jobs_does_not() {
    let program = Program::new(ship_four).sealed();
    let sample =
        |seed, window| Fake { window, ..Fake::new(&program) }.asked_in(|it| (it.seed, it.max_scenarios) = (seed, 70));
    assert_eq!(sample(1, 1), sample(1, 7));
    assert_ne!(sample(1, 1), sample(2, 1));
}

#[test]
fn shards_add_up_to_the_whole_search_even_if_it_is_sampled() {
    let program = Program::new(ship_four).sealed();
    for budget in [70, u64::MAX] {
        let part = |shard| Fake::new(&program).asked_in(|plan| (plan.shard, plan.max_scenarios) = (shard, budget));
        let (whole, parts) = (part((0, 1)), [0, 1, 2].map(|shard| part((shard, 3))));
        assert!(parts.iter().all(|part| part.len() < whole.len()));
        assert_eq!(parts.into_iter().flatten().collect::<BTreeSet<_>>(), whole);
    }
}

#[test]
fn a_larger_budget_runs_the_same_scenarios_and_then_more() {
    let program = Program::new(ship_four).sealed();
    let samples = [50, 90, 300, 500].map(|budget| Fake::new(&program).asked_in(|plan| plan.max_scenarios = budget));
    assert!(samples.is_sorted_by(|less, more| less.is_subset(more) && less.len() < more.len()));
}

#[test]
fn a_number_of_scenarios_repeats_a_search_that_ran_out_of_time() {
    let program = Program::new(ship_four);
    // Whenever the time runs out, the number that is reported must fit.
    for limit in [0, 200, 400].map(Duration::from_millis) {
        let mut timed = Fake { window: 5, ..Fake::new(&program) };
        let conclusion = timed.search(|plan| (plan.max_faults, plan.max_time) = (4, Some(limit)));
        // No number leaves out single faults, so then there is none, and a condition instead.
        let Some(budget) = conclusion.timed_out_at else {
            assert_eq!(found(&conclusion), ["condition[not_searched] baseline"]);
            continue;
        };
        let repeated = Fake::new(&program).asked_in(|plan| (plan.max_faults, plan.max_scenarios) = (4, budget));
        assert_eq!(repeated, timed.asked.into_iter().collect());
        assert!(conclusion.is_sampled);
    }
}

#[test]
fn no_scenario_starts_once_the_time_is_up_and_the_single_faults_that_are_left_are_a_condition() {
    let program = Program::new(ship_four);
    // The first scenario with a fault outlasts the budget, with many more waiting behind it.
    let outlast = |scenario: &Scenario, run| {
        std::thread::sleep(Duration::from_millis(if scenario.steps.is_empty() { 0 } else { 1_000 }));
        run
    };
    let mut fake = Fake { twist: &outlast, window: 16, ..Fake::new(&program) };
    let conclusion = fake.search(|plan| plan.max_time = Some(Duration::from_millis(1_000)));
    assert!(fake.asked.iter().filter(|it| *it != "baseline").count() <= 1, "{:?}", fake.asked);
    assert_eq!((found(&conclusion), conclusion.timed_out_at), (vec!["condition[not_searched] baseline".into()], None));
    assert_eq!((conclusion.safety(), conclusion.runs), (Safety::Unsafe, fake.asked.len() as u64));
}

#[test]
fn a_scenario_that_somebody_wrote_runs_when_the_time_is_up() {
    let (program, pinned) = (Program::new(ship_four), "crash@ship#4:after");
    let mut fake = Fake::new(&program);
    fake.search(|plan| (plan.max_time, plan.pinned) = (Some(Duration::ZERO), vec![pinned.parse().unwrap()]));
    assert!(fake.asked.iter().any(|it| it == pinned), "{:?}", fake.asked);
}

#[test]
fn the_first_scenarios_are_spread_over_sites_and_kinds() {
    let program = Program::new(async |it: Worker| {
        ship_four(it.again()).await?;
        it.charge(1, "k").await?;
        it.put("done", 1).await.map(drop)
    });
    let mut fake = Fake::new(&program);
    fake.search(|plan| plan.max_faults = 1);
    let first = fake.asked.iter().filter_map(|it| it.split_once('#')?.0.split_once('@')).take(8);
    let (kinds, places): (BTreeSet<_>, BTreeSet<_>) = first.unzip();
    assert_eq!((kinds.len(), places), (8, ["charge", "message1", "put", "ship"].into()));
}

/// After forty calls, a mail goes twice if its acknowledgement is lost and the look for it then fails.
async fn late_bug(worker: Worker) -> Handled {
    for order in 1..=40 {
        worker.ship(order).await?;
    }
    let is_first = worker.replace("claim", Some(1)).await?.is_none();
    if is_first && worker.mail(1).await.is_err() && worker.get("sent").await.is_err() {
        worker.mail(1).await?;
    }
    Ok(())
}

#[test]
fn a_fault_on_a_recovery_path_comes_before_distant_pairs() {
    let program = only(Program::new(late_bug), &[FaultKind::Refusal, FaultKind::LostAcknowledgement]);
    for seed in 0..5 {
        let narrow = |plan: &mut Plan| (plan.seed, plan.max_scenarios, plan.keep_going) = (seed, 700, true);
        let conclusion = Fake::new(&program).search(narrow);
        assert!(conclusion.left_out > 5_000);
        let story = "error[duplicate_write] lost_acknowledgement@mail#1,before_operation_failure@get#1";
        assert!(found(&conclusion).contains(&story.to_owned()), "{:?}", found(&conclusion));
    }
}

#[test]
fn only_typical_messages_get_their_faults_beyond_the_budget() {
    async fn ship_or_look(worker: Worker) -> Handled {
        if worker.message == 20 { worker.get("odd").await.map(drop) } else { ship(worker).await }
    }
    let program = only(Program::new(ship_or_look).messages(30), &[FaultKind::Refusal]).with(|it| it.max_faults = 1);
    let mut fake = Fake::new(&program);
    let conclusion = fake.search(|plan| plan.max_scenarios = 1);
    let places: BTreeSet<_> = fake.asked.iter().filter_map(|it| Some(it.split_once('@')?.1.to_owned())).collect();
    let ships = (1..=8).chain([29]).map(|call| format!("ship#{call}"));
    assert_eq!(places, ships.chain(["get#1".to_owned()]).collect());
    assert_eq!((conclusion.left_out, searched(&program).left_out), (20, 0));
}
