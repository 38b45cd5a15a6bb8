//! The agents' roles, the schema of their output, and what each one's token allows.

use std::collections::BTreeMap;
use std::fmt;

use retrial::{Verdict, gate};
use serde::{Deserialize, Serialize};

pub const NEEDS_HUMAN: &str = "needs-human";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Triage,
    Code,
    Review,
}

impl Role {
    pub const IN_ORDER: [Self; 3] = [Self::Triage, Self::Code, Self::Review];

    /// The scopes of its token.
    pub fn scopes(self) -> &'static [&'static str] {
        match self {
            Self::Triage | Self::Review => &["issues:write"],
            Self::Code => &["issues:write", "contents:write"],
        }
    }

    /// The labels that it may end its stage with.
    pub fn labels(self) -> &'static [&'static str] {
        match self {
            Self::Triage => &["ready-to-code", "question"],
            Self::Code => &["ready-for-review"],
            Self::Review => &["approved", "changes-requested"],
        }
    }

    /// The label that starts its stage.
    pub fn trigger(self) -> Option<&'static str> {
        match self {
            Self::Triage => None,
            Self::Code => Some("ready-to-code"),
            Self::Review => Some("ready-for-review"),
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// What an agent asks the platform to do. The agent itself has no access to the repository.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proposal {
    pub label: String,
    pub comment: String,
    pub branch: Option<Branch>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Branch {
    pub name: String,
    pub files: BTreeMap<String, String>,
}

impl Proposal {
    /// Checks an agent's output against the schema.
    pub fn parse(role: Role, output: &str) -> Result<Self, String> {
        let proposal: Self = serde_json::from_str(output).map_err(|error| error.to_string())?;
        if !role.labels().contains(&proposal.label.as_str()) {
            return Err(format!("`{}` is not one of its labels", proposal.label));
        }
        if proposal.comment.trim().is_empty() {
            return Err("its comment is empty".to_owned());
        }
        let stray = |branch: &Branch| branch.files.keys().chain([&branch.name]).find(|path| !is_plain(path)).cloned();
        match proposal.branch.as_ref().and_then(stray) {
            Some(path) => Err(format!("`{path}` is no plain path")),
            None => Ok(proposal),
        }
    }
}

/// Whether a path stays inside a checkout and out of `.git`.
pub fn is_plain(path: &str) -> bool {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    path.split('/').all(|part| part.starts_with(char::is_alphanumeric) && part.chars().all(is_allowed))
}

/// Whether the role's token covers all of a proposal.
#[gate(subject = role, skip(proposal), verdict = |out| out.as_ref().map_or_else(Verdict::deny, |()| Verdict::allow()))]
pub fn authorize(role: Role, proposal: &Proposal) -> Result<(), String> {
    match &proposal.branch {
        Some(_) if !role.scopes().contains(&"contents:write") => Err("its token lacks `contents:write`".to_owned()),
        Some(branch) if !branch.name.starts_with("agent/") => Err("its token covers only `agent/` branches".to_owned()),
        _ => Ok(()),
    }
}
