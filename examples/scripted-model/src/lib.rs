//! A stand-in for the language model of a [rig] agent. It follows a [`Script`], needs no API key, and reacts to a
//! tool error as real models do. retrial's search tries each reaction:
//!
//! | Reaction | The model |
//! |---|---|
//! | `Retry` (the default) | makes the same call again, under a new call id |
//! | `ClaimSuccess` | gives the script's final answer, as if everything had worked |
//! | `Reword` | makes the call again with the arguments given to [`Script::or_reworded`] |
//!
//! Each turn is a read site named `model`, so the provider fails and stalls too.
//!
//! ```
//! use scripted_model::{Script, scripted_model};
//! use serde_json::json;
//!
//! let model = scripted_model(|prompt| {
//!     Script::answering("Your refund is on its way.")
//!         .call("refund", json!({ "order": prompt, "reason": "damaged" }))
//!         .or_reworded(json!({ "order": prompt, "reason": "arrived broken" }))
//! });
//! // Pass it wherever rig takes a model: `AgentBuilder::new(model)`.
//! ```

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use rig::DynModel;
use rig::completion::{CompletionRequest, Cost, Message, Usage};
use rig::driver::{Exchange, Model, Opening, Transport};
use rig::error::ProviderError;
use rig::message::UserContent;
use rig::operation::Completion;
use rig::test_utils::{MockCompletionModel, MockFrame, MockScript, MockStreamEvent, MockTurn};
use rig::wire::Mode;
use serde_json::Value;

/// Builds a model that follows the script that `script_for` gives for the user's latest prompt.
///
/// Like a real model, it has no memory but the conversation that it is sent. So one model serves any number of runs,
/// and carries on with a run that is resumed from a checkpoint.
pub fn scripted_model(script_for: impl Fn(&str) -> Script + Send + Sync + 'static) -> DynModel<Completion> {
    Model::new(MockScript::new("scripted"), Provider { script_for: Arc::new(script_for) }).into()
}

/// What the model does when all goes well: tool calls, one a turn, and then an answer.
#[derive(Clone, Debug)]
pub struct Script {
    steps: Vec<Step>,
    answer: String,
}

#[derive(Clone, Debug)]
struct Step {
    tool: String,
    arguments: Value,
    reworded: Option<Value>,
}

impl Script {
    /// A script that ends with `answer`.
    pub fn answering(answer: impl Into<String>) -> Self {
        Self { steps: Vec::new(), answer: answer.into() }
    }

    /// Adds a tool call. The model moves on once it has succeeded.
    #[must_use]
    pub fn call(mut self, tool: impl Into<String>, arguments: Value) -> Self {
        self.steps.push(Step { tool: tool.into(), arguments, reworded: None });
        self
    }

    /// Gives other words for the latest call, which the model may try after an error.
    ///
    /// # Panics
    ///
    /// If the script has no call yet.
    #[must_use]
    #[track_caller]
    pub fn or_reworded(mut self, arguments: Value) -> Self {
        self.steps.last_mut().expect("`or_reworded` must follow the `call` that it rewords").reworded = Some(arguments);
        self
    }

    #[retrial::read(name = "model", skip(self, progress))]
    fn reply(&self, progress: &Progress) -> Result<Reply, String> {
        let answer = Reply::Answer(self.answer.clone());
        let Some(step) = self.steps.get(progress.succeeded) else { return Ok(answer) };
        let reaction = match (progress.just_failed, &step.reworded) {
            (false, _) => return Ok(Reply::call(&step.tool, &step.arguments)),
            (true, None) => retrial::choose("reaction", [Reaction::Retry, Reaction::ClaimSuccess]),
            (true, Some(_)) => retrial::choose("reaction", [Reaction::Retry, Reaction::ClaimSuccess, Reaction::Reword]),
        };
        Ok(match (reaction, &step.reworded) {
            (Reaction::ClaimSuccess, _) => answer,
            (Reaction::Reword, Some(reworded)) => Reply::call(&step.tool, reworded),
            _ => Reply::call(&step.tool, &step.arguments),
        })
    }
}

#[derive(Clone, Copy, Debug)]
enum Reaction {
    Retry,
    ClaimSuccess,
    Reword,
}

/// How far a conversation has got since the user's latest prompt.
#[derive(Default)]
struct Progress {
    prompt: String,
    succeeded: usize,
    just_failed: bool,
}

impl Progress {
    fn of(conversation: &[Message]) -> Self {
        let mut progress = Self::default();
        for message in conversation {
            let Message::User { content } = message else { continue };
            for part in content {
                match part {
                    UserContent::Text(text) => progress = Self { prompt: text.text().to_owned(), ..Self::default() },
                    UserContent::ToolResult(result) => {
                        progress.just_failed = result.is_error;
                        progress.succeeded += usize::from(!result.is_error);
                    }
                    _ => {}
                }
            }
        }
        progress
    }
}

enum Reply {
    Call { id: String, tool: String, arguments: Value },
    Answer(String),
}

/// This is how a reply reads in retrial's reports.
impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Call { id, tool, .. } => write!(f, "{id}: {tool}"),
            Self::Answer(text) => f.write_str(text),
        }
    }
}

impl Reply {
    fn call(tool: &str, arguments: &Value) -> Self {
        // A provider never repeats a call id. A static outlives a simulated crash, and is fresh in each scenario.
        static NEXT_ID: AtomicU32 = AtomicU32::new(1);
        let id = format!("call_{}", NEXT_ID.fetch_add(1, Ordering::Relaxed));
        Self::Call { id, tool: tool.to_owned(), arguments: arguments.clone() }
    }

    /// One of rig's mocks that gives this reply once.
    fn into_mock(self, mode: Mode) -> MockCompletionModel {
        let (whole, streamed) = match self {
            Self::Call { id, tool, arguments } => (
                MockTurn::tool_call(&id, &tool, arguments.clone()),
                MockStreamEvent::tool_call(&id, tool, arguments).with_call_id(id),
            ),
            Self::Answer(text) => (MockTurn::text(&text), MockStreamEvent::text(text)),
        };
        // Given no cost, rig would parse its whole price list, once in every scenario's process.
        let free = Usage::default().cost(Cost::default());
        match mode {
            Mode::Unary => MockCompletionModel::from_turns([whole.with_usage(free)]),
            Mode::Streaming => {
                MockCompletionModel::from_stream_turns([[streamed, MockStreamEvent::final_response(free)]])
            }
        }
    }
}

#[derive(Clone)]
struct Provider {
    script_for: Arc<dyn Fn(&str) -> Script + Send + Sync>,
}

impl Transport<MockScript> for Provider {
    fn send(&self, request: CompletionRequest, exchange: Exchange) -> Opening<MockFrame> {
        let progress = Progress::of(&request.chat_history);
        match (self.script_for)(&progress.prompt).reply(&progress) {
            Ok(reply) => reply.into_mock(exchange.mode).transport.send(request, exchange),
            Err(error) => Opening::failed(ProviderError::Provider(error)),
        }
    }
}
