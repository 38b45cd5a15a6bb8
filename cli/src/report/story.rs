//! A recording retold as rows, for any renderer. The texts are still the user's, and unescaped.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::console::counted;
use crate::model::{
    Actor, Body, Booking, Delivery, Ending, FaultKind, Injected, Ledger, Operation, Recording, Scenario, SiteKind,
    Step, Value,
};
use crate::text::clipped;

/// A longer story is told only around its faults and the calls that its finding points at.
const LONG_STORY: usize = 40;
/// In a longer one, the calls of stores are folded.
const CHATTY_STORY: usize = 16;
/// Rows that come this many times in a row are told once.
const FOLDED_ROUNDS: usize = 3;
/// The most rows in one round of a loop that is folded.
const LONGEST_ROUND: usize = 6;
const CONTEXT_ROWS: usize = 2;
/// The most that a call and its arguments take up, and the least and the most that one argument is cut to.
pub(super) const CALL_CHARS: usize = 72;
const ARGUMENT_CHARS: RangeInclusive<usize> = 12..=48;

/// One line of a story.
#[derive(Clone)]
pub(super) struct Row {
    /// Whose line it is. None for a gap.
    pub actor: Option<Actor>,
    /// For a call: its number, from 1, and its kind.
    pub call: Option<(usize, SiteKind)>,
    /// The call with its arguments, or what happened to a delivery.
    pub text: String,
    /// What came of the call.
    pub outcome: String,
    /// The faults that fired here.
    pub fault: String,
    /// Whether the finding points at it.
    pub is_marked: bool,
    /// When it happened, and whether it says itself how long it has been waited for.
    at: Duration,
    tells_wait: bool,
    /// For a message that comes again: the first and the last of the waits that the row stands for.
    waits: Option<[Duration; 2]>,
}

impl Row {
    fn new(actor: Option<Actor>, text: String) -> Self {
        let (call, outcome, fault, is_marked, at, tells_wait, waits) = Default::default();
        Self { actor, call, text, outcome, fault, is_marked, at, tells_wait, waits }
    }
}

/// Tells `recording`, for a finding that points at the calls `marked`.
pub(super) fn tell(recording: &Recording, marked: &[usize]) -> Vec<Row> {
    let (ledger, scenario) = (Ledger::of(recording), recording.scenario.parse::<Scenario>().unwrap_or_default());
    let marked: BTreeSet<usize> = marked.iter().copied().collect();
    let mut rows: Vec<(u32, Row)> = Vec::new();
    for (index, call) in recording.operations.iter().enumerate() {
        let depth = std::iter::successors(call.parent, |outer| recording.operations[*outer].parent).take(4).count();
        let is_raced = |step: &Step| {
            step.kind == FaultKind::Race
                && step.place == call.site.name
                && (step.first..=step.last).contains(&call.occurrence)
        };
        let race = scenario.steps.iter().any(is_raced).then(|| "overtaken by another task or thread".to_owned());
        let mut faults: Vec<String> = race.into_iter().chain(call.faults.iter().map(fault_words)).collect();
        let stalled =
            call.answered.map(|end| Duration::from_secs(end.elapsed.saturating_sub(call.arrived.elapsed).as_secs()));
        if let Some(length) = stalled.filter(|length| call.suffered(FaultKind::Latency) && !length.is_zero()) {
            faults.push(format!("took {}", humantime::format_duration(length)));
        }
        let tells_wait = call.suffered(FaultKind::Latency) && call.answered.is_some();
        let row = Row {
            at: call.answered.filter(|_| tells_wait).unwrap_or(call.began).elapsed,
            tells_wait,
            call: Some((index + 1, call.site.kind)),
            outcome: outcome(call, ledger.booking(index)),
            fault: faults.join(", "),
            is_marked: marked.contains(&index),
            ..Row::new(Some(call.actor), format!("{}{}", "  ".repeat(depth), signature(call)))
        };
        rows.push((call.began.tick, row));
    }
    // When each worker last had a message. The other worker's delivery may outlast several of its own.
    let mut last_busy = BTreeMap::new();
    for delivery in &recording.deliveries {
        let ended = delivery.ended.as_ref().map_or(delivery.began, |(moment, _)| *moment);
        let latest = last_busy.insert(delivery.actor, ended.elapsed).unwrap_or_default();
        // That a lone message arrives, and is acknowledged in the end, goes without saying.
        if recording.messages > 1 || delivery.attempt > 1 || !delivery.faults.is_empty() {
            rows.push((
                delivery.began.tick,
                arrival(recording, delivery, delivery.began.elapsed.saturating_sub(latest)),
            ));
        }
        if let Some((moment, ending)) = &delivery.ended {
            rows.push((
                moment.tick,
                Row { at: moment.elapsed, ..Row::new(Some(delivery.actor), ending_words(ending)) },
            ));
        }
    }
    rows.sort_by_key(|(tick, _)| *tick);
    let rows = fold_loops(rows.into_iter().map(|(_, row)| row).collect(), recording);
    show_time(abridge(fold_stores(rows, recording)))
}

/// Tells in one row what a library says to its store between two steps that matter.
fn fold_stores(rows: Vec<Row>, recording: &Recording) -> Vec<Row> {
    if rows.len() <= CHATTY_STORY {
        return rows;
    }
    // A finding that points at no call is about the end state, so then each change may be the one that matters.
    let is_pointed = rows.iter().any(|row| row.is_marked);
    let is_chatter = |row: &Row| {
        let call = row.call.map(|(number, _)| &recording.operations[number - 1]);
        let is_aside = |call: &Operation| is_pointed || call.site.kind == SiteKind::Read || call.body == Body::Declined;
        call.is_some_and(|call| call.site.is_of_store && is_aside(call)) && !row.is_marked && row.fault.is_empty()
    };
    let fold = |alike: &[Row]| match alike {
        [first, _, _, ..] if is_chatter(first) => {
            vec![Row { at: first.at, ..Row::new(None, format!("… {} of stores", counted(alike.len(), "call"))) }]
        }
        _ => alike.to_vec(),
    };
    rows.chunk_by(|a, b| is_chatter(a) && is_chatter(b)).flat_map(fold).collect()
}

/// Says between two rows how much time has passed, if that is a second or more.
fn show_time(rows: Vec<Row>) -> Vec<Row> {
    let (mut told, mut now) = (Vec::new(), rows.first().map_or(Duration::ZERO, |row| row.at));
    for mut row in rows {
        match row.waits.map(|waits| waits.map(|wait| humantime::format_duration(wait).to_string())) {
            Some([first, last]) if first == last => row.text += &format!(", {first} later"),
            Some([first, last]) => row.text += &format!(", first {first} and in the end {last} later"),
            None => {}
        }
        let passed = Duration::from_secs(row.at.saturating_sub(now).as_secs());
        if !passed.is_zero() && !row.tells_wait {
            told.push(Row::new(None, format!("… {} later", humantime::format_duration(passed))));
        }
        now = now.max(row.at);
        told.push(row);
    }
    told
}

fn signature(call: &Operation) -> String {
    if matches!(call.site.kind, SiteKind::Event | SiteKind::Choice) {
        return call.site.name.clone();
    }
    let is_telling = |value: &Value| !value.is_opaque() && !value.may_be_handle();
    let arguments = call.args.iter().map(|(_, value)| if is_telling(value) { value.to_string() } else { "_".into() });
    let arguments: Vec<String> = arguments.chain(call.site.skips_args.then(|| "..".to_owned())).collect();
    let cut_to = |limit| {
        let arguments: Vec<String> = arguments.iter().map(|argument| clipped(argument, limit)).collect();
        format!("{}({})", call.site.name, arguments.join(", "))
    };
    // The long arguments give way, so that they do not push the short ones off the line.
    let fitting = ARGUMENT_CHARS.rev().map(cut_to).find(|text| text.chars().count() <= CALL_CHARS);
    fitting.unwrap_or_else(|| cut_to(*ARGUMENT_CHARS.start()))
}

fn outcome(call: &Operation, booking: Booking) -> String {
    let booked = match booking {
        Booking::Effect if call.suffered(FaultKind::LateWrite) => Some("lands last"),
        Booking::Repeat(_) if call.suffered(FaultKind::LateWrite) => Some("lands last, applied again"),
        Booking::Effect => Some("applied"),
        Booking::Repeat(_) => Some("applied again"),
        Booking::Swallowed(_) => Some("not applied: the key is known"),
        Booking::Undo => Some("undone"),
        Booking::Uncertain => Some("cut short"),
        Booking::Nothing | Booking::Wrapper => None,
    };
    let result = call.result.as_ref().filter(|result| !result.is_null()).map(ToString::to_string);
    let result = result.or_else(|| call.is_none.then(|| "None".to_owned()));
    let said = call
        .verdict
        .as_ref()
        .map(|verdict| format!("{} {}", verdict.decision, verdict.reason.as_deref().unwrap_or_default()));
    let rejected =
        call.batch.as_ref().filter(|batch| !batch.rejected.is_empty()).map(|batch| Value::of(&batch.rejected));
    match (booked, &call.error) {
        (booked, None) if rejected.is_some() => {
            format!("{}; rejected {}", booked.unwrap_or("not applied"), rejected.unwrap_or_default())
        }
        (Some(booked), Some(error)) if matches!(booking, Booking::Swallowed(_)) => {
            format!("{booked}; the caller got: {error}")
        }
        (Some(booked), Some(error)) => format!("{booked}, but the caller got: {error}"),
        (Some(booked), None) if call.body == Body::Abandoned => format!("{booked}, but the caller gave up"),
        // What a claim or a lease answers decides what follows, and its booking does not.
        (Some(_), None) if call.site.is_incidental() && result.is_some() => result.unwrap_or_default(),
        (Some(booked), None) => booked.to_owned(),
        (None, _) if said.is_some() => said.unwrap_or_default().trim_end().to_owned(),
        (None, Some(error)) => format!("failed: {error}"),
        (None, None) if call.answered.is_none() && call.body == Body::NotRun => "never ran".to_owned(),
        (None, None) if call.answered.is_none() && call.body != Body::Applied => "never returned".to_owned(),
        (None, None) if call.batch.as_ref().is_some_and(|batch| batch.identities.is_empty()) => "empty".to_owned(),
        (None, None) if call.site.kind == SiteKind::Write && booking == Booking::Nothing => {
            result.map_or_else(|| "not applied".to_owned(), |result| format!("not applied: {result}"))
        }
        (None, None) => result.unwrap_or_default(),
    }
}

fn fault_words(fault: &Injected) -> String {
    match fault.kind {
        FaultKind::Refusal => "refused".to_owned(),
        FaultKind::Reorder => "overtaken".to_owned(),
        FaultKind::Choose => "another choice".to_owned(),
        FaultKind::Crash if fault.during => "crash between two file operations".to_owned(),
        kind if fault.during => format!("{} on its socket", kind.name().replace('_', " ")),
        kind if kind.has_sides() => format!("{kind} {}", if fault.after { "after" } else { "before" }),
        kind => kind.name().replace('_', " "),
    }
}

fn arrival(recording: &Recording, delivery: &Delivery, gap: Duration) -> Row {
    let message =
        if recording.messages > 1 { format!("message {}", delivery.message) } else { "the message".to_owned() };
    let gap = Duration::from_secs(gap.as_secs());
    let text = match delivery.attempt {
        1 if delivery.faults.contains(&FaultKind::ConcurrentDelivery) => format!("gets {message} too"),
        1 => format!("gets {message}"),
        _ => format!("gets {message} again"),
    };
    let faults: Vec<String> = delivery.faults.iter().map(|kind| fault_words(&Injected::new(*kind))).collect();
    let (at, tells_wait) = (delivery.began.elapsed, delivery.attempt > 1);
    let waits = (tells_wait && !gap.is_zero()).then_some([gap; 2]);
    Row { fault: faults.join(", "), at, tells_wait, waits, ..Row::new(Some(delivery.actor), text) }
}

fn ending_words(ending: &Ending) -> String {
    match ending {
        Ending::Acknowledged => "acknowledges".to_owned(),
        Ending::Failed(error) => format!("fails: {error}"),
        Ending::Panicked(message) => format!("panics: {message}"),
        Ending::Crashed => "crashes".to_owned(),
        Ending::Cancelled => "is cancelled".to_owned(),
    }
}

/// Tells only once what comes again and again with the same outcome, as a poll or a failing redelivery does.
fn fold_loops(rows: Vec<Row>, recording: &Recording) -> Vec<Row> {
    let call_of = |row: &Row| row.call.map(|(number, _)| &recording.operations[number - 1]);
    let is_repeat = |(first, again): (&Row, &Row)| {
        // A poll tends to pass the time, as in "the jobs that are due by now", so its arguments may differ.
        let is_poll = call_of(first).zip(call_of(again)).is_some_and(|(before, now)| {
            let changes_nothing =
                now.site.kind != SiteKind::Write || now.site.is_incidental() || now.body == Body::Declined;
            changes_nothing && before.site == now.site && before.began.elapsed < now.began.elapsed
        });
        (is_poll || first.text == again.text)
            && (first.actor, &first.outcome, &first.fault, first.is_marked)
                == (again.actor, &again.outcome, &again.fault, again.is_marked)
    };
    let rounds = |rest: &[Row], length: usize| {
        1 + std::iter::zip(rest, &rest[length..]).take_while(|pair| is_repeat(*pair)).count() / length
    };
    let (mut folded, mut rest) = (Vec::new(), rows.as_slice());
    while !rest.is_empty() {
        let loops = (1..=LONGEST_ROUND.min(rest.len())).map(|length| (length, rounds(rest, length)));
        // Of loops that cover as many rows, the one with the shortest round comes last, and so wins.
        let longest = loops.filter(|(_, count)| *count >= FOLDED_ROUNDS).rev().max_by_key(|(rows, count)| rows * count);
        let (length, count) = longest.unwrap_or((1, 1));
        // A message that keeps coming again says itself how long that has taken.
        let with_waits = |(first, last): (&Row, &Row)| match first.waits.zip(last.waits) {
            Some(([shortest, _], [_, longest])) => {
                Row { waits: Some([shortest, longest]), at: last.at, ..first.clone() }
            }
            None => first.clone(),
        };
        let round = std::iter::zip(&rest[..length], &rest[length * (count - 1)..]).map(with_waits);
        folded.extend(round.map(|row| match (count, row.call) {
            (1, _) => row,
            (_, Some(_)) => Row { outcome: format!("({count} times) {}", row.outcome), ..row },
            (_, None) => Row { text: format!("({count} times) {}", row.text), ..row },
        }));
        rest = &rest[length * count..];
    }
    folded
}

fn abridge(rows: Vec<Row>) -> Vec<Row> {
    if rows.len() <= LONG_STORY {
        return rows;
    }
    let those = |test: fn(&Row) -> bool| {
        rows.iter().enumerate().filter(move |(_, row)| test(row)).map(|(position, _)| position).take(6)
    };
    let anchors: Vec<usize> =
        those(|row| row.is_marked).chain(those(|row| !row.fault.is_empty())).chain([0, rows.len() - 1]).collect();
    let (mut told, mut left_out) = (Vec::new(), 0_usize);
    for (position, row) in rows.into_iter().enumerate() {
        if anchors.iter().all(|anchor| anchor.abs_diff(position) > CONTEXT_ROWS) {
            left_out += 1;
            continue;
        }
        if left_out > 0 {
            told.push(Row::new(None, format!("… {}", counted(std::mem::take(&mut left_out), "more step"))));
        }
        told.push(row);
    }
    told
}
