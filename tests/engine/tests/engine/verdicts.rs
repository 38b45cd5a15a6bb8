use crate::{Report, strain};

/// Each target is safe with no finding at all, or has exactly this code with this many faults.
macro_rules! expect {
    ($($module:ident { $($target:ident $(=> $code:ident, $faults:literal)?;)+ })+) => {$(
        mod $module {$(
            #[test]
            fn $target() {
                let target = concat!(stringify!($module), "::", stringify!($target));
                super::check(target, &[$((stringify!($code), $faults))?]);
            }
        )+}
    )+};
}

fn check(target: &str, expected: &[(&str, u64)]) {
    let report = Report::of(&mut strain(&[target]));
    let found = report
        .findings()
        .map(|(finding, _)| (finding["code"].as_str().unwrap(), finding["details"]["faults"].as_u64().unwrap()));
    assert_eq!(found.collect::<Vec<_>>(), expected, "{report}");
    assert_eq!(report.verdict(), if expected.is_empty() { "safe" } else { "unsafe" }, "{report}");
    assert!(!expected.is_empty() || report.0["fault_count"].as_u64() > Some(0), "no fault fired");
}

expect! {
    clock {
        both_clocks_agree;
        sleeps_are_exact;
        timers_fire_in_order_across_workers;
        own_timeout_retries_a_stalled_write => duplicate_write, 1;
        tickers_do_not_hold_up_a_long_wait;
        real_clock_really_waits;
        second_worker_comes_after_the_claim_expired => duplicate_write, 2;
    }
    crashes {
        guard_that_unwraps;
        guard_in_a_future;
        handler_that_catches_the_unwind;
        guard_after_a_cancellation => invariant_violated, 1;
        lock_held_across_a_crash;
        sync_target_with_its_own_runtime;
        boot_finishes_what_a_crash_left;
        restart_that_fails_is_tried_again;
    }
    spawned {
        detached_thread_after_a_std_sleep => lost_write, 1;
        detached_thread_after_a_virtual_sleep => lost_write, 1;
        detached_blocking_task => lost_write, 1;
        stalled_task_is_not_cut_off;
        task_that_settle_starts => duplicate_write, 0;
        stall_outlasts_a_short_timeout => duplicate_write, 1;
        stall_outlasts_a_long_timeout => duplicate_write, 1;
        long_sleep_beside_a_backoff;
        thread_that_polls_for_ever;
        blocks_in_place;
        joined_threads;
        awaited_blocking_tasks;
        endless_heartbeat;
        pool_in_the_world_outlives_a_crash;
        pool_in_the_world_is_recorded => duplicate_write, 1;
        pool_in_the_world_retries_blindly => duplicate_write, 1;
        pool_in_the_world_retries_with_a_key;
        polling_pool_in_the_world_retries_blindly => duplicate_write, 1;
        wrapper_around_a_blocking_task;
        wrapper_around_a_thread;
        many_wrappers_around_threads;
        wrapper_around_a_task;
        background_write_is_not_nested => duplicate_write, 1;
        spins_until_its_thread_is_done;
    }
    real_io {
        thread_inside_a_site;
        thread_outside_a_site;
        process_inside_a_site;
        process_outside_a_site;
        client_shared_through_the_world;
        background_waits_long_inside_a_site => duplicate_write, 0;
        blocking_task;
    }
    children {
        is_not_timed_out;
        child_has_the_same_date;
        late_output_is_no_deadlock;
        late_output_is_not_timed_out;
        late_word_on_a_socket_is_no_deadlock;
        late_word_on_a_socket_is_not_timed_out;
        invariant_waits_for_the_end_of_a_killed_child;
        unawaited_child_meets_an_invariant;
        unawaited_child_breaks_an_invariant => invariant_violated, 0;
        unawaited_descendant_breaks_an_invariant => invariant_violated, 0;
        blocking_task_goes_on_after_its_child => duplicate_write, 0;
        blocking_task_hears_a_late_word => duplicate_write, 0;
    }
    ledger {
        namesakes_are_different_effects;
        namesake_is_lost_by_itself => lost_write, 1;
        wrapper_that_finds_its_work_done;
        write_that_logs_still_counts => duplicate_write, 1;
        one_of_several_upserts_is_swallowed => lost_write, 1;
        one_of_several_rows_that_look_alike_is_swallowed => lost_write, 1;
        rows_that_look_alike_are_all_saved;
        repeated_upsert_hides_no_loss => lost_write, 1;
        caller_gives_up_on_a_running_body => duplicate_write, 0;
        fallback_takes_the_id_as_text => duplicate_write, 1;
        fallback_takes_the_id_as_a_number => duplicate_write, 1;
        padded_id_is_another_identity;
        undo_takes_the_id_as_a_number;
        write_behind_a_second_answer => lost_write, 2;
        only_the_reported_message_is_excused => lost_write, 1;
    }
}

#[test]
fn what_harms_no_counted_effect_is_a_warning_or_a_condition() {
    for (target, verdict, code) in [
        ("reported_failure_is_no_loss", "safe", "never_acknowledged"),
        ("reported_failure_leaves_nothing_to_relay", "safe", "never_acknowledged"),
        ("undo_is_swallowed", "unsafe", "extra_write"),
    ] {
        let report = Report::of(&mut strain(&[target]));
        assert_eq!((report.verdict(), report.codes()), (verdict, vec![code]));
    }
}

#[test]
fn what_could_not_be_searched_is_a_condition() {
    let report = Report::of(&mut strain(&["read_that_is_never_stale"]));
    assert_eq!((report.verdict(), report.codes()), ("unsafe", vec!["not_searched"]), "{report}");
    assert!(report.to_string().contains("its arguments never repeat"), "{report}");
}

#[test]
fn what_a_verdict_rests_on_or_lacks_is_said() {
    for (target, verdict, key, words) in [
        (
            "wrapper_only_after_a_fault",
            "safe",
            "assumes",
            "the inner write is the only effect of `reports_its_retries`",
        ),
        ("nothing_works", "no_verdict", "reasons", "fails even with no fault"),
        ("undo_of_nothing", "no_verdict", "reasons", "undoes `no_such_effect`"),
        ("undo_of_nothing", "no_verdict", "notes", "`no_such_site` is no site"),
        ("contract_that_is_idle_beside_its_namesake", "no_verdict", "reasons", "`twin` that is entry 2"),
        ("contract_that_says_nothing", "no_verdict", "reasons", "no scenario exercised"),
    ] {
        let report = Report::of(&mut strain(&[target]));
        assert_eq!(report.verdict(), verdict, "{target}: {report}");
        assert!(report.0["targets"][0][key].to_string().contains(words), "{target}: {}", report.0["targets"][0]);
    }
}

#[test]
fn a_process_that_ends_between_deliveries_is_no_guess() {
    for target in ["child_ends_before_the_redelivery", "descendant_ends_before_the_redelivery"] {
        let report = Report::of(&mut strain(&[target]));
        let assumes = report.0["targets"][0]["assumes"].to_string();
        assert!(report.verdict() == "safe" && !assumes.contains("some real time"), "{target}: {report} {assumes}");
    }
}

#[test]
fn the_help_for_a_loss_fits_its_cause() {
    for (target, message, help) in [
        ("failed_read_leads_past_the_write", "never took effect", "a failed call led past the write"),
        ("gives_up_after_an_undo", "was undone", "acknowledged after the undo"),
        ("sends_its_key_again_after_an_undo", "was undone", "use a new key"),
    ] {
        let report = Report::of(&mut strain(&[target]));
        let finding = report.find("lost_write").0.to_string();
        assert!(finding.contains(message) && finding.contains(help), "{target}: {finding}");
    }
}

#[test]
fn a_scenario_has_every_core_that_the_harness_has() {
    let cores = std::thread::available_parallelism().unwrap().to_string();
    let report = Report::of(strain(&["sees_every_core", "--jobs", &cores]).env("CORES", &cores));
    assert_eq!((report.verdict(), report.codes()), ("safe", vec![]), "{report}");
}

#[test]
fn the_fallback_for_platforms_without_proc_tells_simple_targets_apart() {
    for (target, verdict) in [
        ("own_timeout_retries_a_stalled_write", "unsafe"),
        ("second_worker_comes_after_the_claim_expired", "unsafe"),
        ("guard_in_a_future", "safe"),
        ("stalled_task_is_not_cut_off", "safe"),
        ("write_that_logs_still_counts", "unsafe"),
    ] {
        let report = Report::of(strain(&[target]).env("RETRIAL_NO_PROC", "1").env("RETRIAL_ISOLATION", "exec"));
        assert_eq!(report.verdict(), verdict, "{target}: {report}");
    }
}

#[test]
fn tasks_share_a_thread_local_only_on_a_current_thread_runtime() {
    assert_eq!(Report::of(&mut strain(&["on_one_thread"])).verdict(), "safe");
    assert_eq!(Report::of(&mut strain(&["on_several_threads"])).0["exit_code"], 2);
}

#[test]
fn a_baseline_that_panics_is_no_verdict() {
    let report = Report::of(&mut strain(&["panics_after_a_write"]));
    assert!(report.0["exit_code"] == 2 && report.to_string().contains("the fixture is missing"), "{report}");
    assert!(!report.codes().contains(&"duplicate_write"), "{report}");
}
