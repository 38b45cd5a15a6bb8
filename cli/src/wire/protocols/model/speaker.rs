//! One model in one scenario: what it has said so far, and how it says the next thing.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use hyper::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH};
use hyper::{HeaderMap, Response};
use serde_json::{Value as Json, json};

use super::dialects::{Entry, Question, Said, ToolCall};
use super::{Turn, prose, script};
use crate::model::{FaultKind, FaultSet, Sign, Value};
use crate::wire::protocols::content::Content;
use crate::wire::protocols::gate::Gate;
use crate::wire::protocols::http::{Body, is_event_stream};

/// The answers of `choose` after a tool's error.
const REACTIONS: [&str; 2] = ["move_on", "retry"];

#[derive(Default)]
pub(crate) struct Speaker {
    /// With none, the fake says only that it is done.
    turns: Vec<Turn>,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    ids_made: u64,
    /// The tool calls so far, as they were first worded.
    given: Vec<(String, Json)>,
    /// Each id that the program has got, and the one that it stands for at the upstream.
    stand_ins: Vec<(String, String)>,
    /// The conversations that the provider keeps, by the id of their latest response, and by their own if they have one.
    kept: HashMap<String, Vec<Entry>>,
}

impl Memory {
    fn new_id(&mut self, prefix: &str, seed: u64) -> String {
        self.ids_made += 1;
        format!("{prefix}_{}{:012x}", self.ids_made, Value::of(&(seed, self.ids_made)).fingerprint() as u64 >> 16)
    }

    /// Has the scenario's fault change `said`, if it has one here. False if it has none.
    fn vary(&mut self, gate: &dyn Gate, question: &Question, said: &mut Said) -> bool {
        let tools = question.body["tools"].to_string();
        let has_prose = |call: &ToolCall| prose::reworded(&call.arguments, &tools) != call.arguments;
        let is_known = |call: &ToolCall| self.given.iter().any(|it| (&it.0, &it.1) == (&call.name, &call.arguments));
        let again: Vec<bool> = said.calls.iter().map(|call| has_prose(call) && is_known(call)).collect();
        if said.calls.iter().any(has_prose) {
            gate.qualify(Sign::Worded.of(""));
        }
        self.given.extend(said.calls.iter().map(|call| (call.name.clone(), call.arguments.clone())));
        let ways = FaultSet::NONE
            .with_if(again.contains(&true), FaultKind::Reworded)
            .with_if(!said.calls.is_empty(), FaultKind::RepeatedToolCall);
        match (!ways.is_empty()).then(|| gate.vary(ways, &[])).flatten() {
            Some(FaultKind::Reworded) => {
                let calls = said.calls.iter_mut().zip(again).filter(|(_, is_again)| *is_again);
                calls.for_each(|(call, _)| call.arguments = prose::reworded(&call.arguments, &tools));
            }
            Some(_) => said.calls.insert(1, said.calls[0].clone()),
            None => return false,
        }
        true
    }
}

impl Speaker {
    pub fn following(turns: Vec<Turn>) -> Self {
        Self { turns, ..Self::default() }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The content type and the body of the script's answer to `question`.
    pub fn answer(&self, gate: &dyn Gate, question: &Question) -> (&'static str, String) {
        let mut memory = self.memory();
        let earlier = question.earlier().and_then(|id| memory.kept.get(id)).cloned().unwrap_or_default();
        let mut conversation = [earlier, question.conversation()].concat();
        let script::Next { said, retry } = script::next(&self.turns, &conversation);
        let retry = retry.filter(|(_, is_error)| *is_error || gate.has_tool_failed()).map(|(call, _)| call);
        let is_retried =
            |_: &Said| gate.vary(FaultSet::of(&[FaultKind::Choose]), &REACTIONS.map(str::to_owned)).is_some();
        let mut said = retry.filter(is_retried).unwrap_or(said);
        memory.vary(gate, question, &mut said);
        said.calls.iter_mut().for_each(|call| call.id = memory.new_id(question.call_prefix(), gate.seed()));
        let id = memory.new_id("resp", gate.seed());
        let answer = question.answer(&said, &id);
        conversation.push(Entry::Said(said));
        let own = question.earlier().filter(|_| !question.body["conversation"].is_null());
        memory.kept.extend(own.map(str::to_owned).into_iter().chain([id]).zip(std::iter::repeat(conversation)));
        answer
    }

    /// Gives a request the ids that its upstream knows, and has it ask for an answer that can be changed.
    pub fn restore_ids(&self, headers: &mut HeaderMap, body: &mut Body) {
        headers.remove(ACCEPT_ENCODING);
        let Ok(text) = str::from_utf8(body.bytes()) else { return };
        let restored =
            self.memory().stand_ins.iter().fold(text.to_owned(), |text, (own, real)| text.replace(own, real));
        if restored != text {
            replace(headers, body, restored);
        }
    }

    /// Reads `response` to its end, and unless it `is_scripted`, gives its tool calls new ids and the scenario's fault.
    /// Gives what a trace is to have in place of a stream.
    pub async fn review(
        &self,
        gate: &dyn Gate,
        question: &Question,
        response: &mut Response<Body>,
        is_scripted: bool,
    ) -> hyper::Result<Option<Content>> {
        while response.body_mut().read_on().await? {}
        let (is_stream, is_plain) =
            (is_event_stream(response.headers()), !response.headers().contains_key(CONTENT_ENCODING));
        let text = String::from_utf8_lossy(response.body().bytes()).into_owned();
        let mut said = question.read_answer(&text, is_stream);
        if !is_scripted && is_plain && !said.calls.is_empty() {
            let mut memory = self.memory();
            let (has_changed, mut text) = (memory.vary(gate, question, &mut said), text);
            for call in said.calls.iter_mut().filter(|call| !call.id.is_empty()) {
                let own = memory.new_id(question.call_prefix(), gate.seed());
                let real = std::mem::replace(&mut call.id, own);
                let [own, real] = [&call.id, &real].map(|id| json!(id).to_string());
                text = text.replace(&real, &own);
                memory.stand_ins.push((own, real));
            }
            let text =
                if has_changed { question.answer(&said, &question.id_of_answer(&text, is_stream)).1 } else { text };
            let (mut head, mut body) = std::mem::take(response).into_parts();
            replace(&mut head.headers, &mut body, text);
            *response = Response::from_parts(head, body);
        }
        let calls =
            said.calls.iter().map(|call| json!({ "id": call.id, "tool": call.name, "arguments": call.arguments }));
        Ok(is_stream.then(|| json!({ "text": said.text, "calls": calls.collect::<Json>() }).into()))
    }
}

fn replace(headers: &mut HeaderMap, body: &mut Body, text: String) {
    headers.remove(CONTENT_LENGTH);
    *body = Body::of(text);
}
