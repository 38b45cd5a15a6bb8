//! Which site an HTTP request is a call of.

use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value as Json};

use super::body::header;
use crate::model::{Premise, route_of};
use crate::secrets;
use crate::wire::protocols::content::Content;
use crate::wire::protocols::gate::{Draft, Wire};
use crate::wire::protocols::rule::{Facts, Rule, split_route};

const KEY_HEADERS: [&str; 6] = [
    "idempotency-key",
    "x-idempotency-key",
    "idempotency-token",
    "x-idempotency-token",
    "paypal-request-id",
    "repeatability-request-id",
];
/// A request to one of these asks a model, if its body names one. Without that, `/messages` may well send a message.
const MODEL_PATHS: [&str; 8] = [
    "/completions",
    "/responses",
    "/embeddings",
    "/messages",
    "/count_tokens",
    "/api/chat",
    "/api/generate",
    "/api/embed",
];
/// These have the model in the path.
const MODEL_METHODS: [&str; 6] =
    [":generateContent", ":streamGenerateContent", ":countTokens", ":embedContent", "/converse", "/converse-stream"];
/// The ends of the routes of OpenTelemetry, Zipkin, Datadog, Sentry, LangSmith, Langfuse and OpenAI's traces.
const TELEMETRY_ROUTES: [&str; 12] = [
    "/v1/traces",
    "/v1/metrics",
    "/v1/logs",
    "/api/v2/spans",
    "/v0.4/traces",
    "/v0.5/traces",
    "/api/{id}/envelope/",
    "/api/{id}/store/",
    "/runs/batch",
    "/runs/multipart",
    "/api/public/ingestion",
    "/v1/traces/ingest",
];
/// AWS posts everything to `/`, and names the operation in a header. These change nothing.
const AWS_READS: [&str; 6] = ["Get", "BatchGet", "List", "Describe", "Query", "Scan"];

/// What the method alone says about the site with this name.
pub fn draft_of(method: &str, name: String) -> Draft {
    let (is_write, may_repeat) = (!["GET", "HEAD", "OPTIONS"].contains(&method), ["PUT", "DELETE"].contains(&method));
    Draft { name, is_write, may_repeat, has_status: true, ..Draft::default() }
}

/// The call that a request is, and the position of its rule. `base` is the path of the upstream's address.
pub fn describe(wire: &Wire, base: &str, head: &Parts, body: Content) -> (Draft, Option<usize>) {
    let (method, whole) = (head.method.as_str(), head.uri.path());
    // The upstream's own path may be a credential, as that of a chat's webhook is.
    let path = match whole.strip_prefix(base) {
        Some("") => "/",
        Some(rest) if rest.starts_with('/') => rest,
        _ => whole,
    };
    let names_model = MODEL_PATHS.iter().any(|end| whole.ends_with(end)) && body.get("model").is_string();
    let is_model = method == "POST" && (names_model || MODEL_METHODS.iter().any(|end| whole.ends_with(end)));
    let query = head.uri.query().map(|query| Content::of_form(query.to_owned().into())).unwrap_or_default();
    let mut facts = Facts::from([("query", query), ("body", body)]);
    if !wire.rules.is_empty() {
        let headers = head.headers.keys().map(|name| (name.as_str(), header(&head.headers, name)));
        facts.insert("header", headers.collect::<Json>().into());
    }
    let mut is_about = |rule: &Rule| {
        let Some((_, pattern)) = rule.route.as_deref().and_then(|it| split_route(it).ok()).filter(|it| it.0 == method)
        else {
            return false;
        };
        parameters(pattern, path).or_else(|| parameters(pattern, whole)).is_some_and(|parameters| {
            facts.insert("path", Json::Object(parameters).into());
            wire.fits(rule.route.as_deref().unwrap_or_default(), rule, &facts)
        })
    };
    let position = wire.rules.iter().position(|(rule, _)| is_about(rule));
    let route = position.and_then(|position| wire.rules[position].0.route.clone());
    let route = route.unwrap_or_else(|| format!("{method} {}", route_of(path)));
    let operation = header(&head.headers, "x-amz-target").rsplit('.').next().unwrap_or_default();

    let route = secrets::site_name(&route, position);
    let path = route.contains('{').then(|| ("path", path.into()));
    let args = path.into_iter().chain(["query", "body"].map(|name| (name, facts[name].outline.clone())));
    let draft = draft_of(method, format!("{route} {operation}").trim().to_owned());
    let is_telemetry = position.is_none() && TELEMETRY_ROUTES.iter().any(|end| route_of(whole).ends_with(end));
    if is_telemetry && draft.is_write {
        wire.gate.qualify(Premise::Chore.of(&draft.name));
    }
    let draft = Draft {
        may_repeat: draft.may_repeat || is_telemetry,
        may_skip: is_telemetry,
        is_write: draft.is_write && !is_model && !AWS_READS.iter().any(|verb| operation.starts_with(verb)),
        is_model,
        args: args.filter(|(_, value)| !value.is_null()).collect(),
        key: KEY_HEADERS.iter().map(|name| header(&head.headers, *name)).find(|key| !key.is_empty()).map(Json::from),
        facts,
        ..draft
    };
    (draft, position)
}

/// The values of the `{parameters}` in `pattern`, if `path` fits it.
pub(super) fn parameters(pattern: &str, path: &str) -> Option<Map<String, Json>> {
    let [pattern, path] = [pattern, path].map(|text| text.trim_end_matches('/').split('/').collect::<Vec<_>>());
    let mut found = Map::new();
    for (expected, segment) in (pattern.len() == path.len()).then(|| pattern.into_iter().zip(path))? {
        let decoded = percent_decode_str(segment).decode_utf8_lossy();
        match expected.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?))) {
            Some((before, (name, after))) => {
                found.insert(name.to_owned(), decoded.strip_prefix(before)?.strip_suffix(after)?.into());
            }
            None => (expected == segment || expected == decoded).then_some(())?,
        }
    }
    Some(found)
}
