use serde_json::{Value as Json, json};

use super::{Habits, HttpRequest, has_mutation};

fn habits(route: &str, headers: &[(&str, &str)], body: Json) -> Habits {
    let (method, path) = route.split_once(' ').unwrap();
    let header = |name: &str| headers.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
    let field = |path: &str| body.pointer(&format!("/{}", path.replace('.', "/"))).cloned().unwrap_or_default();
    Habits::of(&HttpRequest { method, path, header: &header, field: &field })
}

#[test]
fn reads_by_post_are_told_from_their_neighbours() {
    let model = json!({ "model": "m" });
    for (route, body, is_write) in [
        ("POST /identity", json!({ "grant_type": "client_credentials" }), false),
        ("POST /oauth2/v2.0/token", Json::Null, false),
        ("POST /v1/tokens", json!({ "card": "4" }), true),
        ("POST /graphql", json!({ "query": "{ order { id } }" }), false),
        ("POST /graphql", json!({ "query": "mutation { pay { id } }" }), true),
        ("POST /sql", json!({ "query": "INSERT INTO t VALUES ('{}')" }), true),
        ("POST /api/conversations.list", Json::Null, false),
        ("POST /api/users.info", Json::Null, false),
        ("POST /api/chat.postMessage", Json::Null, true),
        ("GET /api/chat.postMessage", Json::Null, true),
        ("POST /mailing.list", Json::Null, true),
        ("POST /", json!({ "Action": "GetCallerIdentity" }), false),
        ("GET /", json!({ "Action": "SendEmail" }), true),
        ("POST /jobs", json!({ "Action": "GetReady" }), true),
        ("POST /model/anthropic.claude/invoke", Json::Null, false),
        ("POST /functions/mail/invoke", Json::Null, true),
        ("POST /openai/deployments/d/embeddings", json!({ "input": "a" }), false),
        ("GET /bot1:a/sendMessage", Json::Null, true),
        ("POST /bot1:a/getUpdates", Json::Null, false),
        ("GET /bottles/senders", Json::Null, false),
        ("POST /v1/messages", model.clone(), false),
        ("POST /v1/messages", json!({ "to": "+1555" }), true),
        ("POST /v1/responses", model, false),
        ("POST /v1/responses", json!({ "model": "m", "conversation": "conv_1" }), true),
        ("POST /v1/responses", json!({ "model": "m", "tools": [{ "type": "function" }, { "type": "mcp" }] }), true),
        ("POST /v1/responses", json!({ "model": "m", "tools": [{ "description": r#""type":"mcp""# }] }), false),
    ] {
        assert_eq!(habits(route, &[], body.clone()).is_write, is_write, "{route} {body}");
    }
}

#[test]
fn a_key_counts_only_where_its_callee_may_take_one() {
    let header = [("idempotency-key", "k")];
    for (route, headers, body, has_key) in [
        ("POST /pay", &header[..], Json::Null, true),
        ("POST /pay", &[], json!({ "idempotency_key": "k" }), true),
        ("POST /", &[], json!({ "Action": "RunInstances", "ClientToken": "k" }), true),
        ("POST /graphql", &[], json!({ "variables": { "input": { "idempotencyKey": "k" } } }), true),
        ("POST /pay", &[], json!({ "idempotency_key": "", "metadata": { "idempotency_key": "k" } }), false),
        ("POST /api/chat.postMessage", &header, Json::Null, false),
        ("POST /users.json", &header, Json::Null, true),
        ("POST /v3/mail/send", &header, Json::Null, false),
    ] {
        assert_eq!(habits(route, headers, body).key, has_key.then(|| "k".into()), "{route}");
    }
}

#[test]
fn only_a_definition_makes_a_mutation() {
    for (document, mutates) in [
        ("query Q($a: In = {b: 1}) { mutation { id } }", Some(false)),
        ("# mutation {\nquery { a(text: \"} mutation {\\\"\") }", Some(false)),
        ("fragment F on A { id } mutation M { pay { ...F } }", Some(true)),
        ("mutation($a: ID){pay(a:$a)}", Some(true)),
        ("red shoes", None),
        ("{job=\"api\"}", None),
        ("{\"match\": {\"state\": 1}}", None),
        ("UPDATE t SET a = {b}", None),
    ] {
        assert_eq!(has_mutation(document), mutates, "{document}");
    }
}
