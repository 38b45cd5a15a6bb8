//! Options that adjust a clause: each test judges one trace with the option and without it.

use serde_json::json;

use super::{NONE, SECOND, assert_invalid, broken, exercised, gate, judged, pay, site};
use crate::contracts::{Breaker, breaker, delegation, governed, stream};
use crate::model::{Decision, Ending, ErrorClass, Site, SiteKind, Value, Verdict};
use crate::query::Call;
use crate::query::sketch::Sketch;

fn circuit() -> Breaker {
    breaker("fetch").opens_after(2).cools_down(SECOND).rejections("rejected")
}

fn fail_fetch(sketch: &mut Sketch, class: ErrorClass) {
    sketch.call(site("fetch"), 0).class = Some(class);
}

fn reject(sketch: &mut Sketch) {
    sketch.event("rejected", "open");
}

/// Opens the [`circuit`], and waits until it may probe.
fn trip_and_cool(sketch: &mut Sketch) {
    fail_fetch(sketch, ErrorClass::Retryable);
    fail_fetch(sketch, ErrorClass::Retryable);
    reject(sketch);
    sketch.wait(1_000);
}

fn fetch_at_once(sketch: &mut Sketch, count: usize) {
    let calls: Vec<_> = (0..count).map(|_| sketch.begin(site("fetch"))).collect();
    for call in calls {
        sketch.answer(call);
    }
}

#[test]
fn probes_sets_how_many_calls_may_try_at_once() {
    let probing = |contract: Breaker, count| {
        judged(&contract, |sketch| {
            trip_and_cool(sketch);
            fetch_at_once(sketch, count);
        })
    };
    assert_eq!(broken(&probing(circuit(), 1)), NONE);
    assert_eq!(broken(&probing(circuit(), 2)), ["only_probes"]);
    assert_eq!(broken(&probing(circuit().probes(2), 2)), NONE);
    assert_eq!(broken(&probing(circuit().probes(2), 3)), ["only_probes"]);
}

#[test]
fn closes_after_keeps_the_breaker_on_trial() {
    let after = |contract: Breaker, good_probes, sequel: fn(&mut Sketch)| {
        judged(&contract, |sketch| {
            trip_and_cool(sketch);
            (0..good_probes).for_each(|_| fetch_at_once(sketch, 1));
            sequel(sketch);
        })
    };
    let floods: fn(&mut Sketch) = |sketch| fetch_at_once(sketch, 2);
    assert_eq!(broken(&after(circuit(), 1, floods)), NONE);
    assert_eq!(broken(&after(circuit().closes_after(2), 1, floods)), ["only_probes"]);
    assert_eq!(broken(&after(circuit().closes_after(2), 2, floods)), NONE);

    let reopens: fn(&mut Sketch) = |sketch| {
        fail_fetch(sketch, ErrorClass::Retryable);
        reject(sketch);
    };
    assert_eq!(broken(&after(circuit(), 1, reopens)), ["success_closes"]);
    assert_eq!(broken(&after(circuit().closes_after(2), 1, reopens)), NONE);
    assert_eq!(broken(&after(circuit().closes_after(2), 2, reopens)), ["success_closes"]);

    let stays_half_open: fn(&mut Sketch) = |sketch| {
        sketch.wait(2_000);
        reject(sketch);
    };
    assert_eq!(broken(&after(circuit().closes_after(2), 1, stays_half_open)), ["probes_after_cooldown"]);
}

#[test]
fn a_breaker_need_not_count_an_ignored_class() {
    let stays_closed = |contract: Breaker, class| {
        judged(&contract, |sketch| {
            sketch.recording.registered = [Site::named("rejected", SiteKind::Read).into()].into();
            (0..3).for_each(|_| fail_fetch(sketch, class));
        })
    };
    let lenient = || circuit().ignores(ErrorClass::Terminal).ignores(ErrorClass::Degraded);
    for class in [ErrorClass::Terminal, ErrorClass::Degraded] {
        assert_eq!(broken(&stays_closed(circuit(), class)), ["opens_after_failures"]);
        assert_eq!(broken(&stays_closed(lenient(), class)), NONE);
    }
    assert_eq!(broken(&stays_closed(lenient(), ErrorClass::Retryable)), ["opens_after_failures"]);

    let counts_them_anyway = judged(&lenient(), |sketch| {
        (0..2).for_each(|_| fail_fetch(sketch, ErrorClass::Terminal));
        reject(sketch);
    });
    assert_eq!(broken(&counts_them_anyway), NONE);
}

#[test]
fn output_field_narrows_what_a_child_must_get() {
    let child_gets = |input: &'static str| {
        move |sketch: &mut Sketch| {
            let parent = sketch.call(site("agent"), 0);
            parent.identity = Some(Value::of("news"));
            parent.result = Some(Value::of(&json!({ "text": "rain", "model": "small" })));
            let child = sketch.call(site("agent"), 0);
            child.identity = Some(Value::of("summary"));
            child.args.push(("input".into(), Value::of(input)));
        }
    };
    let whole = || delegation("agent").needs("summary", ["news"]);
    assert_eq!(broken(&judged(&whole(), child_gets("rain"))), ["gets_parent_outputs"]);
    assert_eq!(broken(&judged(&whole().output_field("text"), child_gets("rain"))), NONE);
    assert_eq!(broken(&judged(&whole().output_field("text"), child_gets("small"))), ["gets_parent_outputs"]);
    assert_invalid(&judged(&whole().output_field("txet"), child_gets("rain")), "see `output_field`");
}

#[test]
fn output_field_lets_outputs_be_found_in_the_wrong_order() {
    let story = |sketch: &mut Sketch| {
        for (id, text) in [("news", "rain"), ("sport", "draw")] {
            let task = sketch.call(site("agent"), 0);
            (task.identity, task.result) = (Some(Value::of(id)), Some(Value::of(&json!({ "text": text }))));
        }
        sketch.event("digest", "draw, rain");
    };
    let whole = delegation("agent").output_order("digest", ["news", "sport"]);
    assert_eq!(exercised(&judged(&whole, story)), NONE);
    assert_invalid(&judged(&whole.clone().output_field("txet"), story), "see `output_field`");
    assert_eq!(broken(&judged(&whole.output_field("text"), story)), ["output_order"]);
}

#[test]
fn error_ends_tools_excuses_an_open_tool_only_at_an_error() {
    let ends_with = |end: &'static str| {
        move |sketch: &mut Sketch| {
            for kind in ["start", "tool_start", end] {
                sketch.event("chat", json!({ "type": kind, "id": 1 }));
            }
        }
    };
    let lenient = stream("chat").error_ends_tools();
    assert_eq!(broken(&judged(&stream("chat"), ends_with("error"))), ["tools_paired"]);
    assert_eq!(broken(&judged(&lenient, ends_with("error"))), NONE);
    assert_eq!(broken(&judged(&lenient, ends_with("done"))), ["tools_paired"]);
}

/// The gate says no, and the host calls `name` all the same.
fn defies_denial(name: &'static str) -> impl Fn(&mut Sketch) {
    move |sketch| {
        sketch.recording.registered = [site("fetch").into(), site("pay").into(), site("agent").into()].into();
        gate(sketch, Verdict::deny("forbidden"), &[]);
        sketch.call(site(name), 0);
    }
}

#[test]
fn tools_replaces_the_writes_with_the_sites_that_it_lists() {
    let listed = governed("policy").tools(["fetch", "agent"]);
    for read_or_task in ["fetch", "agent"] {
        assert_eq!(broken(&judged(&governed("policy"), defies_denial(read_or_task))), NONE);
        assert_eq!(broken(&judged(&listed, defies_denial(read_or_task))), ["write_follows_gate"]);
    }
    assert_eq!(broken(&judged(&governed("policy"), defies_denial("pay"))), ["write_follows_gate"]);
    assert_eq!(broken(&judged(&listed, defies_denial("pay"))), NONE);
}

#[test]
fn an_ignored_write_needs_no_permit() {
    let ignoring = |name| judged(&governed("policy").ignores([name]), defies_denial("pay"));
    assert_eq!(broken(&ignoring("fetch")), ["write_follows_gate"]);
    assert_eq!(broken(&ignoring("pay")), NONE);
}

#[test]
fn a_gate_may_go_on_when_an_ignored_call_fails() {
    let story = |sketch: &mut Sketch| {
        sketch.call(site("cache"), 0);
        let policy = sketch.begin(site("policy"));
        let fetch = sketch.call(site("fetch"), 0);
        (fetch.parent, fetch.error) = (Some(policy), Some("unreachable".to_owned()));
        sketch.answer(policy).verdict = Some(Box::new(Verdict::allow()));
        pay(sketch, &[]);
    };
    assert_eq!(broken(&judged(&governed("policy"), story)), ["policy_error_blocks"]);
    assert_eq!(broken(&judged(&governed("policy").ignores(["cache"]), story)), ["policy_error_blocks"]);
    assert_eq!(broken(&judged(&governed("policy").ignores(["fetch"]), story)), NONE);
}

#[test]
fn payload_says_which_of_two_like_arguments_a_transform_replaces() {
    let pays = |amount: u32| {
        move |sketch: &mut Sketch| {
            gate(sketch, Verdict::transform(&50), &[("amount", json!(900)), ("fee", json!(3))]);
            pay(sketch, &[("amount", json!(amount)), ("fee", json!(3))]);
        }
    };
    let replacing = |argument| governed("policy").payload("policy", argument);
    assert_invalid(&judged(&governed("policy"), pays(50)), "name it with `.payload(..)`");
    assert_eq!(broken(&judged(&replacing("amount"), pays(50))), NONE);
    assert_eq!(broken(&judged(&replacing("amount"), pays(900))), ["transform_used"]);
    assert_eq!(broken(&judged(&replacing("fee"), pays(50))), ["write_follows_gate"]);
    assert_invalid(&judged(&replacing("amuont"), pays(50)), "has no argument `amuont`");
}

#[test]
fn error_shown_by_replaces_the_search_for_the_errors_text() {
    let reviews = |outcome: &'static str| {
        move |sketch: &mut Sketch| {
            gate(sketch, Verdict::allow(), &[]);
            sketch.call(site("pay"), 0).error = Some("card declined".to_owned());
            let review = sketch.call(Site::named("review", SiteKind::Gate), 0);
            review.verdict = Some(Box::new(Verdict::allow()));
            review.args.push(("outcome".into(), Value::of(outcome)));
        }
    };
    let by_text = governed("policy").after_call("review");
    let by_flag = by_text.clone().error_shown_by(|review: Call| review.carries(&Value::of("failed")));
    assert_eq!(broken(&judged(&by_text, reviews("failed"))), ["tool_error_reaches_gate"]);
    assert_eq!(broken(&judged(&by_flag, reviews("failed"))), NONE);
    assert_eq!(broken(&judged(&by_text, reviews("card declined"))), NONE);
    assert_eq!(broken(&judged(&by_flag, reviews("card declined"))), ["tool_error_reaches_gate"]);
}

#[test]
fn counters_last_compares_across_a_crash() {
    let resumes_at = |level: u32| {
        move |sketch: &mut Sketch| {
            gate(sketch, Verdict::allow(), &[]);
            sketch.event("spent", 2);
            sketch.end(Ending::Crashed);
            sketch.deliver();
            sketch.event("spent", level);
        }
    };
    let per_delivery = governed("policy").counters(["spent"]);
    let lasting = per_delivery.clone().counters_last();
    assert_eq!(broken(&judged(&per_delivery, resumes_at(1))), NONE);
    assert_eq!(broken(&judged(&lasting, resumes_at(1))), ["counters_never_fall"]);
    assert_eq!(broken(&judged(&lasting, resumes_at(2))), NONE);
    assert_eq!(exercised(&judged(&lasting, resumes_at(2))), ["counters_never_fall"]);
}

#[test]
fn audit_words_replaces_the_names_of_decisions() {
    let records_denial_as = |word: &'static str| {
        move |sketch: &mut Sketch| {
            gate(sketch, Verdict::deny("over the limit"), &[]);
            sketch.event("audit", json!({ "outcome": word, "reason": "over the limit" }));
        }
    };
    let by_name = governed("policy").audit("audit");
    let by_word = by_name.clone().audit_words(|decision: Decision| if decision.permits() { "ok" } else { "blocked" });
    assert_eq!(broken(&judged(&by_name, records_denial_as("blocked"))), ["audit_keeps_verdict"]);
    assert_eq!(broken(&judged(&by_word, records_denial_as("blocked"))), NONE);
    assert_eq!(broken(&judged(&by_name, records_denial_as("deny"))), NONE);
    for wrong in ["deny", "ok"] {
        assert_eq!(broken(&judged(&by_word, records_denial_as(wrong))), ["audit_keeps_verdict"]);
    }
}
