//! Traces on which a clause could pass although it is broken, or count as exercised when it was not,
//! each beside a trace that keeps the promise.

use serde_json::json;

use super::{NONE, SECOND, assert_invalid, broken, exercised, judged, site};
use crate::contracts::{Judgement, breaker, delegation, retry, stream};
use crate::model::{Body, Ending, ErrorClass, Operation, Site, SiteKind, Value};
use crate::query::sketch::Sketch;

fn fail(call: &mut Operation, class: ErrorClass) -> &mut Operation {
    (call.body, call.error, call.class) = (Body::Declined, Some("refused".to_owned()), Some(class));
    call
}

fn fail_fetch(sketch: &mut Sketch) -> &mut Operation {
    fail(sketch.call(site("fetch"), 0), ErrorClass::Retryable)
}

fn redeliver(sketch: &mut Sketch, after: Ending) {
    sketch.end(after);
    sketch.deliver();
}

fn failed() -> Ending {
    Ending::Failed("refused".to_owned())
}

fn task<'s>(sketch: &'s mut Sketch, id: &str, output: &str) -> &'s mut Operation {
    let task = sketch.call(site("agent"), 0);
    (task.identity, task.result) = (Some(Value::of(id)), Some(Value::of(output)));
    task
}

#[test]
fn a_contract_that_does_not_fit_has_exercised_nothing() {
    let judgement = Judgement::of(|judgement| {
        judgement.fail("clause", [], "broken");
        Err("it does not fit".into())
    });
    assert_eq!(judgement.clauses, [("clause".to_owned(), false)]);
}

#[test]
fn a_miss_in_a_cache_does_not_stand_in_for_an_attempt() {
    let judgement = judged(&retry("fetch").max_attempts(3), |sketch| {
        fail(sketch.call(site("cache"), 0), ErrorClass::Terminal);
        (0..2).for_each(|_| _ = fail_fetch(sketch));
    });
    assert_eq!(broken(&judgement), ["retryable_retried"]);
}

#[test]
fn only_the_failure_that_brought_a_redelivery_excuses_it() {
    let with = |other: fn(&mut Sketch), other_is_last: bool| {
        judged(&retry("fetch"), |sketch| {
            if !other_is_last {
                other(sketch);
            }
            fail(sketch.call(site("fetch"), 0), ErrorClass::Terminal);
            if other_is_last {
                other(sketch);
            }
            redeliver(sketch, failed());
            if !other_is_last {
                other(sketch);
            }
            sketch.call(site("fetch"), 0);
        })
    };
    let cache: fn(&mut Sketch) = |sketch| _ = fail(sketch.call(site("cache"), 0), ErrorClass::Terminal);
    assert_eq!(broken(&with(cache, false)), ["terminal_not_retried"]);
    assert_eq!(broken(&with(cache, true)), NONE);
    let other_job: fn(&mut Sketch) =
        |sketch| fail(sketch.call(site("fetch"), 0), ErrorClass::Terminal).identity = Some(Value::of("other"));
    assert_eq!(broken(&with(other_job, true)), NONE);
}

#[test]
fn a_call_around_the_retry_loop_does_not_excuse_a_long_wait() {
    let waits = |millis| {
        judged(&retry("fetch").backoff([SECOND..=SECOND]), |sketch| {
            let client = sketch.begin(site("client"));
            fail_fetch(sketch).parent = Some(client);
            sketch.wait(millis);
            sketch.call(site("fetch"), 0).parent = Some(client);
            sketch.answer(client);
        })
    };
    assert_eq!(broken(&waits(1_000)), NONE);
    assert_eq!(broken(&waits(60_000)), ["backoff"]);
}

#[test]
fn a_backoff_may_go_on_after_a_crash_or_start_again() {
    let waits = |millis| {
        judged(&retry("fetch").backoff([SECOND..=SECOND, SECOND * 4..=SECOND * 4]), |sketch| {
            fail_fetch(sketch);
            redeliver(sketch, Ending::Crashed);
            fail_fetch(sketch);
            sketch.wait(millis);
            sketch.call(site("fetch"), 0);
        })
    };
    assert_eq!([1_000, 4_000].map(|millis| broken(&waits(millis)).len()), [0, 0]);
    for millis in [500, 5_000] {
        assert_eq!(broken(&waits(millis)), ["backoff"]);
    }
}

#[test]
fn a_dead_letter_may_go_through_a_write_that_wraps_another() {
    let buries = |body| {
        judged(&retry("fetch").max_attempts(1).dead_letters("bury"), |sketch| {
            fail_fetch(sketch);
            let bury = sketch.begin(Site::named("bury", SiteKind::Write));
            let insert = sketch.call(Site::named("insert", SiteKind::Write), 0);
            (insert.parent, insert.body) = (Some(bury), body);
            sketch.answer(bury);
        })
    };
    assert_eq!(broken(&buries(Body::Applied)), NONE);
    assert_eq!(broken(&buries(Body::Declined)), ["dead_lettered_once"]);
}

#[test]
fn another_message_does_not_test_that_a_job_stays_finished() {
    let then_comes = |message| {
        judged(&retry("fetch").finished("state", "state", ["done"]), |sketch| {
            sketch.call(site("fetch"), 0);
            sketch.event("state", json!({ "state": "done" }));
            redeliver(sketch, Ending::Acknowledged);
            sketch.recording.deliveries[1].message = message;
        })
    };
    assert_eq!(exercised(&then_comes(1)), ["finished_stays_finished"]);
    assert_eq!(exercised(&then_comes(2)), NONE);
}

#[test]
fn a_program_with_no_breaker_that_asks_for_little_exercises_nothing() {
    let judgement = judged(&breaker("fetch").opens_after(1).cools_down(SECOND).rejections("shed"), |sketch| {
        sketch.recording.registered = [Site::named("shed", SiteKind::Event).into()].into();
        fail_fetch(sketch);
        sketch.wait(120_000);
        (0..2).for_each(|_| _ = sketch.call(site("fetch"), 0));
    });
    assert_eq!(exercised(&judgement), NONE);
}

#[test]
fn a_parent_that_failed_after_a_write_has_not_done_its_work() {
    let resumes = |is_lost_acknowledgement: bool| {
        judged(&delegation("agent").after("summary", ["news"]), |sketch| {
            let parent = sketch.begin(site("agent"));
            let write = sketch.call(site("pay"), 0);
            (write.parent, write.error) = (Some(parent), is_lost_acknowledgement.then(|| "timed out".to_owned()));
            fail(sketch.answer(parent), ErrorClass::Retryable).identity = Some(Value::of("news"));
            redeliver(sketch, failed());
            task(sketch, "summary", "dry");
        })
    };
    assert_eq!(broken(&resumes(true)), NONE);
    assert_eq!(broken(&resumes(false)), ["failed_parent_skips"]);
}

#[test]
fn a_models_answer_is_not_the_output_of_a_parent() {
    let hears_from = |name| {
        judged(&delegation("agent").needs("summary", ["news"]), |sketch| {
            task(sketch, "news", "rain");
            let child = sketch.begin(site("agent"));
            let read = sketch.call(site(name), 0);
            (read.parent, read.result) = (Some(child), Some(Value::of("rain")));
            sketch.answer(child).identity = Some(Value::of("summary"));
        })
    };
    assert_eq!(broken(&hears_from("fetch")), NONE);
    assert_eq!(broken(&hears_from("llm")), ["gets_parent_outputs"]);
}

#[test]
fn an_output_that_could_be_anyones_shows_nothing() {
    let passes_on = |news: &str, sport: &str, input: Value| {
        judged(&delegation("agent").needs("summary", ["news"]), |sketch| {
            task(sketch, "news", news);
            task(sketch, "sport", sport);
            task(sketch, "summary", "dry").args.push(("input".into(), input));
        })
    };
    assert_eq!(exercised(&passes_on("rain", "draw", Value::of("rain"))), ["parents_first", "gets_parent_outputs"]);
    assert_eq!(exercised(&passes_on("ok", "ok", Value::of("ok"))), ["parents_first"]);
    assert_eq!(exercised(&passes_on("", "draw", Value::of("draw"))), ["parents_first"]);
    assert_invalid(&passes_on("rain", "draw", Value::opaque("Inputs")), "skip(input)");
}

#[test]
fn only_a_task_that_could_have_run_was_held_back() {
    let is_exercised = |third: &str, is_redelivered: bool| {
        let judgement = judged(&delegation("agent").max_concurrency(1).after("summary", ["news"]), |sketch| {
            sketch.call(site("agent"), 1_000).identity = Some(Value::of("news"));
            if is_redelivered {
                redeliver(sketch, Ending::Acknowledged);
            }
            task(sketch, third, "");
            task(sketch, "summary", "");
        });
        exercised(&judgement).contains(&"max_concurrency")
    };
    assert!(is_exercised("sport", false));
    assert!(!is_exercised("sport", true));
    assert!(!is_exercised("summary", false));
    assert!(!is_exercised("news", false));
}

#[test]
fn the_names_of_fields_say_nothing_about_order() {
    let reports = |ids: [&str; 2], report: serde_json::Value| {
        judged(&delegation("agent").output_order("report", ids), |sketch| {
            task(sketch, ids[1], &format!("on {}", ids[1]));
            task(sketch, ids[0], &format!("on {}", ids[0]));
            sketch.event("report", report);
        })
    };
    for ids in [["a", "b"], ["b", "a"]] {
        assert_eq!(exercised(&reports(ids, json!({ "a": "on a", "b": "on b" }))), NONE);
    }
    let list = || json!({ "sections": [{ "text": "on a" }, { "text": "on b" }] });
    assert_eq!(exercised(&reports(["a", "b"], list())), ["output_order"]);
    assert_eq!(broken(&reports(["a", "b"], list())), NONE);
    assert_eq!(broken(&reports(["b", "a"], list())), ["output_order"]);
    assert_eq!(exercised(&reports(["1", "10"], json!("on 10, on 1"))), NONE);
}

#[test]
fn a_second_queue_does_not_replace_the_first() {
    let judgement = judged(&delegation("agent").max_queue_depth("first", 1).max_queue_depth("second", 1), |sketch| {
        task(sketch, "news", "rain");
        sketch.event("first", 2);
        sketch.event("second", 1);
    });
    assert_eq!(broken(&judgement), ["max_queue_depth"]);
}

#[test]
fn a_stream_with_no_text_does_not_test_its_deltas() {
    let judgement = judged(&stream("chat"), |sketch| {
        sketch.event("chat", "start");
        sketch.event("chat", json!({ "type": "done", "text": "" }));
    });
    assert_eq!(exercised(&judgement), ["start_first", "one_terminal_last"]);
}

#[test]
fn a_variants_content_is_not_the_id_of_its_stream() {
    let judgement = judged(&stream("chat").stream_field("job"), |sketch| {
        sketch.event("chat", json!({ "start": { "job": 1 } }));
        sketch.event("chat", json!({ "delta": "rain" }));
    });
    assert_invalid(&judgement, "no field `job`");
}
