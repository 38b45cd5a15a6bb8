//! The further runs of a scenario: what each may add, what it may take away, and that nothing vanishes.

use std::time::Duration;

use proptest::prelude::*;

use super::{Fake, found, on_event, only, searched, ship, twisted};
use crate::fake::{Program, Worker};
use crate::model::{
    Body, Checked, Code, FaultKind, Gap, HangCause, Order, Premise, Run, Scenario, Stop, Value, Variant,
};
use crate::search::outline::hash;
use crate::search::{Conclusion, Safety};

const NONE: [&str; 0] = [];

fn crashing() -> Program {
    only(Program::new(ship), &[FaultKind::Crash]).with(|it| it.max_faults = 1)
}

/// `run`, with its last write made twice more.
fn doubled(mut run: Run) -> Run {
    let calls = &mut run.recording.operations;
    let write = calls.iter().rfind(|call| call.site.name == "ship").cloned();
    calls.extend(write.into_iter().flat_map(|call| [call.clone(), call]).map(|mut call| {
        (call.key, call.body) = (None, Body::Applied);
        call
    }));
    run
}

/// `run`, with none of its writes made.
fn lost(mut run: Run) -> Run {
    run.recording.operations.iter_mut().for_each(|call| call.body = Body::NotRun);
    run
}

fn stopped(run: Run, stop: Stop) -> Run {
    Run { stop: Some(stop), ..run }
}

/// Searches a target whose runs with a crash rely on what `rely` says, and are then changed by `twist`.
fn after_a_crash(program: &Program, rely: fn(&mut Run), twist: impl Fn(&Variant, Run) -> Run) -> Conclusion {
    twisted(program, |scenario, mut run| {
        if !scenario.has(FaultKind::Crash) {
            return run;
        }
        rely(&mut run);
        twist(&scenario.variant, run)
    })
}

fn overruled(conclusion: &Conclusion) -> Vec<(Code, &str)> {
    conclusion.withdrawals.iter().filter(|it| it.is_overruled).map(|it| (it.key.0, it.reason)).collect()
}

fn on_statics(run: &mut Run) {
    run.reliance.on_statics = vec!["shop::METRICS".into(), "shop::SEEN".into()];
}

fn on_guards(run: &mut Run) {
    (run.reliance.on_drop, run.reliance.on_unwinding) = (true, true);
}

#[test]
fn only_the_static_whose_loss_does_harm_is_a_condition() {
    let twist = |variant: &Variant, run| match &variant.own_statics {
        Some(own) if own.names.contains(&"shop::SEEN".to_owned()) => doubled(run),
        _ => run,
    };
    let conclusion = after_a_crash(&crashing(), on_statics, twist);
    assert_eq!(found(&conclusion), ["condition[process_memory] crash@ship#1:before,own_static=shop::SEEN"]);
    assert!(conclusion.witnesses[0].finding.help.as_ref().unwrap().ends_with("`allow = [process_memory(shop::SEEN)]`"));
    assert_eq!((conclusion.safety(), conclusion.has_bug()), (Safety::Unsafe, false));

    let allowed =
        after_a_crash(&crashing().with(|it| it.allow = &[(Code::ProcessMemory, Some("SEEN"))]), on_statics, twist);
    assert_eq!((found(&allowed), &allowed.notes), (vec![], &vec![]));
    assert!(allowed.premises.contains(&(Premise::OutsideStatic, "shop::SEEN".into())));
}

#[test]
fn a_scenario_that_names_its_variant_shows_the_same_condition() {
    let twist = |scenario: &Scenario, run| if scenario.variant.drops_nothing { lost(run) } else { run };
    let program = crashing();
    let conclusion = Fake { twist: &twist, ..Fake::new(&program) }.search(|plan| {
        (plan.root, plan.max_faults, plan.interleaves) = ("crash@ship,no_drop".parse().unwrap(), 0, false);
    });
    assert_eq!(found(&conclusion), ["condition[cleanup_on_crash] crash@ship#1:before,no_drop"]);
}

#[test]
fn an_experiment_that_dies_has_not_passed() {
    let die =
        |variant: &Variant, run| if variant.is_usual() { run } else { stopped(run, Stop::hang(HangCause::TimeLimit)) };
    let conclusion = after_a_crash(&crashing(), on_statics, die);
    assert_eq!(found(&conclusion), ["condition[not_searched] crash@ship#1:before"]);
    assert!(conclusion.witnesses[0].finding.help.as_ref().unwrap().ends_with("[not_searched(process_memory)]`"));
}

#[test]
fn a_lock_that_only_a_drop_frees_in_this_process_is_assumed_to_be_a_databases() {
    let block = |variant: &Variant, run| {
        if variant.drops_nothing { stopped(run, Stop::hang(HangCause::Deadlock)) } else { run }
    };
    let conclusion = after_a_crash(&crashing(), on_guards, block);
    assert_eq!((conclusion.safety(), found(&conclusion)), (Safety::Safe, vec![]));
    assert!(conclusion.assumes().concat().contains("locks and transactions are freed"));
}

#[test]
fn only_a_run_with_no_drop_withdraws_what_a_guard_has_brought_about() {
    let of_success_guard = |variant: &Variant, run| if variant.is_usual() { lost(run) } else { run };
    let conclusion = after_a_crash(&crashing(), on_guards, of_success_guard);
    assert_eq!(found(&conclusion), NONE);
    assert!(
        matches!(overruled(&conclusion)[..], [(Code::LostWrite, reason)] if reason.contains("a real kill runs none"))
    );

    let mended_by_a_panic = |variant: &Variant, run| if variant.crash_is_panic { run } else { lost(run) };
    let conclusion = after_a_crash(&crashing(), on_guards, mended_by_a_panic);
    assert_eq!(
        (found(&conclusion), overruled(&conclusion)),
        (vec!["error[lost_write] crash@ship#1:before".into()], vec![])
    );

    let rolled_back = crashing().with(|it| it.allow = &[(Code::CleanupOnCrash, None)]);
    assert_eq!(after_a_crash(&rolled_back, on_guards, mended_by_a_panic).safety(), Safety::Safe);
}

#[test]
fn a_store_on_the_real_clock_explains_a_loss_and_no_duplicate() {
    let parted = |run: &mut Run| run.caveats.push(Gap::OtherClock("DB".into()).into());
    let conclusion = after_a_crash(&crashing(), parted, |_, run| lost(run));
    assert_eq!(found(&conclusion), ["condition[real_clock] crash@ship#1:before"]);
    assert!(after_a_crash(&crashing(), parted, |_, run| doubled(run)).has_bug());
}

#[test]
fn harm_after_a_second_is_an_error_and_after_an_hour_a_condition_that_the_option_settles() {
    let timed = |run: &mut Run| run.reliance.on_time = true;
    let after = |seconds| {
        move |variant: &Variant, run| {
            if variant.first_redelivery == Some(Duration::from_secs(seconds)) { doubled(run) } else { run }
        }
    };
    let [early, late] = [1, 3600].map(|seconds| found(&after_a_crash(&crashing(), timed, after(seconds))));
    assert_eq!(early, ["error[duplicate_write] crash@ship#1:before,first_redelivery=1s"]);
    assert_eq!(late, ["condition[long_delay] crash@ship#1:before,first_redelivery=1h"]);
    let set = crashing().with(|it| it.redeliver_after = Some(Duration::from_secs(60)));
    assert_eq!(found(&after_a_crash(&set, timed, after(3600))), NONE);
}

#[test]
fn a_loss_after_a_second_is_told_by_a_condition_that_the_first_run_has_too() {
    let parted = |run: &mut Run| {
        run.reliance.on_time = true;
        run.caveats.push(Gap::OtherClock("DB".into()).into());
    };
    let early = Some(Duration::from_secs(1));
    let conclusion =
        after_a_crash(
            &crashing(),
            parted,
            |variant, run| if variant.first_redelivery == early { lost(run) } else { run },
        );
    let told: Vec<Code> = conclusion.witnesses.iter().flat_map(|it| &it.finding.stands_for).map(|it| it.0.0).collect();
    assert_eq!(told, [Code::LostWrite]);
}

#[test]
fn a_longer_wait_withdraws_neither_a_duplicate_nor_a_loss_that_it_has_nothing_to_do_with() {
    for (harm, code) in [(doubled as fn(Run) -> Run, "duplicate_write"), (lost, "lost_write")] {
        let has_come = std::cell::Cell::new(false);
        let once = |_: &Variant, run| if has_come.replace(true) { run } else { harm(run) };
        let conclusion = after_a_crash(&crashing(), |run| run.reliance.on_haste = true, once);
        assert_eq!(found(&conclusion)[0], format!("error[{code}] crash@ship#1:before"));
        assert_eq!(conclusion.witnesses[0].is_confirmed, Some(false));
    }
}

#[test]
fn a_loss_stands_although_a_step_did_not_fire() {
    let program = only(Program::new(ship), &[FaultKind::Timeout]);
    let conclusion =
        twisted(&program, |it, run| if it.faults() == 2 { Run { unfired: vec![1], ..lost(run) } } else { run });
    assert!(found(&conclusion).contains(&"error[lost_write] timeout@ship#1,timeout@ship#2".to_owned()));
}

#[test]
fn another_order_keeps_its_conditions() {
    let program = Program::new(async |it: Worker| {
        if it.message == 1 {
            return it.put("created", 1).await.map(drop);
        }
        let is_early = it.get("created").await?.is_none();
        for cents in is_early.then_some(0).into_iter().chain([500]) {
            it.write("ship", |call| {
                (call.key, call.args) = (Some(Value::of("k")), vec![("cents".into(), Value::of(&cents))])
            })
            .await?;
        }
        Ok(())
    });
    let conclusion = searched(&only(program.messages(2), &[FaultKind::Reorder]));
    assert_eq!(found(&conclusion), ["condition[payload_changed] reorder@message1#1"]);
}

#[test]
fn a_condition_does_not_end_the_search_for_an_error() {
    let program = Program::new(
        async |it: Worker| if on_event(it.again()).await.is_ok() { Ok(()) } else { on_event(it).await.or(Ok(())) },
    );
    let conclusion = searched(&only(program.messages(2), &[FaultKind::Reorder, FaultKind::Timeout]));
    assert_eq!(found(&conclusion), ["error[lost_write] timeout@put#1,timeout@put#2"]);
}

/// Lets chance decide what each run relies on, and what goes wrong in it.
fn at_random(seed: u64, scenario: &Scenario, mut run: Run) -> Run {
    let draw = |what: &str, one_in: u64| hash((seed, scenario, what)).is_multiple_of(one_in);
    if scenario.steps.is_empty() && !draw("baseline", 6) {
        return run;
    }
    let reliance = &mut run.reliance;
    (reliance.on_drop, reliance.on_unwinding) = (draw("drop", 2), draw("unwinding", 2));
    (reliance.on_severed, reliance.on_haste) = (draw("severed", 4), draw("haste", 4));
    reliance.on_statics.extend(["A", "B"].into_iter().filter(|name| draw(name, 3)).map(String::from));
    reliance.on_doubtful_statics.extend(draw("C", 4).then(|| "C".to_owned()));
    (reliance.on_time, reliance.on_cutoff) = (draw("time", 5), draw("cutoff", 5));
    reliance.on_date = draw("date", 5).then_some(Duration::from_secs(1));
    run.caveats.extend(draw("clock", 8).then(|| Gap::OtherClock("DB".into()).into()));
    // Each run has an error of its own, which no other can stand in for.
    if draw("invariant", 4) {
        let name =
            if draw("alike", 2) { Scenario::of(scenario.steps.clone()).to_string() } else { scenario.to_string() };
        let violations = vec![(String::new(), "broken".to_owned(), Vec::new())];
        run.invariants.push(Checked { name, clauses: vec![(String::new(), true)], violations, ..Checked::default() });
    }
    run.unfired.extend(scenario.steps.len().checked_sub(1).filter(|_| draw("unfired", 12)));
    run.stop = draw("deadlock", 12).then(|| Stop::hang(HangCause::Deadlock));
    match (draw("doubled", 8), draw("lost", 8)) {
        (true, _) => doubled(run),
        (_, true) => lost(run),
        _ => run,
    }
}

/// Searches a program whose runs `seed` decides, and gives the errors of those runs that the conclusion leaves out.
fn vanished(seed: u64, order: Order, window: usize) -> Vec<String> {
    let faults = [FaultKind::Crash, FaultKind::Reorder, FaultKind::Timeout];
    let program = only(Program::new(ship), &faults).messages(2).with_state().with(|it| it.order = order);
    let twist = |scenario: &Scenario, run| at_random(seed, scenario, run);
    let mut fake = Fake { twist: &twist, window, ..Fake::new(&program) };
    let conclusion = fake.search(|plan| (plan.keep_going, plan.max_scenarios) = (true, 30));
    let is_accounted_for = |key: &crate::model::Key| {
        let mut findings = conclusion.witnesses.iter().map(|it| &it.finding);
        findings.any(|it| it.key() == *key || it.stands_for.iter().any(|(own, _)| own == key))
            || conclusion.withdrawals.iter().any(|it| it.key == *key && !it.reason.is_empty())
    };
    fake.errors.iter().filter(|key| !is_accounted_for(key)).map(|key| format!("{key:?}")).collect()
}

#[test]
fn a_baseline_that_hangs_keeps_the_condition_that_stands_for_its_errors() {
    assert_eq!(vanished(3_606_917_637_469_034_651, Order::Any, 2), [""; 0]);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn every_error_of_any_run_is_reported_or_withdrawn_with_its_reason(
        seed: u64,
        order in prop::sample::select(vec![Order::Unknown, Order::Any]),
        window in 1..4usize,
    ) {
        prop_assert_eq!(vanished(seed, order, window), [""; 0]);
    }
}
