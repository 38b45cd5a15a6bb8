//! Whether the manifest and its policy still decide as the fixtures say.

use retrial_cli::policy;

use super::Lab;
use crate::flaw::Flaw;
use crate::host::{Question, Session};
use crate::tool::Echo;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures");

trial! {
    [
        messages = policy::inputs::<Question>(FIXTURES),
        invariants = [policy::replay(FIXTURES)],
        // A replay judges only the run with no fault, so the search is kept short.
        faults = [duplicate_delivery],
    ]
    Lab<Echo> = setup => run(question: &Question);
    looser_policy: LooserPolicy, "an edit of the policy allows a fourth attempt";
}

fn setup(flaw: Flaw) -> anyhow::Result<Lab<Echo>> {
    Lab::new(Echo, flaw)
}

async fn run(lab: &Lab<Echo>, question: &Question) -> anyhow::Result<()> {
    Session::consult(&lab.policy, &lab.shell, lab.flaw, question).await;
    Ok(())
}
