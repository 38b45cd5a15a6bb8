use std::panic::catch_unwind;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::sketch::Sketch;
use super::{Call, Trace};
use crate::model::{Body, Ending, ErrorClass, FaultKind, Injected, Site, SiteKind, Value};

fn read(name: &str) -> Site {
    Site::named(name, SiteKind::Read)
}

fn write(name: &str) -> Site {
    Site::named(name, SiteKind::Write)
}

fn shop() -> Trace {
    let mut sketch = Sketch::new();
    sketch.recording.registered = [write("refund"), read("lookup")].map(Arc::new).into();
    sketch.call(read("fetch"), 0).args.push(("order".into(), Value::of("o-1")));
    sketch.event("audit", 1);
    sketch.trace()
}

#[test]
fn a_site_that_was_not_reached_has_no_calls() {
    assert!(shop().calls("refund").is_empty());
}

#[test]
fn a_wrong_name_is_an_error_with_the_nearest_names() {
    let trace = shop();
    let complaint = |found: Result<_, super::UnknownName>| found.unwrap_err().to_string();
    assert_eq!(
        complaint(trace.try_calls("refnud")),
        "there is no site named `refnud`; the nearest: `refund`, `fetch`, `lookup`"
    );
    assert_eq!(
        complaint(trace.try_calls("audit")),
        "there is no site named `audit`, but there is such an event channel"
    );
    assert_eq!(
        complaint(trace.try_events("fetch")),
        "there is no event channel named `fetch`, but there is such a read"
    );
    assert_eq!(trace.take_misnamed(), None);
}

#[test]
fn a_wrong_name_panics_and_is_remembered() {
    type Query = fn(&Trace);
    let queries: [(Query, &str); 4] = [
        (|trace| drop(trace.calls("fetc")), "no site named `fetc`"),
        (|trace| drop(trace.events("audits")), "the nearest: `audit`"),
        (|trace| drop(trace.effects("lookup")), "no write or effect named `lookup`, but there is such a read"),
        (|trace| _ = trace.calls("fetch")[0].arg("id"), "`fetch` has no recorded argument `id`; the nearest: `order`"),
    ];
    let trace = shop();
    for (query, expected) in queries {
        assert!(catch_unwind(|| query(&trace)).is_err());
        let complaint = trace.take_misnamed().unwrap();
        assert!(complaint.contains(expected), "{complaint}");
        assert_eq!(trace.take_misnamed(), None);
    }
}

#[test]
fn effects_count_what_landed_and_not_what_the_caller_heard() {
    let mut sketch = Sketch::new();
    for (key, body, error) in [("a", Body::NotRun, true), ("a", Body::Applied, true), ("a", Body::Applied, false)] {
        let call = sketch.call(Site { effect: "mail".to_owned(), ..write("send") }, 0);
        (call.key, call.body, call.error) = (Some(Value::of(key)), body, error.then(|| "timed out".to_owned()));
    }
    let trace = sketch.trace();
    assert_eq!(format!("{:?}", trace.effects("send")), "[send#2]");
    assert_eq!(trace.effects("mail"), trace.effects("send"));
    assert_eq!(format!("{:?}", trace.calls("send").filter(Call::succeeded)), "[send#3]");
}

#[test]
fn a_classed_answer_is_a_failure_and_a_dropped_call_is_neither() {
    let mut sketch = Sketch::new();
    sketch.call(read("get"), 0).class = Some(ErrorClass::Retryable);
    let unheard = sketch.call(read("get"), 0);
    (unheard.error, unheard.class, unheard.answered) = (Some("gone".to_owned()), Some(ErrorClass::Terminal), None);
    let trace = sketch.trace();
    assert_eq!((trace.all()[1].error(), trace.all()[1].class()), (None, None));
    let outcomes: Vec<_> =
        trace.all().iter().map(|call| [call.succeeded(), call.failed(), call.unanswered()]).collect();
    assert_eq!(outcomes, [[false, true, false], [false, false, true]]);
}

#[test]
fn an_error_that_is_passed_on_keeps_its_class() {
    for (error, class) in [(Some("gone".to_owned()), Some(ErrorClass::Terminal)), (None, None)] {
        let mut sketch = Sketch::new();
        let task = sketch.begin(Site::named("job", SiteKind::Task));
        let inner = sketch.call(read("get"), 0);
        (inner.parent, inner.class) = (Some(task), Some(ErrorClass::Terminal));
        sketch.answer(task).error = error;
        assert_eq!(sketch.trace().calls("job")[0].class(), class);
    }
}

#[test]
fn a_class_is_passed_on_only_by_the_call_that_the_body_made() {
    let (terminal, retryable) = (Some(ErrorClass::Terminal), Some(ErrorClass::Retryable));
    for (of_client, of_request) in [(terminal, None), (None, retryable)] {
        let mut sketch = Sketch::new();
        let (task, client) = (sketch.begin(Site::named("job", SiteKind::Task)), sketch.begin(read("client")));
        let request = sketch.call(read("request"), 0);
        (request.parent, request.class) = (Some(client), of_request);
        let client = sketch.answer(client);
        (client.parent, client.class) = (Some(task), of_client);
        sketch.answer(task).error = Some("gone".to_owned());
        assert_eq!(sketch.trace().calls("job")[0].class(), of_client);
    }
}

#[test]
fn a_late_write_lands_after_everything_else() {
    let mut sketch = Sketch::new();
    let late = sketch.call(write("charge"), 0);
    (late.body, late.landed, late.error) = (Body::NotRun, None, Some("timed out".to_owned()));
    late.faults.push(Injected::new(FaultKind::LateWrite));
    sketch.call(write("ship"), 0);
    sketch.call(write("charge"), 0);
    let trace = sketch.trace();
    assert_eq!(format!("{:?}", trace.effects("charge")), "[charge#2, charge#1]");
    assert!(trace.effects("charge").landed_before(trace.calls("ship")[0].began()).is_empty());
}

#[test]
fn text_is_found_in_a_value_that_was_recorded_through_debug() {
    let secret = "the \"key\"\nis 42";
    assert!(Value::text(format!("{:?}", Some(secret))).contains(&Value::of(secret)));
}

#[test]
fn order_and_overlap_need_no_time_to_pass() {
    let mut sketch = Sketch::new();
    let (first, second) = (sketch.begin(read("get")), sketch.begin(read("get")));
    sketch.answer(second);
    sketch.call(read("get"), 0);
    sketch.answer(first);
    let trace = sketch.trace();
    let calls = trace.calls("get");
    assert_eq!(format!("{:?}", calls.peak()), "[get#1, get#2]");
    assert_eq!(format!("{:?}", calls.before(calls[2].began())), "[get#2]");
    assert_eq!(format!("{:?}", calls.after(calls[1].ended())), "[get#3]");
    assert_eq!(format!("{:?}", calls.sorted_by(Call::ended)), "[get#2, get#3, get#1]");
}

#[test]
fn gaps_leave_out_the_calls_themselves() {
    let mut sketch = Sketch::new();
    for pause in [100, 200, 0] {
        sketch.call(read("get"), 30);
        sketch.wait(pause);
    }
    assert_eq!(sketch.trace().calls("get").gaps(), [100, 200].map(Duration::from_millis));
}

#[test]
fn the_first_fall_is_found() {
    let mut sketch = Sketch::new();
    [1, 1, 3, 2, 0].into_iter().for_each(|count| sketch.event("count", count));
    let trace = sketch.trace();
    let counts = trace.events("count");
    assert_eq!(counts.first_fall(|call| call.value().as_i64()), Some((counts[2], counts[3])));
    assert_eq!(counts.before(counts[3].began()).first_fall(|call| call.value().as_i64()), None);
    assert!(counts.first_fall(|_| f64::NAN).is_some());
}

#[test]
fn a_shutdown_ends_the_worker_and_interrupts_nothing() {
    let mut sketch = Sketch::new();
    sketch.call(write("send"), 0).faults.push(Injected::new(FaultKind::Shutdown));
    sketch.end(Ending::Acknowledged);
    sketch.deliver();
    let trace = sketch.trace();
    let deliveries: Vec<_> = trace.deliveries().collect();
    assert!(deliveries[0].worker() != deliveries[1].worker() && !deliveries[0].interrupted());
}

#[test]
fn a_crash_after_the_acknowledgement_still_ends_the_worker() {
    let mut sketch = Sketch::new();
    sketch.end(Ending::Cancelled);
    sketch.deliver();
    sketch.end(Ending::Acknowledged);
    sketch.call(write("send"), 0).faults.push(Injected { after: true, ..Injected::new(FaultKind::Crash) });
    sketch.deliver();
    let trace = sketch.trace();
    let deliveries: Vec<_> = trace.deliveries().collect();
    assert_eq!(deliveries.iter().map(|delivery| delivery.interrupted()).collect::<Vec<_>>(), [true, true, false]);
    assert_eq!(deliveries[0].worker(), trace.calls("send")[0].worker());
    assert_ne!(deliveries[1].worker(), deliveries[2].worker());
    assert!(!trace.is_baseline());
}

#[test]
fn values_are_found_at_any_depth() {
    let value = Value::of(&json!({ "to": ["a@example.com"], "body": { "amount": 12 } }));
    for part in [json!("example.com"), json!(12), json!({ "amount": 12 })] {
        assert!(value.contains(&Value::of(&part)), "{part}");
    }
    for part in [json!("amount"), json!(1), json!("12")] {
        assert!(!value.contains(&Value::of(&part)), "{part}");
    }
    assert!(!Value::opaque("Card").contains(&Value::opaque("Card")));
}
