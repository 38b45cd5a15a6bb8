//! The corners of the ledger.

use std::io::Result;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use retrial::contracts::{Contract, Judgement};
use retrial::{agent_target, write};

use crate::sites::{keyed, look, plain};

mod mail {
    #[retrial::write(identity = id, key = id)]
    pub fn create(id: &str) -> std::io::Result<()> {
        let _ = id;
        Ok(())
    }
}

mod billing {
    #[retrial::write(identity = id, key = id)]
    pub fn create(id: &str) -> std::io::Result<()> {
        let _ = id;
        Ok(())
    }
}

#[agent_target(max_faults = 1)]
fn namesakes_are_different_effects() -> Result<()> {
    mail::create("a")?;
    billing::create("a")
}

#[agent_target(faults = [before_operation_failure], max_faults = 1)]
fn namesake_is_lost_by_itself() -> Result<()> {
    mail::create("a")?;
    let _ = billing::create("a");
    Ok(())
}

#[write]
fn guarded_tool() -> Result<()> {
    static DONE: AtomicBool = AtomicBool::new(false);
    if !DONE.load(SeqCst) {
        keyed("a")?;
        DONE.store(true, SeqCst);
    }
    Ok(())
}

#[agent_target]
fn wrapper_that_finds_its_work_done() -> Result<()> {
    guarded_tool()
}

#[write(may_repeat, may_skip)]
fn log() {}

#[write(identity = "a")]
fn send_and_log() -> Result<()> {
    log();
    Ok(())
}

#[agent_target]
fn write_that_logs_still_counts() -> Result<()> {
    send_and_log()
}

#[write(may_repeat)]
fn upsert(row: u8) -> Result<()> {
    let _ = row;
    Ok(())
}

#[agent_target]
fn one_of_several_upserts_is_swallowed() -> Result<()> {
    upsert(1)?;
    let _ = upsert(2);
    Ok(())
}

#[write(identity = "a")]
async fn applies_and_then_waits() -> Result<()> {
    static IS_FIRST: AtomicBool = AtomicBool::new(true);
    if IS_FIRST.swap(false, SeqCst) {
        tokio::time::sleep(Duration::from_secs(60)).await;
    }
    Ok(())
}

#[agent_target(max_faults = 0)]
async fn caller_gives_up_on_a_running_body() {
    while tokio::time::timeout(Duration::from_secs(1), applies_and_then_waits()).await.is_err() {}
}

#[agent_target(messages = ["a", "b"], redeliveries = 0, faults = [before_operation_failure, crash])]
fn reported_failure_is_no_loss(id: &&str) -> Result<()> {
    plain(id)
}

/// The failure of message `a` is reported. That must not excuse the one that `b` swallows.
#[agent_target(messages = ["a", "b"], redeliveries = 0, faults = [], scenarios = ["before_operation_failure@plain#*"])]
fn only_the_reported_message_is_excused(id: &&str) -> Result<()> {
    plain(id).or_else(|error| if *id == "a" { Err(error) } else { Ok(()) })
}

#[write(identity = id, undoes = "keyed")]
fn release(id: &str) -> Result<()> {
    let _ = id;
    Ok(())
}

#[agent_target(faults = [before_operation_failure])]
fn undo_is_swallowed() -> Result<()> {
    keyed("a")?;
    release("a").or(Ok(()))
}

#[write(undoes = "no_such_effect")]
fn misspelt_release() {}

#[agent_target(max_faults = 1, allow = [lost_write(no_such_site)])]
fn undo_of_nothing() {
    misspelt_release();
}

#[retrial::read(eventually_consistent)]
fn search(attempt: u32) -> u32 {
    attempt
}

#[agent_target(faults = [timeout, stale_read])]
fn read_that_is_never_stale() -> Result<()> {
    static ATTEMPTS: AtomicU32 = AtomicU32::new(0);
    search(ATTEMPTS.fetch_add(1, SeqCst));
    keyed("a")
}

#[write]
fn server_is_down() -> Result<()> {
    Err(std::io::ErrorKind::NotConnected.into())
}

#[agent_target(max_faults = 1, setup = || retrial::choose("plan", [1, 2]))]
fn nothing_works(_: &u8) {
    let _ = server_is_down();
}

struct NoClauses;

impl Contract for NoClauses {
    fn name(&self) -> &str {
        "no_clauses"
    }

    fn check(&self, _: &retrial::Trace) -> Judgement {
        Judgement::default()
    }
}

struct Exercised(bool);

impl Contract for Exercised {
    fn name(&self) -> &str {
        "twin"
    }

    fn check(&self, _: &retrial::Trace) -> Judgement {
        Judgement::of(|judgement| {
            if self.0 {
                judgement.pass("holds")
            } else {
                judgement.declare("holds")
            }
            Ok(())
        })
    }
}

#[agent_target(max_faults = 1, invariants = [Exercised(true), Exercised(false)])]
fn contract_that_is_idle_beside_its_namesake() -> Result<()> {
    keyed("a")
}

#[agent_target(max_faults = 1, invariants = [NoClauses])]
fn contract_that_says_nothing() -> Result<()> {
    keyed("a")
}

#[write(identity = id, effect = "notice")]
fn notify_by_number(id: u64) -> Result<()> {
    let _ = id;
    Ok(())
}

#[write(identity = id, effect = "notice")]
fn notify_by_text(id: &str) -> Result<()> {
    let _ = id;
    Ok(())
}

#[agent_target(faults = [lost_acknowledgement])]
fn fallback_takes_the_id_as_text() -> Result<()> {
    notify_by_number(7).or_else(|_| notify_by_text("7"))
}

#[agent_target(faults = [lost_acknowledgement])]
fn fallback_takes_the_id_as_a_number() -> Result<()> {
    notify_by_text("7").or_else(|_| notify_by_number(7))
}

#[agent_target(faults = [before_operation_failure], max_faults = 1, messages = [0, 1])]
fn padded_id_is_another_identity(message: &u8) -> Result<()> {
    if *message == 0 { notify_by_number(7) } else { notify_by_text("007") }
}

#[write(identity = id, undoes = "plain")]
fn withdraw(id: u64) {
    let _ = id;
}

#[agent_target(faults = [latency], max_faults = 1)]
fn undo_takes_the_id_as_a_number() -> Result<()> {
    plain("7")?;
    withdraw(7);
    plain("7")
}

#[write(identity = "a")]
fn reports_its_retries(is_retry: bool) -> Result<()> {
    if is_retry { upsert(1) } else { Ok(()) }
}

#[agent_target(faults = [lost_acknowledgement], max_faults = 1)]
fn wrapper_only_after_a_fault() -> Result<()> {
    reports_its_retries(false).or_else(|_| reports_its_retries(true))
}

struct Row;

impl Row {
    #[write(may_repeat)]
    fn save(&self) -> Result<()> {
        Ok(())
    }
}

#[agent_target]
fn one_of_several_rows_that_look_alike_is_swallowed() {
    [Row, Row, Row].iter().for_each(|row| drop(row.save()));
}

#[agent_target]
fn rows_that_look_alike_are_all_saved() -> Result<()> {
    [Row, Row].iter().try_for_each(Row::save)
}

/// The first upsert comes twice, which must not make up for the second.
#[agent_target(faults = [crash], max_faults = 1)]
fn repeated_upsert_hides_no_loss() -> Result<()> {
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    let is_retry = HAS_BEGUN.swap(true, SeqCst);
    upsert(1)?;
    if is_retry { Ok(()) } else { upsert(2) }
}

fn relay(outbox: &AtomicBool) -> Result<()> {
    if outbox.load(SeqCst) { plain("a") } else { Ok(()) }
}

#[agent_target(setup = AtomicBool::default, settle = relay, redeliveries = 0, faults = [before_operation_failure])]
fn reported_failure_leaves_nothing_to_relay(outbox: &AtomicBool) -> Result<()> {
    keyed("row").map(|()| outbox.store(true, SeqCst))
}

#[agent_target]
fn write_behind_a_second_answer() {
    if retrial::choose("plan", ["reply", "refund"]) == "refund" {
        let _ = keyed("a");
    }
}

#[agent_target(faults = [before_operation_failure], max_faults = 1)]
fn failed_read_leads_past_the_write() -> Result<()> {
    look().map_or(Ok(()), |()| keyed("a"))
}

#[agent_target(faults = [before_operation_failure], max_faults = 1)]
fn gives_up_after_an_undo() -> Result<()> {
    keyed("a")?;
    look().or_else(|_| release("a"))
}

#[agent_target(faults = [before_operation_failure], max_faults = 1)]
fn sends_its_key_again_after_an_undo() -> Result<()> {
    keyed("a")?;
    look().or_else(|error| release("a").and(Err(error)))
}
