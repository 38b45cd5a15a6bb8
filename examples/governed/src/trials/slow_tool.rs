//! Whether the host copes with a tool that stalls: it gives up in time, opens its breaker, and keeps its audit right.

use std::time::Duration;

use retrial::Trace;
use retrial::contracts::breaker;

use super::{Lab, contract};
use crate::breaker::{Breaker, COOLDOWN, THRESHOLD};
use crate::flaw::Flaw;
use crate::host::TOOL_TIMEOUT;
use crate::tool::Echo;

/// The time between two conversations. One falls within the breaker's cooldown, and the next after it.
const PAUSE: Duration = Duration::from_secs(20);

trial! {
    [
        boot = |_: &Lab<Echo>| Breaker::default(),
        messages = ["echo one", "echo two", "echo three", "echo four", "echo five", "echo six"],
        invariants = [
            contract(),
            breaker("shell").opens_after(THRESHOLD).cools_down(COOLDOWN).rejections("turned_away"),
            gives_up_in_time,
            audit_tells_what_started,
        ],
        // The breaker opens, and then its probe works, or stalls too.
        scenarios = ["latency@shell#1..2", "latency@shell#1..3"],
    ]
    Lab<Echo> = setup => run(circuit: &Breaker, command: &str);
    no_timeout: NoToolTimeout, "waits for the tool however long it takes";
    never_opens: BreakerIgnoresTimeouts, "a tool that stalls does not open the breaker";
    no_audit_while_open: NoAuditWhileOpen, "verdicts go unrecorded while the breaker is open";
    audits_rejection_as_started: AuditsRejectionAsStarted, "the audit has a command that never started";
}

fn setup(flaw: Flaw) -> anyhow::Result<Lab<Echo>> {
    Lab::new(Echo, flaw)
}

async fn run(lab: &Lab<Echo>, circuit: &Breaker, command: &str) -> anyhow::Result<()> {
    tokio::time::sleep(PAUSE).await;
    lab.session()?.behind(circuit).converse("Say something.", &[command], std::future::pending).await
}

fn gives_up_in_time(trace: &Trace) {
    for call in trace.calls("shell") {
        let waited = call.duration();
        assert!(waited.as_secs() <= TOOL_TIMEOUT.as_secs(), "the host waited {waited:?} for {call}");
    }
}

/// The audit has one record for each call that was started, and one for each that was turned away.
fn audit_tells_what_started(trace: &Trace) {
    for delivery in trace.deliveries().filter(|delivery| !delivery.interrupted()) {
        let audit = trace.events("audit").during(delivery);
        let recorded =
            [true, false].map(|started| audit.filter(|it| it.value()["tool_started"].as_bool() == Some(started)).len());
        let happened = [trace.calls("shell"), trace.events("turned_away")].map(|calls| calls.during(delivery).len());
        assert_eq!(recorded, happened, "the audit miscounts the calls that were [started, turned away]");
    }
}
