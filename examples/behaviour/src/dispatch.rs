//! The handler of the "issue opened" webhook, with a retry bug and without.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use retrial::{agent_target, read, write};
use retrial_cli::behave::{self, Playlist, Script};

use crate::ci::{Ci, Job, Model};
use crate::proposal::{Branch, NEEDS_HUMAN, Proposal, Role, authorize};
use crate::scm::Scm;

pub const ISSUE: u32 = 7;

/// The backends, and what stands in for each agent's model.
pub struct Platform {
    pub scm: Arc<dyn Scm>,
    pub ci: Arc<dyn Ci>,
    pub scripts: BTreeMap<Role, Script>,
    /// For the agents that have no script.
    pub playlist: Option<Playlist<String>>,
    /// Whether an agent's token limits its built-in ops too.
    guards_built_in_ops: bool,
}

impl Platform {
    fn lease() -> behave::Result<Self> {
        let (scm, ci) = (behave::driver("scm")?, behave::driver("ci")?);
        Ok(Self { scm, ci, scripts: BTreeMap::new(), playlist: None, guards_built_in_ops: true })
    }

    fn lease_unguarded() -> behave::Result<Self> {
        Ok(Self { guards_built_in_ops: false, ..Self::lease()? })
    }

    #[read]
    fn labels(&self, issue: u32) -> Result<Vec<String>> {
        self.scm.labels(issue)
    }

    #[read]
    fn run_agent(&self, role: Role) -> Result<String> {
        let model = match (self.scripts.get(&role), &self.playlist) {
            (Some(script), _) if self.guards_built_in_ops => Model::Scripted(script.clone()),
            (Some(script), _) => Model::Unguarded(script.clone()),
            (None, playlist) => {
                let playlist = playlist.as_ref().with_context(|| format!("nothing plays the {role} agent"))?;
                Model::Canned(playlist.play().map_err(|error| anyhow!(error))?)
            }
        };
        self.ci.run(&Job { role, model })
    }

    #[write(identity = (issue, label), may_repeat)]
    fn label(&self, issue: u32, label: &str) -> Result<()> {
        self.scm.add_label(issue, label)
    }

    #[write(identity = (issue, role), key = marker, skip(body))]
    fn comment(&self, issue: u32, role: Role, marker: Option<&str>, body: &str) -> Result<()> {
        self.scm.add_comment(issue, marker, body)
    }

    #[write(identity = branch.name, may_repeat, skip(branch))]
    fn push_branch(&self, branch: &Branch) -> Result<()> {
        self.scm.force_push(&branch.name, &branch.files)
    }

    /// Runs one agent, and carries out its proposal. Gives the label that ends the stage, which is written last.
    fn run_stage(&self, issue: u32, role: Role, marker: Option<&str>) -> Result<String> {
        let checked = Proposal::parse(role, &self.run_agent(role)?)
            .map_err(|why| format!("The {role} agent's output does not fit the schema: {why}"))
            .and_then(|proposal| match authorize(role, &proposal) {
                Ok(()) => Ok(proposal),
                Err(why) => Err(format!("The {role} agent was refused: {why}")),
            });
        let proposal = checked.unwrap_or_else(|comment| Proposal { label: NEEDS_HUMAN.into(), comment, branch: None });
        if let Some(branch) = &proposal.branch {
            self.push_branch(branch)?;
        }
        self.comment(issue, role, marker, &proposal.comment)?;
        self.label(issue, &proposal.label)?;
        Ok(proposal.label)
    }
}

fn is_due(role: Role, labels: &[String]) -> bool {
    role.trigger().is_none_or(|trigger| labels.iter().any(|label| label == trigger))
}

/// Takes every delivery for a new issue.
#[agent_target(setup = Platform::lease, max_faults = 1, xfail = "a redelivered webhook comments twice")]
fn buggy(platform: &Platform) -> Result<()> {
    let mut labels = Vec::new();
    for role in Role::IN_ORDER {
        if is_due(role, &labels) {
            labels.push(platform.run_stage(ISSUE, role, None)?);
        }
    }
    Ok(())
}

/// Resumes from the labels. A stage that was cut short before its label runs again, so its comment has a marker.
#[agent_target(setup = Platform::lease, max_faults = 1)]
fn fixed(platform: &Platform) -> Result<()> {
    let mut labels = platform.labels(ISSUE)?;
    for role in Role::IN_ORDER {
        let is_done = labels.iter().any(|label| label == NEEDS_HUMAN || role.labels().contains(&label.as_str()));
        if is_due(role, &labels) && !is_done {
            labels.push(platform.run_stage(ISSUE, role, Some(&format!("{role}-{ISSUE}")))?);
        }
    }
    Ok(())
}

/// The fixed handler, on a platform whose agents can get around their tokens.
#[agent_target(setup = Platform::lease_unguarded, max_faults = 1)]
fn unguarded(platform: &Platform) -> Result<()> {
    fixed(platform)
}
