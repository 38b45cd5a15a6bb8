//! A crash is as sudden as a kill, and a restart is a new process.

use crate::clean::assert_clean;
use crate::{Report, strain};

#[test]
fn a_restart_gets_new_random_numbers_and_a_new_process_id() {
    assert_clean(&mut strain(&["every_boot_is_a_new_process"]));
}

#[test]
fn a_crash_is_no_panic_and_poisons_nothing() {
    assert_clean(&mut strain(&["lock_held_by_the_handler"]));
    assert_clean(&mut strain(&["lock_held_by_an_async_handler"]));
}

#[test]
fn a_crash_poisons_no_lock_of_a_scoped_thread() {
    assert_clean(&mut strain(&["lock_held_by_a_scoped_thread"]));
}

#[test]
fn a_crash_on_a_scoped_thread_poisons_no_lock_of_its_parent() {
    assert_clean(&mut strain(&["lock_held_around_a_joined_thread"]));
    assert_clean(&mut strain(&["lock_held_around_a_scope"]));
}

#[test]
fn a_crash_in_a_lazy_static_is_no_alarm() {
    assert_clean(&mut strain(&["crash_while_a_static_is_made"]));
}

#[test]
fn a_worker_that_cannot_restart_is_unsafe() {
    let report = Report::of(&mut strain(&["stale_lock_file"]));
    assert_eq!(report.verdict(), "unsafe", "{report}");
    assert!(report.0["targets"][0]["reasons"].to_string().contains("could not start again"), "{report}");
    assert_clean(&mut strain(&["lock_that_dies_with_its_holder"]));
}
