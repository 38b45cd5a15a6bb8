//! What a check has to say about a run.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Location, Site, Value};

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

/// Something wrong with one run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// What kind of thing is wrong.
    pub code: Code,
    /// What is wrong, in one line.
    pub message: String,
    /// Tells apart findings with one code: a site's path, an invariant and its clause, or nothing.
    pub group: String,
    /// The site that it is about.
    pub site: Option<Arc<Site>>,
    /// Where to look, if not at the target.
    pub location: Option<Location>,
    /// The calls that show it, as indices into the run's operations.
    pub calls: Vec<usize>,
    /// Further facts, a line each.
    pub notes: Vec<String>,
    /// What to do about it.
    pub help: Option<String>,
    /// Facts for programs, which become the report's `details`.
    pub details: BTreeMap<String, Value>,
}

impl Finding {
    /// A finding about the run as a whole.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            group: String::new(),
            site: None,
            location: None,
            calls: Vec::new(),
            notes: Vec::new(),
            help: None,
            details: BTreeMap::new(),
        }
    }

    /// Makes it a finding about `site`.
    pub fn at(self, site: &Arc<Site>) -> Self {
        Self { group: site.path.clone(), location: site.location.clone(), site: Some(site.clone()), ..self }
            .detail("site", &site.name)
    }

    /// Points at these calls.
    pub fn calls(self, calls: impl IntoIterator<Item = usize>) -> Self {
        Self { calls: calls.into_iter().collect(), ..self }
    }

    /// Adds a line of explanation.
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Says what to do.
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Adds a fact for programs.
    pub fn detail(mut self, name: &str, value: &(impl Serialize + ?Sized)) -> Self {
        self.details.insert(name.to_owned(), Value::of(value));
        self
    }

    /// The fact with this name, if it is text.
    pub fn text_of(&self, name: &str) -> Option<&str> {
        self.details.get(name)?.as_str()
    }

    /// Findings with equal keys are one finding, met in several scenarios.
    pub fn key(&self) -> (Code, String) {
        (self.code, self.group.clone())
    }

    /// Whether its code is an error.
    pub fn is_error(&self) -> bool {
        self.code.severity() == Severity::Error
    }
}
