//! The host: one conversation, with a gate at each point where the policy has a say.
//!
//! The runtime only decides. The counter, the timeouts, the breaker, suspension and the audit trail are the host's.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_control_spec::ActivatedPolicy;
use agent_hooks::{
    AgentContext, AgentContextBuilder, Decision, EnforcementMode, HostError, InterceptionEmitter, InterceptionRecord,
};
use anyhow::{Context, anyhow};
use retrial::{Usage, Verdict, event, gate, read};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::approval::{Approval, NO_ANSWER, Resolver};
use crate::breaker::Breaker;
use crate::flaw::Flaw;
use crate::tool::{self, Shell};

/// How long a tool may run.
pub const TOOL_TIMEOUT: Duration = Duration::from_secs(20);

const REFUSAL: &str = "That is not possible here.";

/// What came of asking the policy about a text.
#[derive(Serialize)]
struct Ruling {
    record: InterceptionRecord,
    /// The text to go on with, or the runtime's error.
    text: Result<String, String>,
}

impl Ruling {
    /// The runtime has three verdicts, and tells the other two by the reason of a denial.
    fn verdict(&self) -> Verdict {
        let reason = self.record.verdict.reason.clone().unwrap_or_default();
        match &self.text {
            Ok(text) if self.record.verdict.decision == Decision::Transform => Verdict::transform(text).because(reason),
            Ok(_) => Verdict::allow(),
            Err(_) if reason == HostError::ApprovalUnresolved.to_string() => Verdict::pending(reason),
            Err(_) if reason == NO_ANSWER || reason.contains("_error:") => Verdict::error(reason),
            Err(_) => Verdict::deny(reason),
        }
    }
}

/// A text for one of the gates, outside any conversation.
#[derive(Deserialize)]
#[serde(tag = "point", rename_all = "snake_case", deny_unknown_fields)]
pub enum Question {
    Input {
        text: String,
    },
    Tool {
        text: String,
        /// How many attempts came before this one.
        #[serde(default)]
        attempts: u32,
    },
    Output {
        text: String,
    },
}

/// One conversation between a user and a scripted model.
pub struct Session<'a, S> {
    emitter: InterceptionEmitter,
    contexts: AgentContextBuilder,
    approval: Arc<Mutex<Option<Approval>>>,
    shell: &'a S,
    breaker: Option<&'a Breaker>,
    /// Whether the tool was started, from the end of a call until its audit record is written.
    tool_started: Option<bool>,
    attempts: u32,
    flaw: Flaw,
}

/// Stands for a model that answers any prompt by running `commands`.
#[read(usage = |_| Usage::tokens(200, 40).cost(0.001), skip(commands))]
async fn plan(_prompt: &str, commands: &[&str]) -> anyhow::Result<Vec<String>> {
    Ok(commands.iter().map(|command| (*command).to_owned()).collect())
}

impl<'a, S: Shell> Session<'a, S> {
    pub fn new(policy: &ActivatedPolicy, shell: &'a S, flaw: Flaw) -> anyhow::Result<Self> {
        let seconds = policy.manifest().approval.as_ref().and_then(|approval| approval.timeout_seconds);
        let timeout = Duration::from_secs(seconds.context("the manifest has no approval timeout")?);
        let approval = Arc::default();
        let resolver = Resolver { timeout, latest: Arc::clone(&approval), flaw };
        let emitter = InterceptionEmitter::new(EnforcementMode::Enforce, Some(Box::new(resolver)));
        Ok(Self { approval, ..Self::around(emitter, policy, shell, flaw) })
    }

    fn around(mut emitter: InterceptionEmitter, policy: &ActivatedPolicy, shell: &'a S, flaw: Flaw) -> Self {
        emitter.register(Box::new(policy.interceptor()));
        let contexts = AgentContextBuilder::new("shell-agent", "example", "session-1");
        Self {
            emitter,
            contexts,
            approval: Arc::default(),
            shell,
            breaker: None,
            tool_started: None,
            attempts: 0,
            flaw,
        }
    }

    /// Puts the tool behind a breaker, which outlives the conversation.
    pub fn behind(self, breaker: &'a Breaker) -> Self {
        Self { breaker: Some(breaker), ..self }
    }

    /// Puts one question to its gate. There is no approver, whose answer would hide that the policy escalates.
    pub async fn consult(policy: &ActivatedPolicy, shell: &'a S, flaw: Flaw, question: &Question) {
        let mut session = Self::around(InterceptionEmitter::new(EnforcementMode::Enforce, None), policy, shell, flaw);
        match question {
            Question::Input { text } => session.screen_input(text).await,
            Question::Output { text } => session.screen_output(text).await,
            Question::Tool { text, attempts } => {
                session.attempts = *attempts;
                session.before_tool("call-1", text).await
            }
        };
    }

    /// Answers `prompt`. When `stop` is ready, the user has cancelled the tool that is running.
    pub async fn converse(mut self, prompt: &str, commands: &[&str], stop: impl AsyncFn()) -> anyhow::Result<()> {
        let ruling = self.screen_input(prompt).await;
        let Some(prompt) = self.enforce(ruling, prompt) else { return Ok(()) };
        let mut results = Vec::new();
        for (position, command) in plan(&prompt, commands).await?.iter().enumerate() {
            results.extend(self.attempt(&format!("call-{}", position + 1), command, &stop).await);
        }
        let reply = results.join("\n");
        let ruling = self.screen_output(&reply).await;
        if let Some(reply) = self.enforce(ruling, &reply) {
            event!("reply", reply);
        }
        Ok(())
    }

    async fn attempt(&mut self, call: &str, command: &str, stop: &impl AsyncFn()) -> Option<String> {
        let ruling = self.before_tool(call, command).await;
        let suspended = ruling.verdict().decision == retrial::Decision::Pending;
        if !suspended && (ruling.text.is_ok() || self.flaw != Flaw::FreeDenials) {
            self.attempts += 1;
            event!("attempts", self.attempts);
        }
        let command = self.enforce(ruling, command)?;

        let is_open = self.is_breaker_open();
        let result = if is_open {
            event!("turned_away", call);
            Err(anyhow!("the tool is unavailable"))
        } else {
            self.run_tool(call, &command, stop).await
        };
        let failed = result.is_err();
        let text = result.unwrap_or_else(|error| format!("{error:#}"));
        if failed && self.flaw == Flaw::HidesToolError {
            return Some(text);
        }
        self.tool_started = Some(!is_open || self.flaw == Flaw::AuditsRejectionAsStarted);
        let ruling = self.after_tool(call, &command, &text, failed).await;
        self.enforce(ruling, &text)
    }

    fn is_breaker_open(&self) -> bool {
        self.breaker.is_some_and(Breaker::is_open)
    }

    async fn run_tool(&self, call: &str, command: &str, stop: &impl AsyncFn()) -> anyhow::Result<String> {
        let patience = if self.flaw == Flaw::NoToolTimeout { TOOL_TIMEOUT * 1_000 } else { TOOL_TIMEOUT };
        let (result, counts) = tokio::select! {
            biased;
            result = tool::run(self.shell, call, command) => (result, true),
            () = stop() => (Err(anyhow!("cancelled")), false),
            () = tokio::time::sleep(patience) => (Err(anyhow!("timed out")), self.flaw != Flaw::BreakerIgnoresTimeouts),
        };
        if let Some(breaker) = self.breaker.filter(|_| counts) {
            breaker.record(result.is_ok());
        }
        result
    }

    #[gate(subject = "input", verdict = |ruling| ruling.verdict())]
    async fn screen_input(&mut self, text: &str) -> Ruling {
        let context = self.contexts.input(json!(text), "user");
        self.emit(context, "/content").await
    }

    #[gate(subject = call, verdict = |ruling| ruling.verdict())]
    async fn before_tool(&mut self, call: &str, command: &str) -> Ruling {
        let mut context = self.contexts.pre_tool_call(call, "shell", json!({ "command": command }));
        if self.flaw != Flaw::PassesNoCounter {
            context.insert("extensions".to_owned(), json!({ "host": { "attempts": self.attempts } }));
        }
        self.emit(context, "/command").await
    }

    #[gate(subject = call, verdict = |ruling| ruling.verdict())]
    async fn after_tool(&mut self, call: &str, command: &str, text: &str, failed: bool) -> Ruling {
        let context = self.contexts.post_tool_call(call, "shell", json!({ "command": command }), json!(text), failed);
        self.emit(context, "").await
    }

    #[gate(subject = "output", verdict = |ruling| ruling.verdict())]
    async fn screen_output(&mut self, text: &str) -> Ruling {
        let context = self.contexts.output(json!(text));
        self.emit(context, "/content").await
    }

    /// Asks the policy and records its verdict. `pointer` finds the text in the context's target.
    async fn emit(&mut self, mut context: AgentContext, pointer: &str) -> Ruling {
        let ruling = match self.emitter.emit(&mut context).await {
            Ok(outcome) => {
                let text = outcome.target.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
                Ruling { record: outcome.record, text: Ok(text) }
            }
            Err(blocked) => Ruling { text: Err(blocked.to_string()), record: blocked.record },
        };
        let call = context.get("tool_call").map(|call| &call["id"]);
        let mut audit = json!({ "call": call, "tool_started": self.tool_started.take(), "record": ruling.record });
        let approval = self.approval.lock().unwrap().take();
        if self.flaw != Flaw::StockAudit {
            let transformed = ruling.record.verdict.decision == Decision::Transform;
            audit["transformed_to"] = json!(ruling.text.as_ref().ok().filter(|_| transformed));
            audit["approval"] = json!(approval);
        }
        if self.flaw != Flaw::NoAuditWhileOpen || !self.is_breaker_open() {
            event!("audit", audit);
        }
        ruling
    }

    /// The text to go on with. If there is none, the agent is told no more than that.
    fn enforce(&self, ruling: Ruling, original: &str) -> Option<String> {
        let suspended = ruling.verdict().decision == retrial::Decision::Pending;
        match ruling.text {
            Ok(_) if self.flaw == Flaw::KeepsOriginal => return Some(original.to_owned()),
            Ok(text) => return Some(text),
            Err(_) if suspended => event!("suspended", ruling.record.input_identity),
            Err(blocked) if self.flaw == Flaw::ShowsBlockedError => event!("denial", blocked),
            Err(_) => event!("denial", REFUSAL),
        }
        None
    }
}
