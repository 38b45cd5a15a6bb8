//! Contracts that do not fit their program, and traces that no small program makes.
//! Each clause meets real programs, buggy and correct, in `examples/contracts`.

mod governed_loopholes;
mod loopholes;
mod options;

use std::time::Duration;

use serde_json::json;

use super::*;
use crate::model::{Ending, ErrorClass, Site, SiteKind, Usage, Value, Verdict};
use crate::query::sketch::Sketch;

const SECOND: Duration = Duration::from_secs(1);
const NONE: [&str; 0] = [];

#[track_caller]
fn assert_invalid(judgement: &Judgement, expected: &str) {
    let invalid = &judgement.invalid;
    assert!(invalid.as_ref().is_some_and(|reason| reason.contains(expected)), "{expected}: {invalid:?}");
}

fn site(name: &str) -> Site {
    let kind = match name {
        "pay" => SiteKind::Write,
        "agent" => SiteKind::Task,
        "policy" => SiteKind::Gate,
        _ => SiteKind::Read,
    };
    Site { is_model: name == "llm", ..Site::named(name, kind) }
}

fn gate(sketch: &mut Sketch, verdict: Verdict, args: &[(&'static str, serde_json::Value)]) {
    let gate = sketch.call(site("policy"), 0);
    gate.verdict = Some(Box::new(verdict));
    gate.args = args.iter().map(|(name, value)| ((*name).into(), Value::of(value))).collect();
}

fn pay(sketch: &mut Sketch, args: &[(&'static str, serde_json::Value)]) {
    sketch.call(site("pay"), 0).args = args.iter().map(|(name, value)| ((*name).into(), Value::of(value))).collect();
}

fn judged(contract: &dyn Contract, story: impl FnOnce(&mut Sketch)) -> Judgement {
    let mut sketch = Sketch::new();
    story(&mut sketch);
    sketch.end(Ending::Acknowledged);
    contract.check(&sketch.trace())
}

fn broken(judgement: &Judgement) -> Vec<&str> {
    assert_eq!(judgement.invalid, None);
    judgement.violations.iter().map(|violation| &*violation.clause).collect()
}

fn exercised(judgement: &Judgement) -> Vec<&str> {
    assert_eq!(judgement.invalid, None);
    judgement.clauses.iter().filter(|(_, exercised)| *exercised).map(|(clause, _)| &**clause).collect()
}

/// One call of each kind, none of which goes wrong.
fn quiet_run(sketch: &mut Sketch) {
    sketch.call(site("fetch"), 0);
    sketch.call(site("agent"), 0).identity = Some(Value::of("news"));
    gate(sketch, Verdict::allow(), &[]);
    sketch.event("log", json!({ "line": 1, "level": "info" }));
}

#[test]
fn every_name_that_a_contract_takes_must_exist() {
    let circuit = |site: &str| breaker(site).opens_after(1).cools_down(SECOND).rejections("log");
    let contracts: [&dyn Contract; 26] = [
        &retry("nope"),
        &retry("fetch").dead_letters("nope"),
        &retry("fetch").keeps_partial("nope", "log"),
        &retry("fetch").keeps_partial("fetch", "nope"),
        &retry("fetch").finished("nope", "state", ["done"]),
        &retry("fetch").job_field("nope"),
        &circuit("nope"),
        &circuit("fetch").rejections("nope"),
        &delegation("nope").max_concurrency(1),
        &delegation("agent").max_queue_depth("nope", 1),
        &delegation("agent").output_order("nope", ["news"]),
        &stream("nope"),
        &stream("log").kind_field("level").source("nope"),
        &stream("log").kind_field("nope"),
        &budget().calls("nope", 0),
        &governed("nope"),
        &governed("policy").tools(["nope"]),
        &governed("policy").ignores(["nope"]),
        &governed("policy").approver("nope", |_| crate::Decision::Allow),
        &governed("policy").after_call("nope"),
        &governed("policy").filters(["nope"]),
        &governed("policy").payload("nope", "text"),
        &governed("policy").published(["nope"]),
        &governed("policy").counters(["nope"]),
        &governed("policy").denials("nope", ["secret"]),
        &governed("policy").audit("nope"),
    ];
    for (position, contract) in contracts.into_iter().enumerate() {
        let invalid = judged(contract, quiet_run).invalid;
        assert!(invalid.as_ref().is_some_and(|reason| reason.contains("`nope`")), "{position}: {invalid:?}");
    }
}

#[test]
fn a_contract_that_cannot_be_judged_says_why() {
    let cases: [(&dyn Contract, &str); 14] = [
        (&retry("fetch").max_attempts(0), "at least 1"),
        (&retry("fetch").backoff([SECOND * 2..=SECOND]), "is empty"),
        (&breaker("fetch").opens_after(3), "`.cools_down(duration)`"),
        (&breaker("fetch").opens_after(3).cools_down(SECOND).probes(0), "at least 1"),
        (&breaker("fetch").opens_after(3).cools_down(SECOND), "needs `.rejections(channel)`"),
        (&delegation("agent"), "promises nothing"),
        (&delegation("agent").after("sumary", ["news"]), "never ran with the id \"sumary\""),
        (&delegation("agent").max_queue_depth("log", 1), "must give a number"),
        (&budget(), "needs a limit"),
        (&budget().cost(f64::NAN), "must be a number"),
        (&budget().duration(SECOND).tokens(10), "no call has `usage`"),
        (&governed("policy").approver("fetch", |_| crate::Decision::Allow), "outside every gate"),
        (&governed("fetch"), "is not a `#[gate]`"),
        (&governed("policy").approval_timeout(SECOND), "needs `.approver(..)`"),
    ];
    for (contract, expected) in cases {
        assert_invalid(&judged(contract, quiet_run), expected);
    }
}

#[test]
fn a_run_without_the_premise_exercises_nothing() {
    let contracts: [&dyn Contract; 4] = [
        &retry("fetch").max_attempts(1).backoff([SECOND..=SECOND]).dead_letters("fetch2"),
        &breaker("fetch").opens_after(1).cools_down(SECOND).rejections("fetch2"),
        &delegation("agent").max_concurrency(1),
        &governed("policy"),
    ];
    for contract in contracts {
        let judgement = judged(contract, |sketch| {
            sketch.recording.registered = [site("fetch2").into()].into();
            quiet_run(sketch);
        });
        assert_eq!(exercised(&judgement), NONE, "{}", contract.name());
        assert!(!judgement.clauses.is_empty());
    }
}

#[test]
fn a_redelivery_counts_as_a_retry_unless_a_crash_brought_it() {
    let redelivered = |contract: Retry, ending: Ending| {
        judged(&contract, |sketch| {
            sketch.call(site("fetch"), 0).class = Some(ErrorClass::Terminal);
            sketch.end(ending);
            sketch.deliver();
            sketch.call(site("fetch"), 0);
        })
    };
    let failed = || Ending::Failed("not found".to_owned());
    assert_eq!(broken(&redelivered(retry("fetch"), failed())), ["terminal_not_retried"]);
    assert_eq!(broken(&redelivered(retry("fetch").per_delivery(), failed())), NONE);
    for ending in [Ending::Crashed, Ending::Cancelled, Ending::Acknowledged] {
        assert_eq!(broken(&redelivered(retry("fetch"), ending)), NONE);
    }
}

#[test]
fn costs_add_up_to_their_limit_and_no_further() {
    let spend = |calls: usize| {
        judged(&budget().cost(0.3), |sketch| {
            for _ in 0..calls {
                sketch.call(site("llm"), 0).usage = Some(Box::new(Usage::tokens(1, 1).cost(0.1)));
            }
        })
    };
    assert_eq!(broken(&spend(3)), NONE);
    assert_eq!(broken(&spend(4)), ["cost"]);
}

#[test]
fn a_budget_per_message_is_not_renewed_by_a_crash() {
    let story = |sketch: &mut Sketch| {
        sketch.call(site("fetch"), 600);
        sketch.end(Ending::Crashed);
        sketch.deliver();
        sketch.call(site("fetch"), 600);
    };
    let contract = budget().duration(SECOND).calls("fetch", 1);
    assert_eq!(broken(&judged(&contract, story)), NONE);
    assert_eq!(broken(&judged(&contract.per_message(), story)), ["duration", "calls"]);
}

#[test]
fn tasks_that_take_no_time_do_not_test_a_concurrency_limit() {
    let second_takes = |millis| {
        judged(&delegation("agent").max_concurrency(2), |sketch| {
            let slow = sketch.begin(site("agent"));
            sketch.call(site("agent"), millis);
            sketch.call(site("agent"), 0);
            sketch.wait(1_000);
            sketch.answer(slow);
        })
    };
    assert_eq!(exercised(&second_takes(0)), NONE);
    assert_eq!(exercised(&second_takes(10)), ["max_concurrency"]);
}

#[test]
fn a_permit_covers_only_the_arguments_that_the_gate_saw() {
    let pays = |args: &[(&'static str, serde_json::Value)]| {
        judged(&governed("policy"), |sketch| {
            gate(sketch, Verdict::allow(), &[("request", json!({ "from": "ann", "to": "bob", "amount": 100 }))]);
            pay(sketch, args);
        })
    };
    assert_eq!(broken(&pays(&[("payer", json!("ann")), ("to", json!("bob"))])), NONE);
    assert_eq!(broken(&pays(&[("transfer", json!({ "to": "bob", "amount": 100 }))])), NONE);
    for stray in [("to", json!("ann")), ("payee", json!("bo")), ("transfer", json!({ "to": "bob", "amount": 10 }))] {
        assert_eq!(broken(&pays(&[stray])), ["write_follows_gate"]);
    }
}

#[test]
fn a_later_denial_takes_a_permit_back() {
    let judgement = judged(&governed("policy"), |sketch| {
        gate(sketch, Verdict::allow(), &[]);
        gate(sketch, Verdict::deny("revoked"), &[]);
        pay(sketch, &[]);
    });
    assert_eq!(broken(&judgement), ["write_follows_gate"]);
    assert_eq!(judgement.violations[0].calls, [1, 2]);
}

#[test]
fn an_argument_that_cannot_be_compared_is_not_taken_on_trust() {
    let judgement = judged(&governed("policy"), |sketch| {
        gate(sketch, Verdict::allow(), &[]);
        sketch.call(site("pay"), 0).args.push(("card".into(), Value::opaque("Card")));
    });
    assert!(judgement.invalid.unwrap().contains("skip(card)"));
}

#[test]
fn a_stream_may_be_an_enum_with_serdes_default_tags() {
    let contract = stream("chat").start("Start").delta("Delta", "text").done(["Done"], "text");
    let ends_with = |text: &str| {
        judged(&contract, |sketch| {
            let events =
                [json!("Start"), json!({ "Delta": "a" }), json!({ "Delta": "b" }), json!({ "Done": { "text": text } })];
            events.into_iter().for_each(|event| sketch.event("chat", event));
        })
    };
    assert_eq!(exercised(&ends_with("ab")), ["start_first", "deltas_join", "one_terminal_last"]);
    assert_eq!(broken(&ends_with("ab")), NONE);
    assert_eq!(broken(&ends_with("ba")), ["deltas_join"]);
}
