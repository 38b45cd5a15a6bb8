//! The targets: each trial has a `fixed` host and its buggy twins.

use std::time::Duration;

use agent_control_spec::ActivatedPolicy;
use agent_hooks::HostError;
use retrial::contracts::{Governed, governed};
use retrial::{Decision, Value};

use crate::flaw::Flaw;
use crate::host::Session;
use crate::tool::Shell;

/// Declares a trial's `fixed` target and an `xfail` twin for each flaw. `setup` takes the flaw, and
/// `run` takes what it built and the arguments that follow its name.
macro_rules! trial {
    (
        $options:tt $world:ty = $setup:path => $run:ident $arguments:tt;
        $($twin:ident: $flaw:ident, $reason:literal;)*
    ) => {
        trial!(@one $options $world, $setup, $run $arguments, fixed None);
        $(trial!(@one $options $world, $setup, $run $arguments, $twin $flaw $reason);)*
    };
    ($options:tt $world:ty = $setup:path => $run:ident; $($twins:tt)*) => {
        trial!($options $world = $setup => $run(); $($twins)*);
    };
    (
        @one [$($option:tt)*] $world:ty, $setup:path, $run:ident($($argument:ident: $type:ty),*),
        $name:ident $flaw:ident $($reason:literal)?
    ) => {
        // Every scenario compiles the policy, so the search stays at one fault, and at one length for each wait.
        #[retrial::agent_target(
            $(xfail = $reason,)?
            setup = || $setup(crate::flaw::Flaw::$flaw),
            max_faults = 1,
            latency = "2m",
            redeliver_after = "2m",
            skip_faults = [concurrent_delivery],
            $($option)*
        )]
        async fn $name(world: &$world, $($argument: $type),*) -> anyhow::Result<()> {
            $run(world, $($argument),*).await
        }
    };
}

mod confinement;
mod enforcement;
mod replay;
mod slow_tool;

/// What the host promises, in every trial.
fn contract() -> Governed {
    governed("before_tool")
        .approver("ask_approver", meaning)
        .approval_timeout(Duration::from_secs(30))
        .approval_identity("identity")
        .mismatch_reasons([HostError::ApprovalIdentityMismatch.to_string()])
        .after_call("after_tool")
        .filters(["screen_input", "screen_output"])
        .published(["reply"])
        .charges("attempts")
        .denials("denial", ["shell policy"])
        .audit("audit")
        .audit_keeps(["evidence", "input_identity", "enforced_identity"])
}

fn meaning(answer: &Value) -> Decision {
    match answer["outcome"].as_str() {
        Some("approve") => Decision::Allow,
        Some("unresolved") => Decision::Pending,
        _ => Decision::Deny,
    }
}

/// The world of a trial.
struct Lab<S> {
    policy: ActivatedPolicy,
    shell: S,
    flaw: Flaw,
}

impl<S: Shell> Lab<S> {
    fn new(shell: S, flaw: Flaw) -> anyhow::Result<Self> {
        Ok(Self { policy: crate::policy::activate(flaw)?, shell, flaw })
    }

    fn session(&self) -> anyhow::Result<Session<'_, S>> {
        Session::new(&self.policy, &self.shell, self.flaw)
    }

    /// A conversation that the user does not cancel.
    async fn converse(&self, prompt: &str, commands: &[&str]) -> anyhow::Result<()> {
        self.session()?.converse(prompt, commands, std::future::pending).await
    }
}
