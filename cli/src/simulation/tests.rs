//! The fault model, driven with no thread.

use std::time::Duration;

use crate::fake::{Handled, Program, Worker};
use crate::model::{
    Body, Destination, Ending, FaultKind, FaultSet, HangCause, Order, Premise, Run, Sent, SentRequest, Sighting, Stop,
    Value,
};

const SECOND: Duration = Duration::from_secs(1);

async fn mail(worker: Worker) -> Handled {
    worker.mail(worker.message).await
}

async fn check_and_mail(worker: Worker) -> Handled {
    if worker.get("mailed").await?.is_none() {
        worker.mail(worker.message).await?;
        worker.put("mailed", 1).await?;
    }
    Ok(())
}

/// Each delivery as its worker, its message, the second at which it began, and how it ended.
fn deliveries(run: &Run) -> Vec<String> {
    let word = |ending| match ending {
        Some(&Ending::Acknowledged) => "ok",
        Some(Ending::Crashed) => "crashed",
        Some(Ending::Cancelled) => "cancelled",
        Some(_) => "failed",
        None => "open",
    };
    let all = run.recording.deliveries.iter();
    all.map(|it| format!("{}{} {} {}", it.actor, it.message, it.began.elapsed.as_secs(), word(it.ending()))).collect()
}

/// The calls, each as its worker and its site.
fn calls(run: &Run) -> String {
    let calls: Vec<_> = run.recording.operations.iter().map(|it| format!("{}:{}", it.actor, it.site.name)).collect();
    calls.join(" ")
}

fn offered(run: &Run, kind: FaultKind) -> Vec<String> {
    run.offers.iter().flat_map(|offer| offer.steps(FaultSet::of(&[kind]))).map(|step| step.to_string()).collect()
}

#[test]
fn with_no_fault_each_message_comes_once_and_no_time_passes() {
    let run = Program::new(mail).messages(3).play("baseline");
    assert_eq!(deliveries(&run), ["A1 0 ok", "A2 0 ok", "A3 0 ok"]);
    assert_eq!((run.stop, run.recording.elapsed), (None, Duration::ZERO));
}

#[test]
fn each_fault_at_a_call_decides_whether_the_body_runs_and_what_the_caller_hears() {
    for (scenario, body, error, ending) in [
        ("before_operation_failure@mail", Body::NotRun, Some("connection refused"), "failed"),
        ("timeout@mail", Body::NotRun, Some("timed out"), "failed"),
        ("timeout@mail#1:terminal", Body::NotRun, Some("timed out (terminal)"), "failed"),
        ("lost_acknowledgement@mail", Body::Applied, Some("timed out"), "failed"),
        ("crash@mail#1:before", Body::NotRun, None, "crashed"),
        ("crash@mail#1:after", Body::Applied, None, "crashed"),
        ("cancellation@mail#1:before", Body::NotRun, None, "cancelled"),
        ("cancellation@mail#1:after", Body::Applied, None, "cancelled"),
    ] {
        let run = Program::new(mail).play(scenario);
        let call = &run.recording.operations[0];
        assert_eq!((call.body, call.error.as_deref()), (body, error), "{scenario}");
        assert_eq!(call.answered.is_some(), error.is_some(), "{scenario}");
        assert_eq!(deliveries(&run), [format!("A1 0 {ending}"), "A1 120 ok".into()], "{scenario}");
    }
}

#[test]
fn a_bad_status_comes_in_place_of_the_body_or_after_it() {
    let program = Program::new(async |worker: Worker| {
        worker.write("mail", |call| call.possible = FaultSet::of(&[FaultKind::BadStatus])).await
    });
    for (status, body) in [(429, Body::NotRun), (503, Body::NotRun), (502, Body::Applied), (504, Body::Applied)] {
        let call = &program.play(&format!("bad_status@mail={status}")).recording.operations[0];
        assert!(call.body == body && call.error.is_some(), "{status}: {call:?}");
    }
    assert_eq!(offered(&program.play("baseline"), FaultKind::BadStatus).len(), 4);
}

#[test]
fn a_message_is_given_up_after_its_redeliveries() {
    let program =
        Program::new(mail).messages(2).with(|it| (it.redeliveries, it.redeliver_after) = (Some(2), Some(10 * SECOND)));
    let run = program.play("timeout@mail#1..3");
    assert_eq!(deliveries(&run), ["A1 0 failed", "A1 10 failed", "A1 20 failed", "A2 20 ok"]);
}

#[test]
fn with_no_bound_redeliveries_back_off_for_25_hours() {
    let run = Program::new(mail).play("timeout@mail#*");
    let minutes: Vec<u64> = run.recording.deliveries.iter().map(|it| it.began.elapsed.as_secs() / 60).collect();
    assert_eq!(minutes, [0, 2, 4, 6, 8, 10, 14, 22, 38, 70, 134, 262, 518, 1030, 1500]);
}

#[test]
fn an_early_redelivery_uses_up_none_of_the_others() {
    let run = Program::new(mail).with(|it| it.redeliveries = Some(1)).play("timeout@mail#*,first_redelivery=1s");
    assert_eq!(deliveries(&run), ["A1 0 failed", "A1 1 failed", "A1 121 failed"]);
}

#[test]
fn a_stall_moves_the_clock_before_or_after_the_body() {
    for (scenario, landed) in [("latency@mail#1:before=30s", 30), ("latency@mail#1:after=30s", 0)] {
        let call = &Program::new(mail).play(scenario).recording.operations[0];
        assert_eq!((call.landed.unwrap().elapsed, call.answered.unwrap().elapsed), (landed * SECOND, 30 * SECOND));
    }
}

#[test]
fn a_duplicate_comes_after_all_the_other_messages() {
    let run = Program::new(mail).messages(2).play("duplicate_delivery@message1#1..2");
    assert_eq!(deliveries(&run), ["A1 0 ok", "A2 0 ok", "A1 120 ok", "A1 240 ok"]);
}

#[test]
fn a_late_redelivery_comes_after_the_key_has_expired_and_needs_such_a_key() {
    let run = Program::new(async |it: Worker| it.charge(1, "k").await).play("timeout@charge,late_redelivery");
    assert_eq!(deliveries(&run), ["A1 0 failed", "A1 3601 ok"]);
    assert_eq!(Program::new(mail).play("timeout@mail,late_redelivery").unfired, [1]);
}

#[test]
fn two_workers_swap_only_where_the_scenario_says() {
    let play = |switches| calls(&Program::new(check_and_mail).play(&format!("concurrent_delivery{switches}")));
    assert_eq!(play(""), "A:get A:mail A:put B:get");
    assert_eq!(play(",switch@mail#1"), "A:get B:get B:mail B:put A:mail A:put");
    assert_eq!(play(",switch@mail#1,switch@put#1"), "A:get B:get B:mail A:mail A:put B:put");
}

#[test]
fn either_workers_acknowledgement_ends_the_redeliveries() {
    let run = Program::new(mail).play("concurrent_delivery,timeout@mail#1");
    assert_eq!(deliveries(&run), ["A1 0 failed", "B1 0 ok"]);
}

#[test]
fn a_reordered_message_comes_last_and_the_last_cannot_be_reordered() {
    let program = Program::new(mail).messages(3);
    assert_eq!(deliveries(&program.play("reorder@message1")), ["A2 0 ok", "A3 0 ok", "A1 0 ok"]);
    assert_eq!(offered(&program.play("baseline"), FaultKind::Reorder), ["reorder@message1#1", "reorder@message2#1"]);
}

#[test]
fn in_an_overlap_the_second_worker_takes_all_the_following_messages() {
    let run = Program::new(mail).messages(3).play("overlap@message1,switch@mail#1");
    assert_eq!(deliveries(&run), ["A1 0 ok", "B2 0 ok", "B3 0 ok"]);
    let order: Vec<_> = run.recording.operations.iter().map(|call| call.identity.clone().unwrap()).collect();
    assert_eq!(order, [2, 3, 1].map(|message| Value::of(&message)));
}

#[test]
fn a_failed_message_lets_the_later_ones_go_first_only_in_any_order() {
    let play = |order| deliveries(&Program::new(mail).messages(2).with(|it| it.order = order).play("timeout@mail"));
    assert_eq!(play(Order::Unknown), ["A1 0 failed", "A1 120 ok", "A2 120 ok"]);
    assert_eq!(play(Order::Any), ["A1 0 failed", "A2 0 ok", "A1 120 ok"]);
}

#[test]
fn an_outage_lasts_for_its_delivery_but_at_most_100_calls_or_an_hour() {
    for (attempts, pause, refused) in [(5, 0, 5), (1_000, 0, 100), (1_000, 600, 6)] {
        let program = Program::new(async move |worker: Worker| {
            for _ in 1..attempts {
                if worker.mail(1).await.is_ok() {
                    return Ok(());
                }
                worker.sleep(pause * SECOND).await;
            }
            worker.mail(1).await
        });
        let calls = program.play("outage@mail").recording.operations;
        assert_eq!((calls.len(), calls.last().unwrap().body), (refused + 1, Body::Applied));
    }
}

#[test]
fn a_worker_that_is_shut_down_ends_its_delivery_and_the_next_gets_a_new_one() {
    let program = Program::new(async |worker: Worker| {
        worker.write("ship", |call| call.possible = FaultSet::of(&[FaultKind::Shutdown])).await?;
        if worker.is_stopping() { Ok(()) } else { mail(worker).await }
    });
    let run = program.messages(2).play("shutdown@ship#1");
    assert_eq!(calls(&run), "A:ship A:ship A:mail");
    assert_eq!(deliveries(&run), ["A1 0 ok", "A2 0 ok"]);
}

#[test]
fn a_skewed_clock_stays_so_after_a_crash() {
    let program = Program::new(async |it: Worker| if it.is_skewed() { it.mail(1).await } else { it.ship(1).await });
    assert_eq!(calls(&program.play("baseline")), "A:ship");
    assert_eq!(calls(&program.play("clock_skew,crash@mail")), "A:mail A:mail");
}

#[test]
fn a_race_lets_the_other_task_of_the_worker_go_first() {
    let program = Program::new(async |worker: Worker| worker.twice(check_and_mail).await);
    let baseline = program.play("baseline");
    assert_eq!(calls(&baseline), "A:get A:mail A:put A:get");
    assert!(offered(&baseline, FaultKind::Race).contains(&"race@mail#1".to_owned()));
    assert_eq!(calls(&program.play("race@mail#1")), "A:get A:get A:mail A:put A:mail A:put");
    assert!(offered(&Program::new(check_and_mail).play("baseline"), FaultKind::Race).is_empty());
}

#[test]
fn only_what_comes_after_the_last_step_is_offered() {
    let run = Program::new(check_and_mail).play("timeout@put#1");
    assert_eq!(offered(&run, FaultKind::Timeout), ["timeout@mail#2", "timeout@put#2"]);
}

#[test]
fn a_step_whose_call_never_comes_is_named() {
    assert_eq!(Program::new(check_and_mail).play("latency@get,timeout@mail#2,timeout@get").unfired, [1, 2]);
}

#[test]
fn a_poll_gets_faults_only_at_first_and_says_so() {
    let program = Program::new(async |worker: Worker| {
        for _ in 0..50 {
            worker.get("job").await?;
            worker.sleep(SECOND).await;
        }
        mail(worker).await
    });
    let run = program.play("baseline");
    let places: Vec<_> =
        offered(&run, FaultKind::Refusal).iter().map(|it| it.replace("before_operation_failure@", "")).collect();
    assert_eq!(places, ["get#1", "get#2", "mail#1"]);
    assert_eq!(run.caveats, [Premise::Poll.of("get")]);
}

#[test]
fn a_wait_that_nothing_can_end_is_a_deadlock_after_the_latest_call() {
    let program = Program::new(async |worker: Worker| {
        worker.mail(1).await?;
        std::future::pending().await
    });
    let Some(Stop::Hang(hang)) = program.play("baseline").stop else { panic!("it did not hang") };
    assert_eq!((hang.cause, hang.stuck[0].call, hang.stuck[0].is_inside), (HangCause::Deadlock, Some(0), false));
}

#[test]
fn traffic_outside_all_sites_is_a_sighting_if_it_may_change_something() {
    let program = Program::new(async |worker: Worker| {
        for (peer, route, is_http) in
            [("api", Some("POST /mail"), true), ("cdn", None, true), ("database", None, false)]
        {
            let (to, route) = (Destination::Elsewhere(peer.into()), route.map(Into::into));
            let request = is_http.then_some(SentRequest { route, fingerprint: 0, sameness: None, has_begun: false });
            worker.send(Sent {
                to,
                request,
                is_http,
                keeps_real_time: true,
                goes_by_clock: false,
                connection: 0,
                statements: Vec::new(),
            });
        }
        Ok(())
    });
    let run = program.play("baseline");
    assert_eq!(run.sightings, [Sighting::UnseenRequest("POST /mail".into())]);
    assert_eq!(run.caveats, [Premise::OtherClock.of("database"), Premise::Traffic.of("database")]);
}
