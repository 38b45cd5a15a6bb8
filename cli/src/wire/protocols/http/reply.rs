//! What a response says about its request, and the responses that retrial makes itself.

use std::time::Duration;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};
use serde_json::Value as Json;

use super::body::{Body, is_event_stream};
use crate::secrets;
use crate::wire::protocols::content::Content;
use crate::wire::protocols::gate::Reply;

/// A reply of unknown length that pauses for this long is a stream, and is passed on as it comes.
const STREAM_PAUSE: Duration = Duration::from_millis(250);
/// If a rule needs a field of it, it gets this long to end instead.
const NEEDED_REPLY: Duration = Duration::from_secs(5);

pub(super) const JSON: &str = "application/json";

pub(super) fn response(status: u16, kind: &'static str, body: String) -> Response<Body> {
    let mut response = Response::new(Body::of(body));
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or_default();
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}

/// Reads as much of `response` as it takes to say what came of its request. A rule may `need` all of it.
pub(super) async fn read(response: &mut Response<Body>, is_needed: bool) -> hyper::Result<Reply> {
    if !is_event_stream(response.headers()) {
        let body = response.body_mut();
        body.gather(STREAM_PAUSE).await?;
        if is_needed {
            tokio::time::timeout(NEEDED_REPLY, body.gather(NEEDED_REPLY)).await.unwrap_or(Ok(()))?;
        }
    }
    let status = response.status();
    let is_applied = crate::model::is_applied_status(status.as_u16());
    let is_failure = status.is_client_error() || status.is_server_error();
    let body = match status.is_success() || is_failure {
        true => response.body().content(response.headers()),
        false => Content::unread(Json::from(format!("status {}", status.as_u16())), "is a redirect"),
    };
    let error = is_failure.then(|| format!("status {}", status.as_u16()));
    Ok(Reply { status: Some(status.as_u16()), body, error, is_applied })
}

/// `reply` as a failure, if its body says that the write has taken no effect although its status does not.
pub(super) fn believed(reply: Reply, is_graphql: bool) -> Reply {
    let (body, data) = (&reply.body, reply.body.peek("data"));
    let has_data = data.as_object().is_some_and(|fields| fields.values().any(|it| !it.is_null()));
    let why = match body.peek("errors.0") {
        _ if body.peek("ok") == false => Some(format!("`ok` is false: {}", body.outline)),
        error => (is_graphql && !error.is_null() && !has_data).then(|| format!("only `errors`: {error}")),
    };
    match why.filter(|_| reply.is_applied) {
        Some(why) => Reply { error: Some(secrets::excerpt(why.as_bytes(), 300)), is_applied: false, ..reply },
        None => reply,
    }
}
