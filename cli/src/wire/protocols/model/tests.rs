use serde_json::{Value as Json, json};

use super::dialects::{Entry, Question, Said, ToolCall};
use super::{Turn, prose, script};
use crate::wire::protocols::http::Body;

fn question(uri: &str, body: Json) -> Question {
    let head = hyper::Request::builder().uri(uri).body(()).unwrap().into_parts().0;
    Question::of(&head, &Body::of(body.to_string())).unwrap()
}

fn call(name: &str, arguments: Json) -> Said {
    Said { text: String::new(), calls: vec![ToolCall { id: String::new(), name: name.to_owned(), arguments }] }
}

fn text(text: &str) -> Said {
    Said { text: text.to_owned(), calls: Vec::new() }
}

#[test]
fn every_dialect_reads_what_it_writes() {
    let calls = ["a", "b"].map(|id| ToolCall {
        id: id.to_owned(),
        name: "pay".to_owned(),
        arguments: json!({ "why": "é \"\n" }),
    });
    let said = Said { text: "On it".to_owned(), calls: calls.into() };
    for uri in
        ["/chat/completions", "/responses", "/messages", "/m:streamGenerateContent", "/m:streamGenerateContent?alt=sse"]
    {
        for is_stream in [false, true] {
            let question = question(uri, json!({ "stream": is_stream }));
            let (kind, body) = question.answer(&said, "r");
            assert_eq!(question.read_answer(&body, kind == "text/event-stream"), said, "{uri}: {body}");
        }
    }
}

#[test]
fn the_pieces_of_a_streamed_call_are_joined() {
    let piece = |call: Json| format!("data: {}\r\n\r\n", json!({ "choices": [{ "delta": { "tool_calls": [call] } }] }));
    let stream = [
        piece(json!({ "index": 0, "function": { "name": "pay", "arguments": "{\"a\"" } })),
        piece(json!({ "index": 0, "function": { "arguments": ":1}" } })),
    ];
    assert_eq!(
        question("/chat/completions", json!({})).read_answer(&stream.concat(), true),
        call("pay", json!({ "a": 1 }))
    );
}

#[test]
fn the_turn_goes_by_what_the_script_has_said() {
    let turns = json!([{ "tool": "pay", "arguments": { "for": "{prompt}" } }, { "tool": "pay" }, { "text": "Paid." }]);
    let turns: Vec<Turn> = serde_json::from_value(turns).unwrap();
    let (first, second) = (|order: &str| call("pay", json!({ "for": order })), call("pay", json!({})));
    let (prompt, result) = (|text: &str| Entry::Prompt(text.to_owned()), |is_error| Entry::Result { is_error });
    let mut conversation = Vec::new();
    for (added, said, retry) in [
        (vec![prompt("an example"), Entry::Said(text("its answer")), prompt("o1\n")], first("o1"), None),
        (vec![Entry::Said(first("o1")), result(true)], second.clone(), Some((first("o1"), true))),
        (vec![Entry::Said(first("o1")), result(false)], second.clone(), Some((first("o1"), false))),
        (vec![Entry::Said(second.clone()), result(false)], text("Paid."), Some((second.clone(), false))),
        (vec![Entry::Said(text("Paid."))], text("Done."), None),
        (vec![prompt("o2")], first("o2"), None),
    ] {
        conversation.extend(added);
        let next = script::next(&turns, &conversation);
        assert_eq!((next.said, next.retry), (said, retry), "{conversation:?}");
    }
}

#[test]
fn only_prose_is_reworded() {
    let steady = json!({
        "order": "order-1", "name": "Ann Smith", "at": "2030-01-01 10:00", "command": "git status",
        "query": "select * from t", "kind": "wrong item", "cents": 5,
    });
    assert_eq!(prose::reworded(&steady, r#"{"enum":["wrong item"]}"#), steady);
    let reworded = prose::reworded(&json!({ "notes": [{ "why": "It arrived broken." }] }), "");
    assert_eq!(reworded, json!({ "notes": [{ "why": "Rephrased: It arrived broken." }] }));
}
