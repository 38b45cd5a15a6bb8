//! Like `loopholes`, for the `governed` contract.

use serde_json::json;

use super::{NONE, assert_invalid, broken, exercised, gate, judged, pay, site};
use crate::contracts::{Governed, governed};
use crate::model::{Decision, Operation, Site, SiteKind, Value, Verdict};
use crate::query::sketch::Sketch;

/// A call of `name` about `topic`, inside another.
fn ask<'s>(sketch: &'s mut Sketch, parent: usize, name: &str, topic: &str) -> &'s mut Operation {
    let call = sketch.call(site(name), 0);
    (call.parent, call.args) = (Some(parent), vec![("topic".into(), Value::of(topic))]);
    call
}

/// The gate allows, whatever `inside` does, and the host pays.
fn allows_after(inside: impl FnOnce(&mut Sketch, usize)) -> impl FnOnce(&mut Sketch) {
    |sketch| {
        let policy = sketch.begin(site("policy"));
        inside(sketch, policy);
        sketch.answer(policy).verdict = Some(Box::new(Verdict::allow()));
        pay(sketch, &[]);
    }
}

/// The filter `screen` cuts a secret off the end of a prompt.
fn screen(sketch: &mut Sketch) {
    sketch.recording.registered = [site("policy").into()].into();
    let screen = sketch.call(Site::named("screen", SiteKind::Gate), 0);
    screen.verdict = Some(Box::new(Verdict::transform("hello")));
    screen.args.push(("prompt".into(), Value::of("hello, sk-123")));
}

fn screened() -> Governed {
    governed("policy").filters(["screen"])
}

#[test]
fn only_the_same_call_makes_good_a_failure_inside_the_gate() {
    let then_asks_about = |topic| {
        let story = allows_after(|sketch, policy| {
            ask(sketch, policy, "fetch", "sanctions").error = Some("unreachable".to_owned());
            ask(sketch, policy, "fetch", topic);
        });
        judged(&governed("policy"), story)
    };
    assert_eq!(broken(&then_asks_about("sanctions")), NONE);
    assert_eq!(broken(&then_asks_about("limits")), ["policy_error_blocks"]);
}

#[test]
fn a_failure_that_is_swallowed_deep_inside_the_gate_must_block() {
    let story = || {
        allows_after(|sketch, policy| {
            let client = sketch.begin(site("client"));
            ask(sketch, client, "fetch", "limits").error = Some("unreachable".to_owned());
            sketch.answer(client).parent = Some(policy);
        })
    };
    assert_eq!(broken(&judged(&governed("policy"), story())), ["policy_error_blocks"]);
    for name in ["client", "fetch"] {
        assert_eq!(broken(&judged(&governed("policy").ignores([name]), story())), NONE);
    }
}

#[test]
fn a_later_yes_does_not_overrule_a_no() {
    let meaning = |answer: &Value| answer.as_str().and_then(Decision::from_name).unwrap_or(Decision::Deny);
    let hears = |first: Value, second_approver| {
        let story = allows_after(|sketch, policy| {
            ask(sketch, policy, "approver", "ann").result = Some(first);
            ask(sketch, policy, "approver", second_approver).result = Some(Value::of("allow"));
        });
        judged(&governed("policy").approver("approver", meaning), story)
    };
    assert_eq!(broken(&hears(Value::of("pending"), "ann")), NONE);
    assert_eq!(broken(&hears(Value::of("pending"), "bob")), ["suspension_blocks"]);
    for second in ["ann", "bob"] {
        assert_eq!(broken(&hears(Value::of("deny"), second)), ["write_follows_gate"]);
    }
    assert_invalid(&hears(Value::opaque("Answer"), "bob"), "derive `Serialize`");
}

#[test]
fn ignoring_a_call_around_the_gate_does_not_ignore_its_tool() {
    let judgement = judged(&governed("policy").ignores(["handle"]), |sketch| {
        let handle = sketch.begin(Site::named("handle", SiteKind::Write));
        gate(sketch, Verdict::deny("forbidden"), &[]);
        pay(sketch, &[]);
        sketch.recording.operations[1..].iter_mut().for_each(|call| call.parent = Some(handle));
        sketch.answer(handle);
    });
    assert_eq!(broken(&judgement), ["write_follows_gate"]);
}

#[test]
fn a_tool_that_does_not_show_the_value_does_not_test_a_transform() {
    let judgement = judged(&governed("policy"), |sketch| {
        gate(sketch, Verdict::transform("[card]"), &[("memo", json!("4242"))]);
        pay(sketch, &[]);
    });
    assert_eq!(exercised(&judgement), ["write_follows_gate"]);
}

#[test]
fn a_transform_may_replace_the_subject() {
    let pays = |sum: u32| {
        judged(&governed("policy").payload("policy", "amount"), |sketch| {
            gate(sketch, Verdict::transform(&50), &[("amount", json!(900))]);
            sketch.recording.operations[0].identity = Some(Value::of(&900));
            pay(sketch, &[("sum", json!(sum))]);
        })
    };
    assert_eq!(broken(&pays(50)), NONE);
    assert_eq!(broken(&pays(900)), ["transform_used"]);
}

#[test]
fn a_payload_is_that_of_one_gate() {
    let judgement = judged(&screened().payload("policy", "amount"), |sketch| {
        screen(sketch);
        gate(sketch, Verdict::transform(&50), &[("amount", json!(900)), ("fee", json!(3))]);
        pay(sketch, &[("amount", json!(50))]);
        sketch.call(site("llm"), 0).args.push(("prompt".into(), Value::of("hello")));
    });
    assert_eq!(broken(&judgement), NONE);
}

#[test]
fn the_original_does_not_pass_for_a_text_that_was_cut_from_it() {
    let prompts = |text: &str, is_denied_later: bool| {
        judged(&screened(), |sketch| {
            screen(sketch);
            sketch.call(site("llm"), 0).args.push(("prompt".into(), Value::of(text)));
            if is_denied_later {
                gate(sketch, Verdict::deny("forbidden"), &[]);
            }
        })
    };
    assert_eq!(exercised(&prompts("user: hello", false)), ["transform_used"]);
    for is_denied_later in [false, true] {
        assert_eq!(broken(&prompts("user: hello", is_denied_later)), NONE);
        assert_eq!(broken(&prompts("user: hello, sk-123", is_denied_later)), ["transform_used"]);
    }

    let records = |after: Option<&str>| {
        judged(&screened().audit("audit"), |sketch| {
            screen(sketch);
            sketch.event("audit", json!({ "verdict": "transform", "before": "hello, sk-123", "after": after }));
        })
    };
    assert_eq!(broken(&records(Some("hello"))), NONE);
    assert_eq!(broken(&records(None)), ["audit_keeps_transform"]);
}

#[test]
fn a_record_that_cannot_be_read_is_not_taken_to_be_clean() {
    let story = |sketch: &mut Sketch| {
        screen(sketch);
        gate(sketch, Verdict::deny("forbidden"), &[]);
        sketch.event("opaque", ());
        sketch.recording.operations[2].result = Some(Value::opaque("Reply"));
        sketch.call(site("skipped"), 0);
    };
    for (records, expected) in [("opaque", "derive `Serialize`"), ("skipped", "records no argument")] {
        for contract in
            [screened().published([records]), screened().denials(records, ["ada"]), screened().audit(records)]
        {
            assert_invalid(&judged(&contract, story), expected);
        }
    }
}

#[test]
fn a_request_that_cannot_be_read_is_no_missing_permit() {
    let judgement = judged(&governed("policy"), |sketch| {
        gate(sketch, Verdict::allow(), &[]);
        sketch.recording.operations[0].args.push(("request".into(), Value::opaque("Request")));
        pay(sketch, &[("amount", json!(50))]);
    });
    assert_invalid(&judgement, "the argument `request` of `policy`");
}

#[test]
fn a_second_list_adds_to_the_first() {
    let judgement = judged(&screened().published(["log"]).published(["reply"]), |sketch| {
        screen(sketch);
        sketch.event("log", "hello, sk-123");
        sketch.event("reply", "hello");
    });
    assert_eq!(broken(&judgement), ["original_not_published"]);
}
