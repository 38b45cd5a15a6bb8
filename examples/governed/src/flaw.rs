//! The mistakes that the buggy twins make.

/// One mistake at a time. The lines that mention a flaw are all that sets its twin apart.
#[derive(Clone, Copy, PartialEq)]
pub enum Flaw {
    None,
    /// Waits for the tool however long it takes.
    NoToolTimeout,
    /// Counts a tool's errors against the breaker, and not its timeouts.
    BreakerIgnoresTimeouts,
    /// Writes no audit record while the breaker is open.
    NoAuditWhileOpen,
    /// Records a call that the breaker turned away as one that was started.
    AuditsRejectionAsStarted,
    /// Shows the after-call gate only what worked.
    HidesToolError,
    /// Does not tell the policy how many attempts there have been.
    PassesNoCounter,
    /// Has a policy that was edited to allow one attempt more.
    LooserPolicy,
    /// Counts only the attempts that were allowed.
    FreeDenials,
    /// Counts on the runtime to enforce the manifest's approval timeout.
    TrustsManifestTimeout,
    /// Answers for the approver with the identity that was asked about.
    EchoesIdentity,
    /// Hands the agent the text of the runtime's error.
    ShowsBlockedError,
    /// Keeps the runtime's own records as the audit trail.
    StockAudit,
    /// Goes on with the value that it had before the gate.
    KeepsOriginal,
    /// Leaves the sandbox on the host's network.
    SharesNetwork,
    /// Sets no limit on the size of files.
    NoFileLimit,
    /// Stops waiting for the tool, and leaves it running.
    LeavesToolRunning,
    /// Runs the tool unconfined when the sandbox does not start.
    FallsBackToHost,
}
