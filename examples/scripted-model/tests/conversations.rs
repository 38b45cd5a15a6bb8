//! The model outside a scenario, where it always takes the default reaction.

use futures_util::StreamExt;
use rig::DynModel;
use rig::completion::{CompletionRequest, Message, ToolDefinition};
use rig::message::{
    AssistantContent, AssistantMessage, ToolCall, ToolName, ToolResult, ToolResultContent, UserContent,
};
use rig::operation::Completion;
use scripted_model::{Script, scripted_model};
use serde_json::json;

fn model() -> DynModel<Completion> {
    scripted_model(|prompt| Script::answering("Done.").call("refund", json!({ "order": prompt })))
}

fn request(conversation: &[Message]) -> CompletionRequest {
    let mut request = CompletionRequest::new("");
    request.chat_history = conversation.to_vec();
    request.tools = vec![ToolDefinition::new(ToolName::new("refund").unwrap(), "Refunds an order", json!({}))];
    request
}

/// Lets the model make a tool call, and appends it with its result.
async fn turn(conversation: &mut Vec<Message>, is_error: bool) -> ToolCall {
    let choice = model().call(request(conversation)).await.unwrap().choice;
    let [AssistantContent::ToolCall(call)] = &choice[..] else { panic!("not a tool call: {choice:?}") };
    let call = call.clone();
    let content = vec![ToolResultContent::text("result")];
    let result = ToolResult { call: call.id.clone(), name: call.function.name.clone(), content, is_error };
    conversation.push(Message::Assistant(AssistantMessage::new(choice)));
    conversation.push(Message::User { content: vec![UserContent::ToolResult(result)] });
    call
}

#[tokio::test]
async fn retries_a_failed_call_under_a_new_id_and_then_answers() {
    let mut conversation = vec![Message::user("order-1")];
    let (failed, retried) = (turn(&mut conversation, true).await, turn(&mut conversation, false).await);
    assert_ne!(failed.id, retried.id);
    assert_eq!(failed.function, retried.function);
    assert_eq!(model().call(request(&conversation)).await.unwrap().text(), "Done.");
}

#[tokio::test]
async fn a_new_prompt_starts_a_new_script() {
    let mut conversation = vec![Message::user("order-1")];
    turn(&mut conversation, false).await;
    conversation.extend([Message::assistant("Done."), Message::user("order-2")]);
    assert_eq!(turn(&mut conversation, false).await.function.arguments["order"], "order-2");
}

#[tokio::test]
async fn streams_too() {
    let mut stream = model().stream(request(&[Message::user("order-1")])).unwrap();
    while let Some(event) = stream.next().await {
        event.unwrap();
    }
    let choice = stream.finish().await.unwrap().choice;
    assert!(matches!(&choice[..], [AssistantContent::ToolCall(call)] if call.function.arguments["order"] == "order-1"));
}

#[test]
#[should_panic(expected = "must follow the `call`")]
fn rewording_needs_a_call() {
    let _ = Script::answering("Done.").or_reworded(json!({}));
}
