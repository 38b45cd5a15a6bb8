//! An agent that streams its answer, under the `stream` contract.

use retrial::contracts::stream;
use retrial::{event, read};
use serde::Serialize;

targets! {
    options(invariants = [stream("chat").source("next_chunk")])
    async fn() => run;
    starts_late: StartsLate, "calls a tool before it has started the stream";
    leaves_tool_open: LeavesToolOpen, "does not end a tool that failed";
    repeats_deltas: RepeatsDeltas, "retries the model from the top, in the same stream";
    ends_twice: EndsTwice, "sends `done` after `error`";
    never_ends: NeverEnds, "just stops when it has no more to say";
    falls_silent: FallsSilent, "returns an error that the client never sees";
    hides_failure: HidesFailure, "passes off half an answer as the whole";
    panics: Panics, "unwraps the model's answer";
}

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    StartsLate,
    LeavesToolOpen,
    RepeatsDeltas,
    EndsTwice,
    NeverEnds,
    FallsSilent,
    HidesFailure,
    Panics,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event<'a> {
    Start,
    ToolStart { id: u32 },
    ToolEnd { id: u32, ok: bool },
    Delta { text: &'a str },
    Done { text: &'a str },
    Error { message: String },
}

/// Stands for the client's connection.
fn send(event: Event<'_>) {
    event!("chat", event);
}

#[read]
async fn forecast(city: &str) -> anyhow::Result<String> {
    Ok(format!("Rain in {city}."))
}

#[read]
async fn next_chunk(position: usize) -> anyhow::Result<Option<&'static str>> {
    Ok(["Take ", "an umbrella."].get(position).copied())
}

async fn run(flaw: Flaw) -> anyhow::Result<()> {
    if flaw != Flaw::StartsLate {
        send(Event::Start);
    }
    let mut text = String::new();
    match answer(&mut text, flaw).await {
        Ok(()) if flaw == Flaw::NeverEnds => {}
        Ok(()) => send(Event::Done { text: &text }),
        Err(error) if flaw == Flaw::FallsSilent => return Err(error),
        Err(error) if flaw == Flaw::Panics => panic!("{error}"),
        Err(_) if flaw == Flaw::HidesFailure => send(Event::Done { text: &text }),
        Err(error) => {
            send(Event::Error { message: error.to_string() });
            if flaw == Flaw::EndsTwice {
                send(Event::Done { text: &text });
            }
        }
    }
    Ok(())
}

async fn answer(text: &mut String, flaw: Flaw) -> anyhow::Result<()> {
    send(Event::ToolStart { id: 1 });
    let ok = forecast("Bergen").await.is_ok();
    if ok || flaw != Flaw::LeavesToolOpen {
        send(Event::ToolEnd { id: 1, ok });
    }
    if flaw == Flaw::StartsLate {
        send(Event::Start);
    }
    match generate(text).await {
        Err(_) if flaw == Flaw::RepeatsDeltas => generate(text).await,
        outcome => outcome,
    }
}

async fn generate(text: &mut String) -> anyhow::Result<()> {
    text.clear();
    for position in 0.. {
        let Some(chunk) = next_chunk(position).await? else { break };
        send(Event::Delta { text: chunk });
        text.push_str(chunk);
    }
    Ok(())
}
