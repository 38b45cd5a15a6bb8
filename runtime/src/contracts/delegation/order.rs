//! Finding each task's output in the records, to see which comes first.

use std::cmp::Ordering;

use super::{Delegation, ORDER};
use crate::Value;
use crate::contracts::{Judged, Judgement};
use crate::query::{Call, Calls};

/// One step of the way from the records to a place in them.
#[derive(Clone, Copy, PartialEq)]
enum Step<'t> {
    /// Which record, argument, item of a list or byte of a text.
    Position(usize),
    /// Fields are recorded by name, so their order is not the program's.
    Field(&'t str),
}

type Place<'t> = Vec<Step<'t>>;

pub(super) fn judge<'t>(
    contract: &Delegation,
    ids: &[Value],
    tasks: &Calls<'t>,
    records: &Calls<'t>,
    judgement: &mut Judgement,
) -> Judged {
    let shown = shown_in(records);
    let whole = |wanted: &Value| shown.iter().find(|(_, part)| *part == wanted).map(|(place, _)| place.clone());
    let within = |wanted: &Value| {
        let offset = |part: &Value| part.as_str()?.find(wanted.as_str()?);
        shown.iter().find_map(|(place, part)| Some(further(place, Step::Position(offset(part)?))))
    };
    // A task may return nothing, but a field that no task has is misspelt.
    let is_misspelt = contract.output_field.is_some() && tasks.iter().all(|task| contract.output(*task).is_err());
    let mut placed = Vec::new();
    for task in ids.iter().filter_map(|id| tasks.with_identity(id).filter(Call::succeeded).last().copied()) {
        let output =
            if is_misspelt || contract.has_own_output(task, tasks) { Some(contract.output(task)?) } else { None };
        let place = output.and_then(|output| whole(output).or_else(|| within(output)));
        placed.extend(place.or_else(|| whole(task.identity())).map(|place| (task, place)));
    }
    for (position, (first, first_place)) in placed.iter().enumerate() {
        for (second, second_place) in &placed[position + 1..] {
            match compare(first_place, second_place) {
                Some(Ordering::Greater) => {
                    let message =
                        format_args!("`{}` has the output of {second} before that of {first}", records[0].name());
                    judgement.fail(ORDER, records.into_iter().chain([*first, *second]), message);
                }
                Some(Ordering::Less) if second.ended() < first.ended() => judgement.pass(ORDER),
                _ => {}
            }
        }
    }
    Ok(())
}

/// Every part of the records, with its place.
fn shown_in<'t>(records: &Calls<'t>) -> Vec<(Place<'t>, &'t Value)> {
    fn add<'t>(shown: &mut Vec<(Place<'t>, &'t Value)>, place: &Place<'t>, value: &'t Value) {
        shown.push((place.clone(), value));
        let items = value.as_list().into_iter().flatten().enumerate().map(|(at, item)| (Step::Position(at), item));
        for (step, part) in items.chain(value.fields().map(|(name, field)| (Step::Field(name), field))) {
            add(shown, &further(place, step), part);
        }
    }
    let mut shown = Vec::new();
    for (position, record) in records.into_iter().enumerate() {
        let event = record.is_event().then(|| record.value());
        for (argument, value) in event.into_iter().chain(record.args().map(|(_, value)| value)).enumerate() {
            add(&mut shown, &vec![Step::Position(position), Step::Position(argument)], value);
        }
    }
    shown
}

fn further<'t>(place: &[Step<'t>], step: Step<'t>) -> Place<'t> {
    [place, &[step]].concat()
}

/// None if neither comes first.
fn compare(one: &[Step<'_>], other: &[Step<'_>]) -> Option<Ordering> {
    match one.iter().zip(other).find(|(one, other)| one != other)? {
        (Step::Position(one), Step::Position(other)) => Some(one.cmp(other)),
        _ => None,
    }
}
