//! The kinds of finding, which a target's `allow` names.

named_enum! {
    /// The kind of a finding.
    pub enum Code {
        /// One effect happened twice.
        DuplicateWrite = "duplicate_write",
        /// An effect of the baseline never happened.
        LostWrite = "lost_write",
        /// One key was sent for two effects.
        KeyReused = "key_reused",
        /// An invariant or contract failed.
        InvariantViolated = "invariant_violated",
        /// A delivery deadlocked, or outran the time or call limit.
        Hang = "hang",
        /// The scenario's process died.
        Aborted = "aborted",
        /// There are more identities than in the baseline.
        ExtraWrite = "extra_write",
        /// A message ran out of redeliveries.
        NeverAcknowledged = "never_acknowledged",
        /// A delivery panicked.
        Panic = "panic",
        /// Two runs of one scenario differ.
        Nondeterministic = "nondeterministic",
    }
}

named_enum! {
    /// Whether a finding makes its target unsafe.
    pub enum Severity {
        /// It does.
        Error = "error",
        /// It does not.
        Warning = "warning",
    }
}

impl Code {
    /// The severity of every finding with this code.
    pub fn severity(self) -> Severity {
        match self {
            Self::ExtraWrite | Self::NeverAcknowledged | Self::Panic | Self::Nondeterministic => Severity::Warning,
            _ => Severity::Error,
        }
    }
}
