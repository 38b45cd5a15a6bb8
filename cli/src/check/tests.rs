//! The checks, on runs of the fake back end.

use super::contrast::contrast;
use super::{Aspect, Baseline, Fresh, check, check_saved, differences};
use crate::fake::{Handled, Program, Worker};
use crate::model::{Checked, Finding, Order, Run, Value};

async fn mail(worker: Worker) -> Handled {
    worker.mail(worker.message).await
}

async fn ship(worker: Worker) -> Handled {
    worker.ship(worker.message).await
}

async fn mail_a_new_id(worker: Worker) -> Handled {
    worker.mail(worker.next_id()).await
}

async fn mark_and_ship(worker: Worker) -> Handled {
    if worker.put("done", 1).await?.is_some() { Ok(()) } else { ship(worker).await }
}

fn judge(program: &Program, run: &Run, fresh: &[&str]) -> Vec<Finding> {
    let fresh = Fresh { identities: fresh.iter().map(ToString::to_string).collect(), ..Fresh::default() };
    let baseline = Baseline::of(program.play("baseline").recording, fresh);
    check(run, Some(&baseline), &program.options).findings
}

fn findings(program: &Program, scenario: &str) -> Vec<Finding> {
    let run = program.play(scenario);
    assert!(run.unfired.is_empty(), "`{scenario}` did not fire");
    judge(program, &run, &[])
}

fn lines(findings: &[Finding]) -> Vec<String> {
    findings.iter().map(|it| format!("{}[{}]: {}", it.severity.name(), it.code, it.message)).collect()
}

fn said(program: &Program, scenario: &str) -> Vec<String> {
    lines(&findings(program, scenario))
}

fn help(program: &Program, scenario: &str) -> String {
    findings(program, scenario).remove(0).help.unwrap()
}

#[test]
fn a_repeated_identity_is_one_finding_that_points_at_every_call() {
    let found = findings(&Program::new(mail), "lost_acknowledgement@mail#1..2");
    assert_eq!(lines(&found), ["error[duplicate_write]: `mail` took effect 3 times for 1"]);
    assert_eq!(found[0].calls, [0, 1, 2]);
}

#[test]
fn a_retry_is_harmless_if_the_first_attempt_did_nothing_or_had_its_key() {
    assert_eq!(said(&Program::new(mail), "timeout@mail"), [""; 0]);
    assert_eq!(said(&Program::new(ship), "lost_acknowledgement@ship,crash@ship#2:after,duplicate_delivery"), [""; 0]);
}

#[test]
fn writes_with_no_identity_are_counted_against_the_baseline() {
    let program = Program::new(async |worker: Worker| worker.write("mail", |_| ()).await).messages(2);
    let expected = "error[duplicate_write]: `mail` took effect 3 times, but twice with no fault";
    assert_eq!(said(&program, "duplicate_delivery"), [expected]);
}

#[test]
fn an_effect_of_the_baseline_that_never_comes_is_lost() {
    let expected = "error[lost_write]: `ship` never took effect for 1";
    assert_eq!(said(&Program::new(mark_and_ship), "crash@put#1:after"), [expected]);
}

#[test]
fn a_failure_that_the_sender_was_told_of_is_no_loss() {
    let program = Program::new(mail).with(|it| it.redeliveries = Some(0));
    let expected = "warning[never_acknowledged]: message 1 was not acknowledged after its only delivery";
    assert_eq!(said(&program, "timeout@mail"), [expected]);
}

#[test]
fn one_key_for_two_identities_is_reused() {
    let program = Program::new(async |worker: Worker| worker.charge(worker.message, "k").await).messages(2);
    assert_eq!(said(&program, "baseline"), ["error[key_reused]: `charge` got the key \"k\" for both 1 and 2"]);
}

#[test]
fn an_identity_from_a_counter_is_a_condition() {
    let program = Program::new(mail_a_new_id);
    assert_eq!(
        said(&program, "timeout@mail"),
        ["condition[identity_changed]: safe only if `mail` for 2 is as good as for 1"]
    );
    assert!(said(&program, "lost_acknowledgement@mail")[0].starts_with("condition[extra_write]"));
}

#[test]
fn an_identity_that_is_new_in_every_run_is_only_counted() {
    let program = Program::new(mail_a_new_id);
    let said = |scenario| lines(&judge(&program, &program.play(scenario), &["mail"]));
    assert_eq!(said("timeout@mail"), [""; 0]);
    let expected = "error[duplicate_write]: `mail` took effect twice, but once with no fault";
    assert_eq!(said("lost_acknowledgement@mail"), [expected]);
}

#[test]
fn identities_are_fresh_if_they_differ_and_not_if_there_are_merely_more() {
    let (one, two) = (Program::new(mail).play("baseline"), Program::new(mail).messages(2).play("baseline"));
    let other = Program::new(async |worker: Worker| worker.mail(7).await).play("baseline");
    assert_eq!(Fresh::default().and_between(&one.recording, &other.recording).identities, ["mail"]);
    assert_eq!(Fresh::default().and_between(&one.recording, &two.recording).identities, [""; 0]);
}

#[test]
fn changed_arguments_under_one_key_are_a_condition_and_a_changed_payload_an_error() {
    let program = |is_declared: bool| {
        Program::new(async move |worker: Worker| {
            let cents = Value::of(&(worker.next_id() * 100));
            let (key, payload) = (Some(Value::of("k")), is_declared.then(|| cents.clone()));
            worker
                .write("ship", |it| (it.key, it.payload, it.args) = (key, payload, vec![("cents".into(), cents)]))
                .await
        })
    };
    let expected =
        "condition[payload_changed]: safe only if it does not matter that `ship` gets one key with different `cents`";
    assert_eq!(said(&program(false), "timeout@ship"), [expected]);
    let expected = "error[payload_changed]: two attempts of `ship` differ in `payload`: 100, then 200";
    assert_eq!(said(&program(true), "timeout@ship"), [expected]);
}

#[test]
fn a_fallback_is_a_condition_only_after_a_failure_that_hid_a_success() {
    let program = Program::new(async |it: Worker| if it.ship(1).await.is_ok() { Ok(()) } else { it.mail(1).await });
    let expected = "condition[shared_effect]: safe only if `mail` is another effect than `ship`";
    assert_eq!(said(&program, "lost_acknowledgement@ship"), [expected]);
    assert!(!said(&program, "before_operation_failure@ship").concat().contains("shared_effect"));
}

#[test]
fn another_end_state_is_an_error_that_names_the_field() {
    let add = async |it: Worker| it.put("points", it.get("points").await?.unwrap_or(0) + 10).await.map(drop);
    let found = findings(&Program::new(add).with_state(), "duplicate_delivery");
    assert_eq!(
        lines(&found),
        ["error[state_diverged]: the end state differs from that with no fault in `state.points`"]
    );
    assert_eq!(found[0].notes, ["with no fault, and then here: 10, then 20"]);
    assert!(found[0].help.as_ref().unwrap().starts_with("a message came again"));
    assert_eq!(said(&Program::new(add), "duplicate_delivery"), [""; 0]);
}

#[test]
fn a_run_that_hangs_is_not_also_blamed_for_what_it_had_yet_to_do() {
    let program = Program::new(async |worker: Worker| {
        if worker.get("order").await.is_err() { std::future::pending().await } else { mail(worker).await }
    });
    assert_eq!(said(&program, "before_operation_failure@get"), ["error[hang]: worker A deadlocked"]);
}

#[test]
fn each_broken_clause_is_one_finding() {
    let program = Program::new(mail);
    let violations = [("cap", "first"), ("cap", "second"), ("backoff", "too soon")];
    let violations = violations.map(|(clause, error)| (clause.to_owned(), error.to_owned(), vec![0])).into();
    let invariants = vec![Checked { name: "retry".into(), violations, ..Checked::default() }];
    let expected = [
        "error[invariant_violated]: `retry` broke its clause `cap`: first",
        "error[invariant_violated]: `retry` broke its clause `backoff`: too soon",
    ];
    assert_eq!(lines(&judge(&program, &Run { invariants, ..program.play("baseline") }, &[])), expected);
}

#[test]
fn the_help_for_a_duplicate_follows_from_its_story() {
    let keyed = Program::new(async |worker: Worker| worker.charge(1, "k").await);
    assert!(help(&keyed, "crash@charge#1:after,late_redelivery").starts_with("the callee had forgotten the key"));
    let rekeyed = Program::new(async |worker: Worker| worker.charge(1, &worker.next_id().to_string()).await);
    assert!(help(&rekeyed, "crash@charge#1:after").starts_with("the attempts carry different keys"));
    let retried = Program::new(async |it: Worker| if it.mail(1).await.is_ok() { Ok(()) } else { it.mail(1).await });
    assert!(help(&retried, "lost_acknowledgement@mail").starts_with("an ambiguous error may hide a success"));
    assert!(help(&retried, "duplicate_delivery").starts_with("send an idempotency key"));
}

#[test]
fn the_help_for_a_loss_follows_from_its_story() {
    assert!(help(&Program::new(mark_and_ship), "crash@put#1:after").starts_with("the work was taken for done before"));
    let careless = Program::new(async |worker: Worker| ship(worker).await.or(Ok(())));
    assert!(help(&careless, "timeout@ship").starts_with("the write failed and the message was acknowledged"));
    assert!(help(&careless, "outage@ship").starts_with("the retries ran out"));
    let ordered = Program::new(async |it: Worker| match it.message {
        1 => it.put("created", 1).await.map(drop),
        _ if it.get("created").await?.is_some() => it.ship(1).await,
        _ => Ok(()),
    });
    let ordered = ordered.messages(2).with(|it| it.order = Order::Any);
    assert!(help(&ordered, "reorder").starts_with("a message came before what it needs"));
}

#[test]
fn a_loss_that_the_story_does_not_explain_gets_no_help() {
    let impatient = Program::new(async |worker: Worker| {
        worker.get("order").await?;
        if worker.now().is_zero() { ship(worker).await } else { Ok(()) }
    });
    assert_eq!(findings(&impatient, "latency@get")[0].help, None);
}

#[test]
fn a_contrast_leads_to_the_first_part_that_differs() {
    let order = |note| Value::of(&serde_json::json!({"id": 1, "lines": [{"note": "same"}, {"note": note}]}));
    let (path, difference) = contrast("order", &order("try 1 of 3"), &order("try 2 of 3")).unwrap();
    assert_eq!((&*path, &*difference), ("order.lines[1].note", r#""try [1] of 3", then "try [2] of 3""#));
    assert_eq!(contrast("order", &order("a"), &order("a")), None);
}

#[test]
fn two_runs_are_compared_up_to_the_first_call_that_is_another() {
    let aspects = |other: Run| -> Vec<_> {
        let found = differences(&Program::new(mail).play("baseline").recording, &other.recording);
        found.into_iter().map(|it| (it.position, it.aspect)).collect()
    };
    assert_eq!(aspects(Program::new(mail).play("baseline")), []);
    assert_eq!(aspects(Program::new(async |it: Worker| it.mail(7).await).play("baseline")), [(0, Aspect::Identity)]);
    assert_eq!(aspects(Program::new(ship).messages(2).play("baseline")), [(0, Aspect::Call)]);
}

#[test]
fn in_a_saved_trace_arguments_stand_in_for_an_identity() {
    let to = async |it: Worker| it.write("mail", |call| call.args = vec![("to".into(), Value::of(&it.message))]).await;
    let saved = |scenario| lines(&check_saved(Program::new(to).messages(2).play(scenario).recording).findings);
    assert_eq!(saved("baseline"), [""; 0]);
    assert_eq!(saved("duplicate_delivery@message2"), ["error[duplicate_write]: `mail` took effect twice for 2"]);
}
