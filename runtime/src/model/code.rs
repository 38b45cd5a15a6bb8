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
        /// The end state is not the baseline's.
        StateDiverged = "state_diverged",
        /// It goes wrong once a static is lost in a crash, or is each worker's own.
        ProcessMemory = "process_memory",
        /// It goes wrong when a crash runs no `Drop`.
        CleanupOnCrash = "cleanup_on_crash",
        /// It goes wrong when different messages overlap or overtake.
        MessageOrder = "message_order",
        /// One effect is asked for with different contents.
        PayloadChanged = "payload_changed",
        /// An identity of the baseline is missing, and another stands in its place.
        IdentityChanged = "identity_changed",
        /// After an ambiguous failure, another site writes the same identity.
        SharedEffect = "shared_effect",
        /// An HTTP request that may change something is no site of its own.
        UnseenWrite = "unseen_write",
        /// The handler runs in a server that `setup` started.
        HandlerInWorld = "handler_in_world",
        /// A part of the search could not be done.
        NotSearched = "not_searched",
        /// An undo takes effect twice.
        UndoRepeated = "undo_repeated",
        /// Something that matters keeps the real time, while the scenario's clock skips ahead.
        RealClock = "real_clock",
        /// It goes wrong only if a stall, or the wait for a redelivery, lasts an hour.
        LongDelay = "long_delay",
        /// A worker changes a store outside all sites.
        UnseenTraffic = "unseen_traffic",
    }
}
