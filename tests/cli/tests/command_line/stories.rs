//! A story can be read, and its help is true.

use crate::support::{Folder, judge};

#[test]
fn a_poll_is_told_once_for_each_delivery() {
    for (target, site) in
        [("plain_poll", "next_job"), ("poll_of_two_calls", "next_job"), ("poll_of_two_calls", "jobs_due_by")]
    {
        let story = judge(&format!("test {target}")).exits(1).stdout;
        let polls: Vec<_> = story.lines().filter(|line| line.contains(&format!("read   {site}("))).collect();
        assert!(polls.len() == 2 && polls.iter().all(|line| line.contains("(10 times)")), "{story}");
    }
}

#[test]
fn redeliveries_that_fail_alike_are_told_once() {
    judge("test cleanup_on_crash")
        .says("(14 times) gets the message again")
        .says("(14 times) fails: the order is locked");
}

#[test]
fn calls_that_ask_different_things_are_not_folded() {
    judge("test pages").exits(1).says("page(2)").says("page(4)").never_says("times)");
}

#[test]
fn none_is_shown() {
    judge("test plain_poll").says("(10 times) None");
    judge("test message_order").says("Store::get(\"order-1\")     None");
}

#[test]
fn long_arguments_do_not_crowd_out_short_ones() {
    judge("test long_arguments")
        .exits(1)
        .says("insert(_, \"Settings")
        .says("…, \"order-1\", \"tenant")
        .never_says("Pool");
}

#[test]
fn the_part_that_differs_is_pointed_at() {
    judge("test long_arguments").says("the attempts differ in `key`").says("/try-[1]/v1").says("/try-[2]/v1");
    judge("test payload_changed").says("with different `memo`").says("attempt [1] of").says("attempt [2] of");
}

#[test]
fn only_the_selected_modules_sites_are_listed_as_not_reached() {
    let folder = Folder::new();
    folder.judge("test left -o json --html html").says("not reached: cli_verdicts::stories::left::unused\n");
    assert_eq!(folder.read_json("json")["unreached_sites"], serde_json::json!(["cli_verdicts::stories::left::unused"]));
    assert!(folder.read("html").contains("left::unused") && !folder.read("html").contains("right::unused"));
}

#[test]
fn help_comes_from_what_the_story_shows() {
    judge("test another_answer").exits(1).says("another answer led past the write").never_says("may_skip");
    judge("test outbox").exits(1).says("mark it done only afterwards").never_says("nothing took that up again");
    judge("test short_baseline").says("condition[extra_write]").says("the run with no fault leaves work undone");
    judge("test cleanup_on_crash").says("let locks and claims expire");
    let pinned = judge("test handler_in_world --scenario crash@ship#1:before").exits(2);
    pinned.says("start it in `boot`").never_says("check its name");
}
