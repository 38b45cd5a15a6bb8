//! Saves a run before each turn of the model, so that a redelivery carries on from there.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use retrial::{read, write};
use rig::agent::{AgentHook, CompletionCallAction, CompletionCallEvent, HookContext};
use rig::{Agent, AgentRun, AgentRunner};

use crate::assistant::{MAX_TURNS, Ticket};

/// A fake durable store of rig's serialised runs, by ticket. Clones share it.
#[derive(Clone, Default)]
pub struct Checkpoints {
    runs: Arc<Mutex<HashMap<&'static str, String>>>,
}

impl Checkpoints {
    /// Resumes the ticket's run, or starts one.
    pub fn resume(&self, agent: &Agent, ticket: &Ticket) -> Result<AgentRunner> {
        let runner = match self.load(ticket.id)? {
            Some(run) => agent.resume(run),
            None => agent.prompt(ticket.order),
        };
        Ok(runner.add_hook(Saver { checkpoints: self.clone(), ticket: ticket.id }))
    }

    /// Drops the ticket's run, so that the next delivery starts a new one.
    #[write(identity = ticket, may_repeat, may_skip)]
    pub fn discard(&self, ticket: &str) -> Result<()> {
        self.runs.lock().unwrap().remove(ticket);
        Ok(())
    }

    #[read(skip(return))]
    fn load(&self, ticket: &str) -> Result<Option<AgentRun>> {
        Ok(self.runs.lock().unwrap().get(ticket).map(|json| serde_json::from_str(json)).transpose()?)
    }

    #[write(identity = ticket, may_repeat, may_skip, skip(run))]
    fn save(&self, ticket: &'static str, run: &AgentRun) -> Result<()> {
        self.runs.lock().unwrap().insert(ticket, serde_json::to_string(run)?);
        Ok(())
    }
}

struct Saver {
    checkpoints: Checkpoints,
    ticket: &'static str,
}

impl AgentHook for Saver {
    async fn on_completion_call(&self, _: &HookContext, event: CompletionCallEvent<'_>) -> CompletionCallAction {
        let run = AgentRun::new(event.prompt.clone()).with_history(event.history.to_vec()).max_turns(MAX_TURNS);
        match self.checkpoints.save(self.ticket, &run) {
            Ok(()) => CompletionCallAction::Continue,
            Err(error) => CompletionCallAction::stop(format!("cannot save a checkpoint: {error}")),
        }
    }
}
