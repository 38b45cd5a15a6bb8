//! What a check has to say about a run.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Code, HangCause, Location, Site, Value};

/// What a finding means for its target, from the gravest on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Severity {
    /// It is unsafe.
    Error,
    /// It is a bug or not, depending on a fact that only the user knows.
    Condition,
    /// No effect was harmed.
    Warning,
}

impl Severity {
    /// The word in front of a finding.
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Condition => "condition",
            Self::Warning => "warning",
        }
    }
}

/// Findings with equal keys are one finding, met in several scenarios.
pub type Key = (Code, Subject);

/// What tells apart findings with one code.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Subject {
    /// The run as a whole.
    Run,
    /// The same, but the target's `allow` accepts it at its site. It must not stand for those at other sites.
    AllowedRun,
    /// The site with this path.
    Site(String),
    /// An invariant, and one of its clauses. That of a plain function has an empty name.
    Clause(String, String),
    /// The statics, the request, the gate or the part of the search with these names.
    Names(Vec<String>),
}

/// How an invariant failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Breach {
    /// The invariant's name.
    pub invariant: String,
    /// The clause's name, which is empty for a plain function.
    pub clause: String,
    /// All that it said.
    pub error: String,
}

/// Something wrong with one run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// What kind of thing is wrong.
    pub code: Code,
    /// How grave it is.
    pub severity: Severity,
    /// What is wrong, in one line.
    pub message: String,
    /// What it is about.
    pub subject: Subject,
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
    /// For a condition that `allow` can settle: the fact that makes that right, as in "If either will do".
    pub accept_if: Option<String>,
    /// For a condition: the findings that it is reported in place of, each with its message.
    pub stands_for: Vec<(Key, String)>,
    /// The baseline's number of effects, if the finding rests on a comparison with that.
    pub baseline: Option<usize>,
    /// For a broken invariant: which, and how.
    pub breach: Option<Breach>,
    /// For a hang: how it was detected.
    pub hang: Option<HangCause>,
    /// Whether the run itself shows the harm, beside the ledger's count: in the callee's replies, in the end state or
    /// in an invariant.
    pub is_borne_out: bool,
    /// Further facts for the JSON report. Nothing else reads them.
    pub details: BTreeMap<String, Value>,
}

impl Finding {
    /// An error about the run as a whole.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            severity: Severity::Error,
            message: message.into(),
            subject: Subject::Run,
            site: None,
            location: None,
            calls: Vec::new(),
            notes: Vec::new(),
            help: None,
            accept_if: None,
            stands_for: Vec::new(),
            baseline: None,
            breach: None,
            hang: None,
            is_borne_out: false,
            details: BTreeMap::new(),
        }
    }

    /// A condition about the run as a whole. Its message says what the target is safe only if.
    pub fn condition(code: Code, message: impl Into<String>) -> Self {
        Self { severity: Severity::Condition, ..Self::new(code, message) }
    }

    /// A warning about the run as a whole.
    pub fn warning(code: Code, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::new(code, message) }
    }

    /// Has this condition tell of `wrong`, which is what happens where it is not met.
    pub fn shown_by(self, wrong: Self) -> Self {
        let story = if wrong.is_error() { Some(format!("here it is not so, and {}", wrong.message)) } else { None };
        let stands_for = vec![(wrong.key(), wrong.message)];
        let notes = story.into_iter().chain(wrong.notes).collect();
        Self { site: wrong.site, location: wrong.location, calls: wrong.calls, notes, stands_for, ..self }
            .detail("leads_to", &wrong.code)
    }

    /// Has it stand for these findings too.
    pub fn stand_for(&mut self, others: impl IntoIterator<Item = (Key, String)>) {
        for other in others {
            if self.stands_for.iter().all(|(key, _)| *key != other.0) {
                self.stands_for.push(other);
            }
        }
    }

    /// Says under which fact it is right to `allow` it. The verdict adds the line to paste.
    pub fn accept_if(self, fact: impl Into<String>) -> Self {
        Self { accept_if: Some(fact.into()), ..self }
    }

    /// Makes it a finding about `site`.
    pub fn at(self, site: &Arc<Site>) -> Self {
        Self { subject: Subject::Site(site.path.clone()), ..self.near(site) }
    }

    /// Points at `site`, although the finding would be the same one at any other.
    pub fn near(self, site: &Arc<Site>) -> Self {
        Self { location: site.location.clone(), site: Some(site.clone()), ..self }
    }

    /// Says that it rests on the baseline having this many effects.
    pub fn against_baseline(self, count: usize) -> Self {
        Self { baseline: Some(count), ..self }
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

    /// The report's `details`.
    pub fn details(&self) -> BTreeMap<&str, Value> {
        let breach = self.breach.as_ref();
        let typed = [
            ("site", self.site.as_ref().map(|site| Value::of(&site.name))),
            ("baseline", self.baseline.as_ref().map(Value::of)),
            ("cause", self.hang.as_ref().map(Value::of)),
            ("invariant", breach.map(|breach| Value::of(&breach.invariant))),
            ("clause", breach.filter(|breach| !breach.clause.is_empty()).map(|breach| Value::of(&breach.clause))),
            ("error", breach.map(|breach| Value::of(&breach.error))),
        ];
        let further = self.details.iter().map(|(name, value)| (name.as_str(), value.clone()));
        further.chain(typed.into_iter().filter_map(|(name, value)| Some((name, value?)))).collect()
    }

    /// The name of the invariant that it breaks, if it breaks one.
    pub fn invariant(&self) -> Option<&str> {
        Some(&self.breach.as_ref()?.invariant)
    }

    /// What it has in common with the same finding in another scenario.
    pub fn key(&self) -> Key {
        (self.code, self.subject.clone())
    }

    /// Whether it is about the site with this path.
    pub fn is_at(&self, path: &str) -> bool {
        matches!(&self.subject, Subject::Site(own) if own == path)
    }

    /// Whether it rests on a comparison with the baseline.
    pub fn is_relative(&self) -> bool {
        self.baseline.is_some()
    }

    /// Whether it is an error, even where conditions are not.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// Whether it is a broken clause of a contract.
    pub fn is_of_contract(&self) -> bool {
        self.breach.as_ref().is_some_and(|breach| !breach.clause.is_empty())
    }
}
