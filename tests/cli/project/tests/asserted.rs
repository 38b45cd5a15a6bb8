//! `assert_safe` in an integration test.

use std::io::{Error, Result};
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use retrial::agent_target;
use retrial_cli::assert_safe;

static SENDS_KEY: AtomicBool = AtomicBool::new(true);

#[agent_target(max_faults = 1)]
fn switchable() -> Result<()> {
    bakery::bake("rye", SENDS_KEY.load(SeqCst).then_some("rye"))
}

#[agent_target(xfail = "it sends no key")]
fn known() -> Result<()> {
    bakery::bake("rye", None)
}

#[agent_target(xfail = "it used to send no key", max_faults = 1)]
fn mended() -> Result<()> {
    bakery::bake("rye", Some("rye"))
}

#[agent_target]
fn broken() -> Result<()> {
    bakery::bake("rye", Some("rye")).and(Err(Error::other("the oven is cold")))
}

#[agent_target]
fn idle() {}

mod counter {
    /// It makes `take_order` an ambiguous name.
    #[retrial::agent_target]
    fn take_order() {}
}

#[test]
fn orders_are_safe() {
    assert_safe("bakery::take_order");
}

#[test]
fn a_big_order_is_safe() {
    assert_safe("big_order");
}

#[test]
fn a_big_order_is_safe_inside_a_runtime() {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async { assert_safe("big_order") });
}

#[test]
fn each_call_sees_what_the_test_did_before_it() {
    assert_safe("switchable");
    SENDS_KEY.store(false, SeqCst);
    let report = catch_unwind(|| assert_safe("switchable")).unwrap_err().downcast::<String>().unwrap();
    assert!(report.contains("error[duplicate_write]"), "{report}");
    SENDS_KEY.store(true, SeqCst);
    assert_safe("switchable");
}

#[test]
fn an_expected_failure_passes() {
    assert_safe("known");
}

#[test]
#[should_panic = "XPASS  asserted::mended"]
fn an_unexpected_pass_fails() {
    assert_safe("mended");
}

#[test]
#[should_panic = "the oven is cold"]
fn no_verdict_fails() {
    assert_safe("broken");
}

#[test]
#[should_panic = "SKIPPED  asserted::idle"]
fn being_skipped_fails() {
    assert_safe("idle");
}

#[test]
#[should_panic = "did you mean `bakery::big_order`"]
fn an_unknown_target_fails() {
    assert_safe("big_ordre");
}

#[test]
fn another_thread_is_refused() {
    let refusal =
        std::thread::spawn(|| assert_safe("bakery::take_order")).join().unwrap_err().downcast::<String>().unwrap();
    assert!(refusal.contains("call it on the test's own thread"), "{refusal}");
}

#[test]
#[cfg(target_os = "linux")]
fn ctrl_c_is_left_to_the_test_runner() {
    const SIGINT_AND_SIGTERM: u64 = 1 << 1 | 1 << 14;
    assert_safe("known");
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
    assert_eq!(u64::from_str_radix(caught.trim(), 16).unwrap() & SIGINT_AND_SIGTERM, 0);
}
