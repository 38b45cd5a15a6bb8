//! The forms in which models are asked and answer. Each is read into the same few things, and written from them.

mod anthropic;
mod chat;
mod gemini;
mod responses;

use hyper::http::request::Parts;
use serde_json::Value as Json;

use crate::wire::protocols::http::Body;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct ToolCall {
    pub id: String,
    pub name: String,
    pub arguments: Json,
}

/// One answer of a model.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Said {
    pub text: String,
    pub calls: Vec<ToolCall>,
}

/// One step of a conversation.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Entry {
    Prompt(String),
    Said(Said),
    /// Only some dialects say whether it is an error.
    Result {
        is_error: bool,
    },
}

/// What an answer says about itself.
struct Heading<'a> {
    id: &'a str,
    model: &'a str,
}

trait Dialect: Sync {
    /// What the ids of its tool calls begin with.
    fn call_prefix(&self) -> &'static str {
        "call"
    }

    fn conversation(&self, request: &Json) -> Vec<Entry>;

    /// Reads a whole answer, or all the events of a stream.
    fn read(&self, documents: &[Json]) -> Said;

    fn write(&self, said: &Said, heading: &Heading<'_>) -> Json;

    /// The events of a stream. One that has a `type` is named after that.
    fn stream(&self, said: &Said, heading: &Heading<'_>) -> Vec<Json>;

    /// What follows the last event.
    fn trailer(&self) -> &'static str {
        ""
    }
}

/// A request that asks a model to go on with a conversation.
pub(crate) struct Question {
    dialect: &'static dyn Dialect,
    pub(super) body: Json,
    is_stream: bool,
    /// Gemini streams as one JSON list unless it is asked for events.
    is_list: bool,
}

impl Question {
    /// None for another request of a model's, such as one for embeddings.
    pub fn of(head: &Parts, body: &Body) -> Option<Self> {
        let (path, body): (_, Json) = (head.uri.path(), serde_json::from_slice(body.bytes()).ok()?);
        let dialects: [(&str, &'static dyn Dialect); 4] = [
            ("/chat/completions", &chat::Chat),
            ("/responses", &responses::Responses),
            ("/messages", &anthropic::Anthropic),
            ("enerateContent", &gemini::Gemini),
        ];
        let (_, dialect) = dialects.into_iter().find(|(end, _)| path.ends_with(end))?;
        let (streams, has_events) =
            (path.ends_with(":streamGenerateContent"), head.uri.query().is_some_and(|it| it.contains("alt=sse")));
        Some(Self {
            dialect,
            is_stream: body["stream"] == true || (streams && has_events),
            is_list: streams && !has_events,
            body,
        })
    }

    pub(super) fn call_prefix(&self) -> &'static str {
        self.dialect.call_prefix()
    }

    /// The id under which the provider keeps the start of the conversation, if it does.
    pub(super) fn earlier(&self) -> Option<&str> {
        let conversation = &self.body["conversation"];
        [&self.body["previous_response_id"], conversation, &conversation["id"]].into_iter().find_map(Json::as_str)
    }

    pub(super) fn conversation(&self) -> Vec<Entry> {
        self.dialect.conversation(&self.body)
    }

    pub(super) fn read_answer(&self, text: &str, is_stream: bool) -> Said {
        self.dialect.read(&documents(text, is_stream))
    }

    pub(super) fn id_of_answer(&self, text: &str, is_stream: bool) -> String {
        let first = documents(text, is_stream).into_iter().next().unwrap_or_default();
        [&first["response"], &first["message"], &first].into_iter().map(|it| string(&it["id"])).collect()
    }

    /// The content type and the body that say `said`, in an answer with this id.
    pub(super) fn answer(&self, said: &Said, id: &str) -> (&'static str, String) {
        let heading = Heading { id, model: self.body["model"].as_str().unwrap_or("scripted") };
        if !self.is_stream {
            let whole = self.dialect.write(said, &heading);
            return ("application/json", if self.is_list { format!("[{whole}]") } else { whole.to_string() });
        }
        let event = |data: Json| match data["type"].as_str() {
            Some(name) => format!("event: {name}\ndata: {data}\n\n"),
            None => format!("data: {data}\n\n"),
        };
        let events: String = self.dialect.stream(said, &heading).into_iter().map(event).collect();
        ("text/event-stream", events + self.dialect.trailer())
    }
}

fn documents(text: &str, is_stream: bool) -> Vec<Json> {
    if is_stream {
        return text.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok()).collect();
    }
    match serde_json::from_str(text) {
        Ok(Json::Array(pieces)) => pieces,
        whole => whole.into_iter().collect(),
    }
}

fn items(json: &Json) -> impl Iterator<Item = &Json> {
    json.as_array().into_iter().flatten()
}

fn string(json: &Json) -> String {
    json.as_str().unwrap_or_default().to_owned()
}

/// The text of a content, which is a string or a list of parts.
fn text_of(content: &Json) -> String {
    content.as_str().map_or_else(|| items(content).map(|part| string(&part["text"])).collect(), str::to_owned)
}

/// Arguments that come as the text of their JSON.
fn parsed(arguments: &Json) -> Json {
    arguments.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| arguments.clone())
}
