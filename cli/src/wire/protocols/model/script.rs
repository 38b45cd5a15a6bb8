//! The script of a model, and how far a conversation has come in it.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::dialects::{Entry, Said, ToolCall};
use crate::model::wording;

/// In a script, this stands for the user's latest message.
const PROMPT: &str = "{prompt}";

/// One answer of a script.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Keys")]
pub(crate) struct Turn(Said);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    tool: Option<String>,
    arguments: Option<serde_json::Map<String, Json>>,
    text: Option<String>,
}

impl TryFrom<Keys> for Turn {
    type Error = &'static str;

    fn try_from(Keys { tool, arguments, text }: Keys) -> Result<Self, Self::Error> {
        if tool.is_none() && (text.is_none() || arguments.is_some()) {
            return Err(
                "this is no turn of a model; write `{ tool = \"name\", arguments = { .. } }` or `{ text = \"..\" }`",
            );
        }
        let call =
            tool.map(|name| ToolCall { id: String::new(), name, arguments: arguments.unwrap_or_default().into() });
        Ok(Self(Said { text: text.unwrap_or_default(), calls: call.into_iter().collect() }))
    }
}

impl Turn {
    fn said_to(&self, prompt: &str) -> Said {
        let fill = |call: &ToolCall| ToolCall { arguments: filled(&call.arguments, prompt), ..call.clone() };
        Said { text: self.0.text.replace(PROMPT, prompt), calls: self.0.calls.iter().map(fill).collect() }
    }
}

fn filled(json: &Json, prompt: &str) -> Json {
    match json {
        Json::String(text) => json!(text.replace(PROMPT, prompt)),
        Json::Array(items) => items.iter().map(|item| filled(item, prompt)).collect(),
        Json::Object(fields) => fields.iter().map(|(name, value)| (name.clone(), filled(value, prompt))).collect(),
        other => other.clone(),
    }
}

/// What a model could say next.
pub(super) struct Next {
    pub said: Said,
    /// Its latest tool call, if the result of that has just come, and whether the result says that it is an error.
    pub retry: Option<(Said, bool)>,
}

/// What follows `conversation`. What the script has not said, such as an example in a prompt, does not count. After its
/// last turn the script starts again for a new prompt, and otherwise has no more to say.
pub(super) fn next(turns: &[Turn], conversation: &[Entry]) -> Next {
    let (mut position, mut prompt, mut result) = (0, "", None);
    for entry in conversation {
        match entry {
            Entry::Prompt(text) => (position, prompt, result) = (position % turns.len().max(1), text.trim(), None),
            Entry::Result { is_error } => result = result.max(Some(*is_error)),
            Entry::Said(said) => {
                let own = |position: usize| turns.get(position).map(|turn| turn.said_to(prompt));
                let repeats = |position: Option<usize>| position.and_then(own).is_some_and(|it| is_same(&it, said));
                let is_retry = repeats(position.checked_sub(1)) && !repeats(Some(position));
                position += usize::from(!is_retry && own(position).is_some_and(|it| is_like(&it, said)));
                result = None;
            }
        }
    }
    let done = || Said { text: "Done.".to_owned(), calls: Vec::new() };
    let latest = position.checked_sub(1).map(|it| turns[it].said_to(prompt));
    Next {
        said: turns.get(position).map_or_else(done, |it| it.said_to(prompt)),
        retry: latest.filter(|it| !it.calls.is_empty()).zip(result),
    }
}

/// A program may keep only a part of what was said, or add to a call's arguments.
fn is_like(own: &Said, said: &Said) -> bool {
    match own.calls.first() {
        Some(call) => said.calls.iter().any(|it| it.name == call.name),
        None => said.calls.is_empty() && said.text.contains(own.text.trim()),
    }
}

fn is_same(own: &Said, said: &Said) -> bool {
    let pair = own.calls.first().zip(said.calls.first());
    pair.is_some_and(|(own, said)| own.name == said.name && own.arguments == wording::unworded(said.arguments.clone()))
}
