//! Which site an HTTP request is a call of.

use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value as Json};

use super::body::header;
use crate::model::{Habits, HttpRequest, Keys, Premise, route_of};
use crate::secrets;
use crate::wire::protocols::content::Content;
use crate::wire::protocols::gate::{Draft, Wire};
use crate::wire::protocols::rule::{Facts, Rule, split_route};

/// What a rule's route alone says about its site.
pub fn draft_of_route(route: &str) -> Option<Draft> {
    let (method, path) = split_route(route).ok()?;
    let habits = Habits::of(&HttpRequest { method, path, header: &|_| None, field: &|_| Json::Null });
    Some(Draft { name: route.to_owned(), is_write: habits.is_write, may_repeat: habits.may_repeat, ..Draft::default() })
}

/// The call that a request is, the position of its rule, and its provider's habits. `base` is the path of the upstream's
/// address.
pub fn describe(wire: &Wire, base: &str, head: &Parts, body: Content) -> (Draft, Option<usize>, Habits) {
    let (method, whole) = (head.method.as_str(), head.uri.path());
    // The upstream's own path may be a credential, as that of a chat's webhook is.
    let path = match whole.strip_prefix(base) {
        Some("") => "/",
        Some(rest) if rest.starts_with('/') => rest,
        _ => whole,
    };
    let query = head.uri.query().map(|query| Content::of_form(query.to_owned().into())).unwrap_or_default();
    let habits = Habits::of(&HttpRequest {
        method,
        path: whole,
        header: &|name| head.headers.contains_key(name).then(|| header(&head.headers, name).to_owned()),
        field: &|path| Some(body.peek(path)).filter(|it| !it.is_null()).unwrap_or_else(|| query.peek(path)),
    });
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

    let route = secrets::site_name(&route, position);
    let path = route.contains('{').then(|| ("path", path.into()));
    let args = path.into_iter().chain(["query", "body"].map(|name| (name, facts[name].outline.clone())));
    let name = habits.operation.as_ref().map_or(route.clone(), |operation| format!("{route} {operation}"));
    let is_telemetry = position.is_none() && habits.is_telemetry && habits.is_write;
    if is_telemetry {
        wire.gate.qualify(Premise::Chore.of(&name));
    }
    let keys =
        if habits.shares_keys { Keys::Shared(wire.name.clone()) } else { Keys::Unknown(format!("route = {route:?}")) };
    let draft = Draft {
        name,
        is_write: habits.is_write,
        may_repeat: habits.may_repeat || is_telemetry,
        may_skip: is_telemetry,
        is_model: habits.is_model,
        has_status: true,
        has_error_reply: habits.refusal.is_some(),
        is_addressed: method == "PUT" && route.contains('{'),
        keys: (!habits.takes_no_key).then_some(keys),
        args: args.filter(|(_, value)| !value.is_null()).collect(),
        key: habits.key.clone(),
        facts,
        ..Draft::default()
    };
    (draft, position, habits)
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
