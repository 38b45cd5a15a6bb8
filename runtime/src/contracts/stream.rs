//! The `stream` contract.

use super::records::fields_in;
use super::{Contract, Judged, Judgement, names};
use crate::query::{Call, Calls, Delivery};
use crate::{ErrorClass, Trace, Value};

const START: &str = "start_first";
const TOOLS: &str = "tools_paired";
const DELTAS: &str = "deltas_join";
const TERMINAL: &str = "one_terminal_last";
const FAILURE: &str = "failure_is_error_event";

/// Promises about the events on `channel`. Each delivery makes one stream.
///
/// An event's kind is its `type` field, or its variant's name if serde tags it from outside. A
/// stream that a crash or a cancellation cuts short is judged as far as it got.
pub fn stream(channel: impl Into<String>) -> Stream {
    Stream {
        channel: channel.into(),
        kind_field: "type".to_owned(),
        stream_field: None,
        start: "start".to_owned(),
        delta: ("delta".to_owned(), "text".to_owned()),
        done: (names(["done"]), "text".to_owned()),
        errors: names(["error"]),
        tools: ("tool_start".to_owned(), "tool_end".to_owned(), "id".to_owned()),
        error_ends_tools: false,
        source: None,
    }
}

/// The contract that [`stream`] starts.
#[derive(Clone, Debug)]
#[must_use]
pub struct Stream {
    channel: String,
    kind_field: String,
    stream_field: Option<String>,
    start: String,
    delta: (String, String),
    done: (Vec<String>, String),
    errors: Vec<String>,
    tools: (String, String, String),
    error_ends_tools: bool,
    source: Option<String>,
}

impl Stream {
    /// The field that holds an event's kind. Default: `type`.
    pub fn kind_field(self, name: impl Into<String>) -> Self {
        Self { kind_field: name.into(), ..self }
    }

    /// The field that tells apart several streams of one delivery.
    pub fn stream_field(self, name: impl Into<String>) -> Self {
        Self { stream_field: Some(name.into()), ..self }
    }

    /// Clause `start_first`: this kind comes first, and once. Default: `start`.
    pub fn start(self, kind: impl Into<String>) -> Self {
        Self { start: kind.into(), ..self }
    }

    /// Clause `deltas_join`: the texts of this kind, joined, are the final text. Default: `delta`, `text`.
    pub fn delta(self, kind: impl Into<String>, text_field: impl Into<String>) -> Self {
        Self { delta: (kind.into(), text_field.into()), ..self }
    }

    /// Clause `one_terminal_last`: the kinds that end a stream well, and the field with its final text.
    /// Default: `done`, `text`.
    pub fn done(self, kinds: impl IntoIterator<Item = impl Into<String>>, text_field: impl Into<String>) -> Self {
        Self { done: (names(kinds), text_field.into()), ..self }
    }

    /// Clause `failure_is_error_event`: the kinds that end a stream that failed. Default: `error`.
    pub fn errors(self, kinds: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { errors: names(kinds), ..self }
    }

    /// Clause `tools_paired`: each `start` gets one `end` with the same id before the stream ends.
    /// Default: `tool_start`, `tool_end`, `id`.
    pub fn tools(self, start: impl Into<String>, end: impl Into<String>, id_field: impl Into<String>) -> Self {
        Self { tools: (start.into(), end.into(), id_field.into()), ..self }
    }

    /// An error event may leave tools open.
    pub fn error_ends_tools(self) -> Self {
        Self { error_ends_tools: true, ..self }
    }

    /// The site that the text comes from. If its last call fails, so must the stream. Default: the
    /// sites that declare `usage`.
    pub fn source(self, site: impl Into<String>) -> Self {
        Self { source: Some(site.into()), ..self }
    }

    fn kind<'t>(&self, event: Call<'t>) -> Option<&'t str> {
        let value = event.value();
        value[&*self.kind_field].as_str().or(value.as_str()).or(variant(value).map(|(name, _)| name))
    }

    fn is(&self, event: Call<'_>, kinds: &[impl AsRef<str>]) -> bool {
        kinds.iter().any(|kind| self.kind(event) == Some(kind.as_ref()))
    }

    fn ends(&self, event: Call<'_>) -> bool {
        self.is(event, &self.done.0) || self.is(event, &self.errors)
    }

    /// A field of the event, or the whole content of a variant such as `Delta(String)`.
    fn content<'t>(&self, event: Call<'t>, name: &str) -> Option<&'t Value> {
        let tagged = !event.value()[&*self.kind_field].is_null();
        let inner =
            variant(event.value()).map(|(_, inner)| inner).filter(|inner| !tagged && inner.fields().count() == 0);
        fields_in(event.value(), name).next().or(inner)
    }

    fn required<'t>(&self, event: Call<'t>, name: &str) -> Judged<&'t Value> {
        Ok(self.content(event, name).ok_or_else(|| format!("{event} has no field `{name}`: {}", event.value()))?)
    }

    fn judge(&self, trace: &Trace, judgement: &mut Judgement) -> Judged {
        [START, TOOLS, DELTAS, TERMINAL, FAILURE].into_iter().for_each(|clause| judgement.declare(clause));
        let events = trace.try_events(&self.channel)?;
        if let Some(event) = events.iter().find(|event| self.kind(**event).is_none()) {
            let (field, value) = (&self.kind_field, event.value());
            return Err(format!("{event} has no text in its field `{field}`, so set `kind_field`: {value}").into());
        }
        let id = |event| self.stream_field.as_ref().and_then(|name| fields_in(Call::value(event), name).next());
        if let Some((name, event)) = self.stream_field.as_ref().zip(events.iter().find(|event| id(**event).is_none())) {
            return Err(format!("{event} has no field `{name}` for `stream_field`: {}", event.value()).into());
        }
        let sources =
            self.source.as_ref().map_or(Ok(trace.all().filter(Call::is_model)), |site| trace.try_calls(site))?;
        for ((delivery, _), stream) in events.group_by(|event| (event.delivery(), id(event))) {
            let end = stream.iter().copied().find(|event| self.ends(*event));
            self.judge_start(&stream, judgement);
            self.judge_tools(&stream, end, judgement)?;
            self.judge_text(&stream, end, judgement)?;
            self.judge_end(&stream, end, delivery, judgement);
        }
        for delivery in trace.deliveries() {
            self.judge_failure(delivery, &events.during(delivery), &sources.during(delivery), judgement);
        }
        Ok(())
    }

    fn judge_start(&self, stream: &Calls<'_>, judgement: &mut Judgement) {
        let (first, start) = (stream[0], &self.start);
        let message = format_args!("the stream begins with {}, and not with `{start}`", first.value());
        judgement.require(START, self.is(first, &[start]), [first], message);
        if let Some(again) = stream[1..].iter().find(|event| self.is(**event, &[start])) {
            judgement.fail(START, [first, *again], format_args!("{again} starts the stream a second time"));
        }
    }

    fn judge_tools<'t>(&self, stream: &Calls<'t>, end: Option<Call<'t>>, judgement: &mut Judgement) -> Judged {
        let (starts, ends, id_field) = &self.tools;
        let mut open: Vec<(&Value, Call)> = Vec::new();
        for event in stream.filter(|event| self.is(event, &[starts, ends])) {
            let id = self.required(event, id_field)?;
            match (open.iter().position(|(known, _)| *known == id), self.is(event, &[starts])) {
                (None, true) => open.push((id, event)),
                (Some(at), true) => {
                    judgement.fail(
                        TOOLS,
                        [open[at].1, event],
                        format_args!("{event} starts the tool {id}, which is still open"),
                    );
                }
                (Some(at), false) => {
                    open.remove(at);
                    judgement.pass(TOOLS);
                }
                (None, false) => {
                    judgement.fail(TOOLS, [event], format_args!("{event} ends the tool {id}, which is not open"))
                }
            }
        }
        if let Some((end, (id, start))) = end.zip(open.first()) {
            let excused = self.is(end, &self.errors) && self.error_ends_tools
                || end.delivery().is_some_and(Delivery::interrupted);
            if !excused {
                judgement.fail(
                    TOOLS,
                    [*start, end],
                    format_args!("{start} starts the tool {id}, and no `{ends}` follows"),
                );
            }
        }
        Ok(())
    }

    fn judge_text<'t>(&self, stream: &Calls<'t>, end: Option<Call<'t>>, judgement: &mut Judgement) -> Judged {
        let (kind, text_field) = &self.delta;
        let deltas = stream.filter(|event| self.is(event, &[kind]));
        let mut joined = String::new();
        for delta in &deltas {
            let text = self.required(delta, text_field)?;
            joined += text.as_str().ok_or_else(|| format!("the field `{text_field}` of {delta} is no text: {text}"))?;
        }
        // Some streams end with no final text, and then there is nothing to compare.
        let end = end.filter(|end| self.is(*end, &self.done.0));
        if let Some((end, text)) = end.and_then(|end| Some((end, self.content(end, &self.done.1)?.as_str()?)))
            && !(deltas.is_empty() && text.is_empty())
        {
            let message = format_args!("the `{kind}` events join to {joined:?}, and the final text is {text:?}");
            judgement.require(DELTAS, joined == text, deltas.iter().copied().chain([end]), message);
        }
        Ok(())
    }

    fn judge_end<'t>(
        &self,
        stream: &Calls<'t>,
        end: Option<Call<'t>>,
        delivery: Option<Delivery<'t>>,
        judgement: &mut Judgement,
    ) {
        let last = stream[stream.len() - 1];
        match end {
            Some(end) => {
                let message = format_args!("{end} ends the stream, and {last} comes after it: {}", last.value());
                judgement.require(TERMINAL, end == last, [end, last], message);
            }
            None if delivery.is_some_and(|delivery| delivery.interrupted() || delivery.panic().is_some()) => {}
            None => match delivery
                .and_then(|delivery| delivery.calls().filter(|call| !call.succeeded()).last().copied())
            {
                Some(failed) => {
                    judgement.fail(
                        FAILURE,
                        [failed, last],
                        format_args!("{failed} failed, and the stream fell silent"),
                    );
                }
                None if delivery.is_some_and(|delivery| !delivery.acknowledged()) => {
                    judgement.fail(
                        FAILURE,
                        [last],
                        format_args!("the target failed, and the stream fell silent after {last}"),
                    );
                }
                None => {
                    judgement.fail(TERMINAL, [last], format_args!("the stream stops at {last}, with no terminal event"))
                }
            },
        }
    }

    fn judge_failure<'t>(
        &self,
        delivery: Delivery<'t>,
        events: &Calls<'t>,
        sources: &Calls<'t>,
        judgement: &mut Judgement,
    ) {
        if delivery.interrupted() {
            return;
        }
        let end = events.filter(|event| self.ends(event)).last().copied();
        let reported = events.iter().any(|event| self.is(*event, &self.errors));
        // What goes wrong after the end, such as saving the transcript, is not the stream's failure.
        let source = sources.filter(|call| end.is_none_or(|end| call.began() < end.began())).last().copied();
        let failed = source.filter(|call| !call.succeeded() && call.class() != Some(ErrorClass::Degraded));
        let culprit = || delivery.calls().filter(|call| !call.succeeded()).last().or(events.last()).copied();
        if let Some(panic) = delivery.panic() {
            judgement.fail(FAILURE, culprit(), format_args!("{delivery} panicked: {panic}"));
        } else if reported {
            judgement.pass(FAILURE);
        } else if let Some(failed) = failed {
            judgement.fail(
                FAILURE,
                end.into_iter().chain([failed]),
                format_args!("{failed} failed, and no error event says so"),
            );
        } else if let Some(error) = delivery.error().filter(|_| end.is_none()) {
            judgement.fail(FAILURE, culprit(), format_args!("{delivery} failed with no error event: {error}"));
        }
    }
}

/// The name and content of an enum's variant, as serde writes it by default.
fn variant(value: &Value) -> Option<(&str, &Value)> {
    value.fields().next().filter(|_| value.fields().count() == 1)
}

impl Contract for Stream {
    fn name(&self) -> &str {
        "stream"
    }

    fn check(&self, trace: &Trace) -> Judgement {
        Judgement::of(|judgement| self.judge(trace, judgement))
    }
}
