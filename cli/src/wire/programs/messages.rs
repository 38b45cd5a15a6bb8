//! Hands a message to a service: as an HTTP request, or as a call of one of its MCP tools.

use std::net::SocketAddr;
use std::sync::Arc;

use hyper::Request;
use hyper::header::CONTENT_TYPE;
use retrial::__engine::backend::Entry;
use serde_json::Value as Json;

use crate::model::Premise;
use crate::secrets::{self, Place};
use crate::wire::config::Message;
use crate::wire::protocols::address::Address;
use crate::wire::protocols::command_line::{Text, Variables};
use crate::wire::protocols::content::Content;
use crate::wire::protocols::gate::{Draft, Gate, Wire};
use crate::wire::protocols::http::{Body, Upstream, learn_secrets};
use crate::wire::protocols::mcp::{self, Client, Server, Tools};
use crate::wire::protocols::rule::split_route;

/// Whether a message was acknowledged, or else why not.
type Acknowledgement = Result<(), String>;

/// How to reach a service that is up.
pub(super) enum Recipient {
    Port(SocketAddr),
    Stdio(Box<Client>),
}

/// A message's body: text as it is, and any other value as JSON.
pub(super) fn body(message: &Message, variables: &Variables) -> Result<String, String> {
    let body = message.body.as_ref().map(|body| to_json(body, variables)).transpose()?;
    body.iter().for_each(|body| secrets::learn(body, Place::Body));
    Ok(match body {
        Some(Json::String(text)) => text,
        other => other.map(|json| json.to_string()).unwrap_or_default(),
    })
}

fn to_json(value: &toml::Value, variables: &Variables) -> Result<Json, String> {
    let field = |(name, value): (&String, _)| Ok((name.clone(), to_json(value, variables)?));
    match value {
        toml::Value::String(text) => Text(text.clone()).expand(variables).map(Json::from),
        toml::Value::Array(items) => items.iter().map(|item| to_json(item, variables)).collect(),
        toml::Value::Table(fields) => fields.iter().map(field).collect(),
        toml::Value::Datetime(time) => Ok(time.to_string().into()),
        plain => serde_json::to_value(plain).map_err(|error| error.to_string()),
    }
}

impl Recipient {
    /// Sends `message`. An error says that it can never be sent.
    pub async fn send(
        &self,
        message: &Message,
        variables: &Variables,
        tools: &Tools,
        gate: Arc<dyn Gate>,
    ) -> Result<Acknowledgement, String> {
        let arguments = to_json(&toml::Value::Table(message.arguments.clone().unwrap_or_default()), variables)?;
        let tool = message.tool.as_deref();
        let address = match self {
            Self::Stdio(client) => return Ok(call_tool(client, tool.unwrap_or_default(), arguments, tools, gate).await),
            Self::Port(address) => Address { host: address.ip().to_string(), ..Address::local(address.port()) },
        };
        let (upstream, request) = (Upstream::new(address, None), request(message, variables)?);
        learn_secrets(request.headers());
        let Some(tool) = tool else { return Ok(post(&upstream, request).await) };
        Ok(
            match Client::connect(Server::Http(upstream.into(), request.uri().clone(), request.headers().clone())).await
            {
                Ok(client) => call_tool(&client, tool, arguments, tools, gate).await,
                Err(failure) => Err(failure),
            },
        )
    }
}

fn request(message: &Message, variables: &Variables) -> Result<Request<Body>, String> {
    let (route, text) = (message.route.clone().unwrap_or_default().expand(variables)?, body(message, variables)?);
    secrets::learn_text(&route);
    let (method, path) = split_route(&route)?;
    let mut request = Request::builder().method(method).uri(path);
    for (name, value) in &message.headers {
        request = request.header(name, value.expand(variables)?);
    }
    if !text.is_empty() && request.headers_ref().is_some_and(|headers| !headers.contains_key(CONTENT_TYPE)) {
        let is_json = serde_json::from_str::<Json>(&text).is_ok();
        request = request
            .header(CONTENT_TYPE, if is_json { "application/json" } else { "application/x-www-form-urlencoded" });
    }
    request
        .body(Body::of(text))
        .map_err(|error| format!("the message for `{}` is no HTTP request: {error}", secrets::recorded_text(&route)))
}

async fn post(service: &Upstream, request: Request<Body>) -> Acknowledgement {
    let mut response = service.send(request).await.map_err(|failure| failure.text)?;
    // A handler may send its status first and do its work afterwards.
    while response.body_mut().read_on().await.map_err(|error| error.to_string())? {}
    let text = secrets::excerpt(response.body().bytes(), 200);
    let failure = format!("status {}: {text}", response.status().as_u16());
    if response.status().is_success() { Ok(()) } else { Err(failure.trim_end_matches([':', ' ']).to_owned()) }
}

/// Calls a tool of the server under test. That call is a site itself, which only the end state judges.
async fn call_tool(
    client: &Client,
    tool: &str,
    arguments: Json,
    tools: &Tools,
    gate: Arc<dyn Gate>,
) -> Acknowledgement {
    let request = client.call(tool, arguments);
    let content = Content::from(request.clone());
    let listing = tools.listing(&client.server, &content).await.unwrap_or_default();
    let (hints, headers) =
        (&listing["annotations"], mcp::parameter_headers(&listing["inputSchema"], &request["params"]["arguments"]));
    let claims_it = hints["idempotentHint"] == true || hints["readOnlyHint"] == true;
    gate.qualify(if claims_it { Premise::IdempotentTool } else { Premise::RepeatedTool }.of(tool));
    let wire = Wire::plain("tools", gate);
    let (mut call, entry) =
        wire.enter(Draft { may_repeat: true, may_skip: true, key: None, ..mcp::draft_of(&content) }, None).await;
    let (fault, error) = match entry {
        Entry::Fail(fault) => (Some(fault), None),
        _ => {
            let reply = mcp::reply_of(&client.server.ask("tools/call", request["params"].clone(), headers).await?);
            let error = reply.error.clone().or((!reply.is_applied).then(|| "the tool asks for input".to_owned()));
            (call.returned(reply, None), error)
        }
    };
    call.leave(fault.as_ref()).await;
    fault.map(|_| "connection reset".to_owned()).or(error).map_or(Ok(()), Err)
}
