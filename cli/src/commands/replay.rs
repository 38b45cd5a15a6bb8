//! `replay`: runs a saved trace's scenario again, and compares.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use super::record::{failure, run_once};
use crate::arguments::Limit;
use crate::check::{Aspect, Difference, Fresh, differences, has_tables};
use crate::console::{self, GREEN, RED, counted, printable};
use crate::error::{Error, Exit, Result};
use crate::model::{Ending, Operation, ROWS, Recording, Scenario, Value, Variant, WallClock};
use crate::text::clipped;
use crate::{back_end, files, secrets, select};

const STATE_CHARS: usize = 400;
const MINUTE: Duration = Duration::from_secs(61);

pub(super) fn run(file: &Path, limit: Limit) -> Result<Exit> {
    let mut saved = files::load_trace(file)?;
    let target = select::target(&saved.target)?;
    let unreadable =
        |cause| Error::new(format!("the scenario in `{}` cannot be read: {cause}", file.display()), "record it again");
    let scenario: Scenario = saved.scenario.parse().map_err(unreadable)?;
    let mut pool = back_end::current().start(&[target], 1)?;
    let mut run = |scenario: &Scenario, seed| {
        let trial = run_once(&mut *pool, target, scenario, seed, limit);
        let cause = failure(&trial, scenario).unwrap_or_default();
        let has_run = trial.outcome.has_run();
        let not_run =
            || Error::new(format!("`{}` could not be run: {cause}", target.path), "see whether `test` can run it");
        trial.outcome.recording.filter(|_| has_run).ok_or_else(not_run)
    };
    let fresh = run(&scenario, saved.seed)?;
    renew_rows(&mut saved, &fresh);
    order_arguments(&mut saved, &fresh);
    renew_digests(&mut saved, &fresh);
    let unchecked = secrets::renew(&mut saved, &fresh);
    let mut found = differences(&saved, &fresh);
    let (mut note, mut has_other_state) = (String::new(), saved.state.is_some() && saved.state != fresh.state);
    if found.iter().any(is_about_value) || has_other_state {
        let before = found.len() + usize::from(has_other_state);
        // Another seed and another minute show which values are random, or come from the wall clock.
        let wall_clock = match scenario.variant.wall_clock {
            WallClock::Ahead => WallClock::Behind(MINUTE),
            WallClock::Behind(length) => WallClock::Behind(length + MINUTE),
            WallClock::Later(length) => WallClock::Later(length + MINUTE),
            wall_clock @ WallClock::Set { .. } => wall_clock,
        };
        let again = run(&scenario.in_variant(Variant { wall_clock, ..scenario.variant.clone() }), saved.seed ^ 1)?;
        forgive_volatile(&mut found, [&saved, &fresh, &again]);
        let volatile = Fresh::default().and_between(&fresh, &again);
        let is_like_fresh = |run| volatile.is_same_state(&fresh, run, target.options);
        has_other_state &= is_like_fresh(&again) && !is_like_fresh(&saved);
        if let forgiven @ 1.. = before - found.len() - usize::from(has_other_state) {
            note = format!("  not compared: {} that no two runs share\n", counted(forgiven, "value"));
        }
    }
    if unchecked > 0 {
        note += &format!("  not compared: {} that the trace hides under another key\n", counted(unchecked, "value"));
    }
    let first = found.first().map(|found| (format!("call {}", found.position + 1), found.sides.clone()));
    let state = |run: &Recording| run.state.as_ref().map_or("none".into(), |it| clipped(&it.to_string(), STATE_CHARS));
    let last = has_other_state.then(|| ("the end state".to_owned(), [state(&saved), state(&fresh)]));
    let Some((place, [recorded, replayed])) = first.or_else(|| delivery_difference(&saved, &fresh)).or(last) else {
        return console::print(&format!("{GREEN}REPLAY MATCH{GREEN:#}: {}\n{note}", target.path)).map(|_| Exit::Safe);
    };
    let (recorded, replayed) = (printable(&recorded), printable(&replayed));
    let heading = format!("{RED}REPLAY MISMATCH{RED:#}: {}\n  the first difference is at {place}", target.path);
    console::print(&format!("{heading}\n  recorded: {recorded}\n  replayed: {replayed}\n")).map(|_| Exit::Unsafe)
}

/// Arguments are saved as a JSON object, whose keys a formatter may have sorted. This gives them `fresh`'s order.
fn order_arguments(saved: &mut Recording, fresh: &Recording) {
    for (saved, fresh) in saved.operations.iter_mut().zip(&fresh.operations) {
        let position = |name: &str| fresh.args.iter().position(|(known, _)| known == name);
        if saved.args.iter().all(|(name, _)| position(name).is_some()) {
            saved.args.sort_by_key(|(name, _)| position(name));
        }
    }
}

/// Takes from `fresh` the large values of which the first release kept a digest that can no longer be compared.
fn renew_digests(saved: &mut Recording, fresh: &Recording) {
    for (saved, fresh) in saved.operations.iter_mut().zip(&fresh.operations) {
        let arguments = saved.args.iter_mut().zip(&fresh.args).map(|((_, saved), (_, fresh))| (saved, fresh));
        let values = arguments.chain(saved.result.as_mut().zip(fresh.result.as_ref()));
        values
            .filter(|(saved, fresh)| saved.is_older_digest_of(fresh))
            .for_each(|(saved, fresh)| saved.clone_from(fresh));
    }
}

/// Takes the tables' rows from `fresh`, if the trace is of a release that only counted them.
fn renew_rows(saved: &mut Recording, fresh: &Recording) {
    fn renewed(saved: &Value, fresh: &Value) -> Value {
        let part = |(name, value): (&str, &Value)| {
            (name.to_owned(), if has_tables(&fresh[name]) { renewed(value, &fresh[name]) } else { value.clone() })
        };
        let rows =
            fresh.fields().filter(|(name, _)| name.ends_with(ROWS)).map(|(name, it)| (name.to_owned(), it.clone()));
        Value::of(&saved.fields().map(part).chain(rows).collect::<BTreeMap<_, _>>())
    }
    if let Some((state, fresh)) = saved.state.as_mut().zip(fresh.state.as_ref())
        && has_tables(fresh)
        && !has_tables(state)
    {
        *state = renewed(state, fresh);
    }
}

fn is_about_value(difference: &Difference) -> bool {
    matches!(difference.aspect, Aspect::Arguments | Aspect::Key | Aspect::Payload | Aspect::Result)
}

/// Drops the differences in values that are new in every run, such as a timestamp.
fn forgive_volatile(found: &mut Vec<Difference>, runs @ [_, fresh, again]: [&Recording; 3]) {
    let volatile: BTreeSet<(usize, Aspect)> =
        differences(fresh, again).into_iter().filter(is_about_value).map(|it| (it.position, it.aspect)).collect();
    found.retain(|&Difference { position, aspect, .. }| {
        !volatile.contains(&(position, aspect))
            || aspect == Aspect::Arguments && has_changed_argument(runs.map(|run| &run.operations[position]))
    });
}

/// Whether both fresh calls agree on an argument, and the saved one does not.
/// It looks no deeper, as two timestamps may well agree in their seconds.
fn has_changed_argument(calls @ [saved, fresh, _]: [&Operation; 3]) -> bool {
    (0..saved.args.len().max(fresh.args.len())).any(|position| {
        let [saved, fresh, again] = calls.map(|call| call.args.get(position).map(|(_, value)| value));
        fresh == again && saved != fresh
    })
}

/// The first delivery that one run acknowledged and the other did not. AgentIdem records none.
fn delivery_difference(saved: &Recording, fresh: &Recording) -> Option<(String, [String; 2])> {
    let describe = |recording: &Recording, position: usize| match recording.deliveries.get(position) {
        Some(delivery) if delivery.ending() == Some(&Ending::Acknowledged) => {
            format!("message {} was acknowledged", delivery.message)
        }
        Some(delivery) => format!("message {} was not acknowledged", delivery.message),
        None => "no further delivery".to_owned(),
    };
    let count = if saved.deliveries.is_empty() { 0 } else { saved.deliveries.len().max(fresh.deliveries.len()) };
    let mut both = (0..count)
        .map(|position| (format!("delivery {}", position + 1), [describe(saved, position), describe(fresh, position)]));
    both.find(|(_, sides)| sides[0] != sides[1])
}
