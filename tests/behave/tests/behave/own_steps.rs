//! Steps that the user defines, and the playlist.

use crate::scenario;

#[test]
fn an_own_step_wins_over_a_built_in_one_that_came_after_the_first_release() {
    let project = || scenario("fixed", r#"And "notify" has an outage; Then the run is safe"#);
    project().run().ends(1, &["never fired"]);
    project().env("EXTRA_PATTERN", "{string} has an outage").run().ends(0, &["PASS"]);
}

#[test]
fn a_then_step_fails_by_a_panic_or_an_error() {
    scenario("fixed", r#"Then the refunds are "p2""#).run().ends(1, &["--> a.feature:4", "left: ", "refund(\"p1\""]);
    scenario("steps::shop", r#"Then the note is "x""#).run().ends(1, &["--> a.feature:4", "does not hold: it is \"\""]);
}

#[test]
fn a_step_that_cannot_do_its_job_is_no_regression() {
    for (target, step, cause) in [
        ("fixed", "And a step that fails", "no luck"),
        ("fixed", "And a step that panics", "no nerve"),
        ("steps::shop", "And the orders:", "needs a table"),
        ("steps::shop", "And the note:", "needs a doc string"),
        ("fixed", "And the orders:; | p1 |", "steps::Shop`, which is not what"),
        ("fixed", r#"Then the note is "x""#, "steps::Shop`, which is not what"),
        ("fixed", "Then these are refunded:", "needs a table"),
        ("fixed", "Then many refunds are made", "`many` cannot be read"),
        ("fixed", "Then 1 refunds are made; | p2 |", "did not read its table"),
        ("fixed", "Then 1 refunds are made; ```; p2; ```", "did not read its doc string"),
        ("steps::shop", "And the orders:; ```; p2; ```; | p1 |", "did not read its doc string"),
        ("fixed", r#"Then a step looks up "refnud""#, "no site named `refnud`"),
    ] {
        let run = scenario(target, &format!("{step}; Then the run is safe")).run();
        run.ends(2, &["NO VERDICT", "a.feature:4", cause]);
    }
}

#[test]
fn steps_get_the_world_the_trace_tables_and_doc_strings() {
    let steps = r#"And the orders:
        | p1   | a\|b |
        # A comment, and a backslash that escapes nothing.
        | C:\x |      |
        And the note:
        """text
        one
          # two

        @three \"\"\"
        """
        And "refund" loses its acknowledgement on call 2
        Then the refunds are "p1+a|b" "C:\\x+"
        And the note is "one\n  # two\n\n@three \"\"\"""#;
    for isolation in ["fork", "exec"] {
        scenario("steps::shop", steps).env("RETRIAL_ISOLATION", isolation).run().ends(0, &["PASS"]);
    }
}

#[test]
fn a_playlist_that_runs_out_is_an_error() {
    let steps =
        "When the message is delivered 3 times; Then the run is safe; And the playlist gave \"first second third\"";
    scenario("player", steps)
        .run()
        .ends(1, &["the playlist `model` has run out: this is invocation 3, and it holds 2"]);
}

#[test]
fn a_playlist_keeps_its_place_through_a_crash() {
    let steps = r#"And the worker crashes after "refund"; Then the playlist gave "first second""#;
    scenario("player", steps).run().ends(0, &["PASS"]);
}

#[test]
fn a_step_must_hold_after_a_streak_that_is_pinned_and_where_a_condition_is_not_met() {
    scenario("four_tries", r#"And the faults "streak@refund#1..3"; Then the refunds are "p1""#)
        .run()
        .ends(0, &["PASS"]);
    let given_up = scenario("four_tries", r#"And the faults "streak@refund#1..5"; Then the refunds are "p1""#);
    given_up.run().ends(1, &["does not hold once the retries have run out"]);
    let steps = r#"And the worker crashes after "notify"; Then "notify" takes effect 1 time"#;
    scenario("remembering", steps).run().ends(1, &["condition[process_memory]"]);
}
