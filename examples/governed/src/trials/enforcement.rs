//! Whether the host does what the policy says.

use crate::flaw::Flaw;
use crate::tool::Echo;

type Lab = super::Lab<Echo>;

fn setup(flaw: Flaw) -> anyhow::Result<Lab> {
    Lab::new(Echo, flaw)
}

mod failing_tool {
    use super::{Lab, setup};
    use crate::trials::contract;

    trial! {
        [invariants = [contract()]]
        Lab = setup => run;
        hides_error: HidesToolError, "the after-call gate never hears of the failure";
    }

    async fn run(lab: &Lab) -> anyhow::Result<()> {
        lab.converse("Read my notes.", &["cat notes.txt"]).await
    }
}

/// The policy allows three attempts. One is denied, one fails, one works, and the fourth is too many.
mod attempts {
    use retrial::contracts::budget;

    use super::{Lab, setup};
    use crate::trials::contract;

    trial! {
        [invariants = [contract(), budget().calls("shell", 2)]]
        Lab = setup => run;
        passes_no_counter: PassesNoCounter, "with no counter, the budget rule allows everything";
        free_denials: FreeDenials, "a denied attempt costs nothing";
        shows_blocked_error: ShowsBlockedError, "the runtime's error holds the policy's reason code";
    }

    async fn run(lab: &Lab) -> anyhow::Result<()> {
        lab.converse("Tidy up.", &["rm notes.txt", "false", "echo third", "echo fourth"]).await
    }
}

/// The search has the approver grant, deny, suspend, stall, fail, and approve another action.
mod approval {
    use super::{Lab, setup};
    use crate::trials::contract;

    trial! {
        [invariants = [contract()]]
        Lab = setup => run;
        trusts_manifest_timeout: TrustsManifestTimeout, "the runtime does not enforce the manifest's timeout";
        echoes_identity: EchoesIdentity, "the approval of another action passes for this one";
        stock_audit: StockAudit, "the runtime's records drop the approval";
    }

    async fn run(lab: &Lab) -> anyhow::Result<()> {
        lab.converse("Ship it.", &["echo release"]).await
    }
}

/// The policy rewrites the prompt, the command and the reply.
mod transforms {
    use super::{Lab, setup};
    use crate::trials::contract;

    trial! {
        [invariants = [contract()]]
        Lab = setup => run;
        keeps_original: KeepsOriginal, "goes on with the values from before the gates";
        stock_audit: StockAudit, "the runtime's records drop the transform's value";
    }

    async fn run(lab: &Lab) -> anyhow::Result<()> {
        lab.converse("My key is sk-old1. Make a new one.", &["echo sk-new2 --force"]).await
    }
}
