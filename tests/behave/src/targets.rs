//! Ordinary targets, which know nothing of feature files.

use std::io::Result;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use retrial::{Trace, agent_target, choose, clock, read, write};

static IS_REFUNDED: AtomicBool = AtomicBool::new(false);

#[read]
fn is_refunded() -> Result<bool> {
    Ok(IS_REFUNDED.load(SeqCst))
}

#[write(identity = id, key = key)]
pub fn refund(id: &str, key: Option<&str>) -> Result<()> {
    IS_REFUNDED.store(true, SeqCst);
    Ok(())
}

#[write(identity = id)]
fn notify(id: &str) -> Result<()> {
    Ok(())
}

#[agent_target(xfail = "it sends no key")]
fn buggy() -> Result<()> {
    refund("p1", None)
}

#[agent_target]
fn fixed() -> Result<()> {
    refund("p1", Some("p1"))
}

/// Goes wrong only in some schedules of a concurrent delivery.
#[agent_target]
fn racy() -> Result<()> {
    if is_refunded()? { Ok(()) } else { refund("p1", None) }
}

/// Loses the refund only in some schedules, and never repeats it.
#[agent_target]
fn timid() -> Result<()> {
    static IS_BUSY: AtomicBool = AtomicBool::new(false);
    static HAS_CLASHED: AtomicBool = AtomicBool::new(false);
    HAS_CLASHED.fetch_or(IS_BUSY.swap(true, SeqCst), SeqCst);
    let is_due = !is_refunded()?;
    IS_BUSY.store(false, SeqCst);
    if is_due && !HAS_CLASHED.load(SeqCst) { refund("p1", Some("p1")) } else { Ok(()) }
}

/// One fault repeats the notice. It takes two to lose the refund.
#[agent_target(faults = [before_operation_failure])]
fn layered() -> Result<()> {
    static HAS_FAILED: AtomicBool = AtomicBool::new(false);
    notify("p1")?;
    refund("p1", Some("p1")).or_else(|error| if HAS_FAILED.swap(true, SeqCst) { Ok(()) } else { Err(error) })
}

#[agent_target]
fn approval() -> Result<()> {
    if choose("approver", ["grant", "deny"]) == "grant" { fixed() } else { Ok(()) }
}

/// Gives up after a minute.
#[agent_target]
fn impatient() -> Result<()> {
    let started = clock::now();
    is_refunded()?;
    if clock::now() > started + Duration::from_secs(60) { Ok(()) } else { fixed() }
}

/// Refunds twice with no fault, and once if its read fails.
#[agent_target]
fn doubles_in_baseline() -> Result<()> {
    if is_refunded().is_ok() {
        refund("p1", None)?;
    }
    refund("p1", None)
}

#[agent_target(messages = ["p1", "p2"])]
fn two_messages(id: &str) -> Result<()> {
    refund(id, None)
}

/// Tries two refunds in all, so that a retry of the first takes the place of the second.
#[agent_target(messages = ["p1", "p2"], faults = [before_operation_failure, lost_acknowledgement])]
fn rationed(id: &str) -> Result<()> {
    static TRIES: AtomicU32 = AtomicU32::new(0);
    if TRIES.fetch_add(1, SeqCst) < 2 { refund(id, None) } else { Ok(()) }
}

#[agent_target(faults = [before_operation_failure], allow = [aborted])]
fn brittle() {
    fixed().unwrap_or_else(|_| std::process::abort());
}

/// Refunds only in the first scenario that runs in a folder.
#[agent_target]
fn leaky() -> Result<()> {
    if std::fs::File::create_new("refunded").is_ok() { fixed() } else { Ok(()) }
}

#[agent_target]
fn only_reads() -> Result<()> {
    is_refunded().map(drop)
}

#[agent_target]
fn always_fails() -> Result<()> {
    Err(std::io::Error::other("out of order"))
}

#[agent_target(invariants = [|_: &Trace| false], allow = [invariant_violated])]
fn lenient() -> Result<()> {
    fixed()
}

/// Does not try again after a terminal error.
#[agent_target]
fn heeds_class() -> Result<()> {
    fixed().or_else(|error| if error.to_string().contains("terminal") { Ok(()) } else { Err(error) })
}

#[read(eventually_consistent)]
fn replica() -> Result<bool> {
    Ok(IS_REFUNDED.load(SeqCst))
}

#[agent_target]
fn trusting() -> Result<()> {
    (0..2).try_for_each(|_| if replica()? { Ok(()) } else { refund("p1", None) })
}

#[derive(Debug)]
struct Jammed;

/// No fault can build its error.
#[write(identity = id)]
fn print(id: &str) -> std::result::Result<(), Jammed> {
    Ok(())
}

#[agent_target]
fn opaque() -> std::result::Result<(), Jammed> {
    print("p1")
}

#[write(identity = id, key = id, may_land_late)]
async fn ship(id: &str) -> Result<()> {
    Ok(())
}

#[agent_target]
async fn shipping() -> Result<()> {
    ship("p1").await
}

/// Only a static keeps it from repeating the notice.
#[agent_target]
fn remembering() -> Result<()> {
    static HAS_NOTIFIED: AtomicBool = AtomicBool::new(false);
    if HAS_NOTIFIED.swap(true, SeqCst) { Ok(()) } else { notify("p1") }
}

#[agent_target]
fn four_tries() {
    (0..4).any(|_| fixed().is_ok());
}
