//! The habits of providers, as their own SDKs and references show them.

use Clue::{AwsOperation, GraphQl, Has, Header, Holds, Not, Path, Post};
use Habit::{
    AnswersWith, IsCalled, IsGraphQl, IsModel, IsTelemetry, Reads, RefusesWith, SharesKeys, TakesNoKey, Writes,
};

/// Something that a request shows. In a pattern, `*` stands for any characters and `^` for a capital.
pub(super) enum Clue {
    Post,
    /// Its last segments fit one of these.
    Path(&'static [&'static str]),
    Header(&'static str, &'static [&'static str]),
    /// It has this field.
    Has(&'static str),
    /// The JSON of this field holds this text.
    Holds(&'static str, &'static str),
    AwsOperation(&'static [&'static str]),
    GraphQl {
        mutates: bool,
    },
    Not(&'static Clue),
}

pub(super) enum Habit {
    Reads,
    Writes,
    IsModel,
    IsTelemetry,
    IsGraphQl,
    /// Its site's name ends in this.
    IsCalled(&'static str),
    TakesNoKey,
    /// A key holds across all its endpoints.
    SharesKeys,
    /// It may refuse with this body and status 200.
    RefusesWith(&'static str),
    /// The fake answers with this.
    AnswersWith(&'static str),
}

/// The IETF's draft, its usual variants, PayPal's, OASIS's and two of AWS's.
pub(super) const KEY_HEADERS: [&str; 8] = [
    "idempotency-key",
    "x-idempotency-key",
    "idempotency-token",
    "x-idempotency-token",
    "paypal-request-id",
    "repeatability-request-id",
    "x-amz-client-token",
    "x-client-token",
];

/// Square's and its variants, those that AWS's service models mark as `idempotencyToken`, and that of SQS and SNS.
pub(super) const KEY_FIELDS: [&str; 10] = [
    "idempotency_key",
    "idempotencyKey",
    "IdempotencyKey",
    "ClientToken",
    "clientToken",
    "ClientRequestToken",
    "clientRequestToken",
    "IdempotencyToken",
    "idempotencyToken",
    "MessageDeduplicationId",
];

#[rustfmt::skip]
const SLACK: Clue = Path(&[
    "admin.*", "api.test", "apps.*", "assistant.*", "auth.*", "bookmarks.*", "bots.*", "calls.*", "canvases.*", "chat.*",
    "conversations.*", "dnd.*", "emoji.*", "files.*", "pins.*", "reactions.*", "reminders.*", "search.*", "team.*",
    "usergroups.*", "users.*", "views.*",
]);
const NO_FILE: Clue = Not(&Path(&["*.json", "*.xml", "*.csv", "*.php", "*.html", "*.aspx", "*.cgi", "*.txt", "*.js"]));
const TOKEN: Habit = AnswersWith(r#"{"access_token": "{id}", "token_type": "Bearer", "expires_in": 3600}"#);
const GRAPHQL_ERROR: Habit = RefusesWith(r#"{"errors": [{"message": "injected by retrial"}]}"#);
const GRAPHQL_DATA: Habit = AnswersWith(r#"{"data": {}}"#);

/// Each row applies to the requests that show all its clues. A later one overrules an earlier one.
#[rustfmt::skip]
pub(super) const TABLE: &[(&[Clue], &[Habit])] = &[
    // Models. With no `model` in its body, `/messages` may well send a message.
    (&[Post, Has("model"), Path(&["completions", "responses", "messages", "count_tokens", "input_tokens"])], &[IsModel]),
    (&[Post, Has("model"), Path(&["embeddings", "embed", "rerank", "api/chat", "api/generate"])], &[IsModel]),
    (&[Post, Has("input"), Path(&["embeddings", "moderations"])], &[IsModel]),
    (&[Post, Has("messages"), Path(&["chat/completions"])], &[IsModel]),
    (&[Post, Path(&["*:generateContent", "*:streamGenerateContent", "*:countTokens", "*:embedContent"])], &[IsModel]),
    (&[Post, Path(&["*:batchEmbedContents", "converse", "converse-stream", "model/*/count-tokens"])], &[IsModel]),
    (&[Post, Path(&["model/*/invoke", "model/*/invoke-with-response-stream"])], &[IsModel]),
    // OpenAI adds each request to its `conversation`, and both it and Anthropic call MCP tools themselves.
    (&[Post, Path(&["responses"]), Has("conversation")], &[Writes, IsCalled("conversation")]),
    (&[Post, Path(&["responses"]), Holds("tools", r#""type":"mcp""#)], &[Writes, IsCalled("mcp")]),
    (&[Post, Path(&["messages"]), Has("mcp_servers.0")], &[Writes, IsCalled("mcp")]),

    // OAuth 2. Whatever the grant, a second token does no harm.
    (&[Post, Has("grant_type")], &[Reads, TOKEN]),
    (&[Post, Path(&["oauth/token", "oauth2/token", "oauth2/*/token", "connect/token", "openid-connect/token"])], &[Reads, TOKEN]),

    (&[GraphQl { mutates: false }], &[Reads, IsGraphQl, IsCalled("query"), GRAPHQL_ERROR, GRAPHQL_DATA]),
    (&[GraphQl { mutates: true }], &[Writes, IsGraphQl, GRAPHQL_ERROR, GRAPHQL_DATA]),

    (&[AwsOperation(&["*"])], &[Writes]),
    (&[AwsOperation(&["Get^*", "BatchGet^*", "List^*", "Describe^*", "Search*", "Query*", "Scan", "AssumeRole*"])], &[Reads]),

    (&[SLACK, NO_FILE], &[
        TakesNoKey,
        RefusesWith(r#"{"ok": false, "error": "internal_error"}"#),
        AnswersWith(r#"{"ok": true, "ts": "{id}"}"#),
    ]),
    (&[SLACK, Path(&["*.list", "*.list^*", "*.info", "*.history", "*.replies", "*.members", "*.get", "*.get^*"])], &[Reads]),
    (&[SLACK, Path(&["*.lookup*", "search.*", "*.test", "users.conversations"])], &[Reads]),
    (&[Path(&["chat.post^*", "chat.scheduleMessage", "chat.meMessage"])], &[Writes]),
    (&[Path(&["services/T*/B*/*"])], &[TakesNoKey]),

    // Telegram takes every method by GET and by POST.
    (&[Path(&["bot*/get^*"])], &[Reads, AnswersWith(r#"{"ok": true, "result": []}"#)]),
    (&[Path(&["bot*/send^*", "bot*/forward^*", "bot*/copy^*"])], &[
        Writes,
        TakesNoKey,
        AnswersWith(r#"{"ok": true, "result": {"message_id": 1, "date": 0, "chat": {"id": 1, "type": "private"}}}"#),
    ]),

    // Twilio and SendGrid.
    (&[Path(&["Accounts/*/Messages.json", "Accounts/*/Calls.json", "v3/mail/send"])], &[TakesNoKey]),

    (&[Header("user-agent", &["Stripe/*"])], &[SharesKeys]),
    (&[Header("host", &["api.stripe.com"])], &[SharesKeys]),
    (&[Header("authorization", &["Bearer sk_test_*", "Bearer rk_test_*", "Basic c2tfdGVzdF*"])], &[SharesKeys]),

    // OpenTelemetry, Zipkin, Datadog, Sentry, LangSmith, Langfuse and OpenAI's traces.
    (&[Path(&["v1/traces", "v1/metrics", "v1/logs", "api/v2/spans", "v0.4/traces", "v0.5/traces"])], &[IsTelemetry]),
    (&[Path(&["api/*/envelope", "runs/batch", "runs/multipart", "api/public/ingestion", "traces/ingest"])], &[IsTelemetry]),
    (&[Path(&["api/*/store"]), Header("x-sentry-auth", &["*"])], &[IsTelemetry]),
];
