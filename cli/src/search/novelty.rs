//! Which of a run's offers are the likeliest to show something new.
//!
//! Each gets a *distance* from what is interesting, which is 0 for a call that the baseline has no like of. The budget
//! goes to the nearest first. This only orders the search: what the budget does not reach is counted as left out.

use std::collections::{HashMap, HashSet};

use super::places::Spot;
use crate::model::{Actor, Body, FaultKind, Operation, Recording};

/// Of the messages that behave alike, this many and the last are *typical*. Only those are sure to get every fault.
const TYPICAL_MESSAGES: usize = 8;
/// The distance of a message that is not typical, and the least between two different messages.
const OTHER_MESSAGE: usize = 4;

/// The distance of each of `spots`, in a run whose latest step came at `latest`.
pub(super) fn distances(
    recording: &Recording,
    baseline: &Recording,
    latest: Option<Spot>,
    spots: &[Option<Spot>],
) -> Vec<u8> {
    let message_of = |spot| match spot {
        Spot::Call(index) => recording.message_of(&recording.operations[index]).unwrap_or(0),
        Spot::Message(message) => message,
    };
    let clamp = |distance: usize| u8::try_from(distance).unwrap_or(u8::MAX);
    let Some(latest) = latest else {
        let ordinary = untypical_messages(recording);
        let is_ordinary = |spot: &Option<Spot>| spot.is_some_and(|spot| ordinary.contains(&message_of(spot)));
        return spots.iter().map(|spot| if is_ordinary(spot) { clamp(OTHER_MESSAGE) } else { 0 }).collect();
    };

    let usual: HashSet<_> = course(baseline).into_iter().map(|(_, transition)| transition).collect();
    let course = course(recording);
    let distance = |spot: Spot| {
        let messages_between = message_of(spot).abs_diff(message_of(latest)) as usize;
        let by_message = if messages_between == 0 { 0 } else { OTHER_MESSAGE + messages_between };
        match (latest, spot) {
            (_, Spot::Call(call)) if !usual.contains(&course[call].1) => 0,
            (Spot::Call(first), Spot::Call(call)) => {
                let by_time = call.abs_diff(first).saturating_sub(1);
                let is_same = is_same_call(&recording.operations[first], &recording.operations[call]);
                let by_place = if is_same { 0 } else { course[call].0.abs_diff(course[first].0) };
                1 + by_time.min(by_message + by_place)
            }
            _ => 1 + by_message,
        }
    };
    spots.iter().map(|spot| spot.map_or(0, |spot| clamp(distance(spot)))).collect()
}

/// Whether a delivery crashes that has not merely called the sites which the baseline calls for its message.
pub(super) fn crashes_off_course(recording: &Recording, baseline: &Recording) -> bool {
    recording.operations.iter().filter(|call| call.suffered(FaultKind::Crash)).any(|crashed| {
        let message = recording.message_of(crashed);
        let mut usual = baseline.operations.iter().filter(|call| baseline.message_of(call) == message);
        let mut own = recording.operations.iter().filter(|call| call.delivery == crashed.delivery);
        !own.all(|call| usual.next().is_some_and(|usual| usual.site.path == call.site.path))
    })
}

fn is_same_call(a: &Operation, b: &Operation) -> bool {
    a.site.path == b.site.path && a.identities() == b.identities() && a.args == b.args
}

/// A site that was called, with the one that was called before it in the same delivery.
type Transition<'a> = (Option<&'a str>, &'a str);

/// For each call: how many came before it in its delivery, and the transition that led to it.
fn course(recording: &Recording) -> Vec<(usize, Transition<'_>)> {
    let mut latest: HashMap<(Actor, _), (usize, Option<&str>)> = HashMap::new();
    let mut course = Vec::with_capacity(recording.operations.len());
    for call in &recording.operations {
        let (depth, before) = latest.entry((call.actor, call.delivery)).or_default();
        course.push((*depth, (before.replace(&call.site.path), call.site.path.as_str())));
        *depth += 1;
    }
    course
}

/// The messages that call the same sites, with the same kinds of answer, as many others before them and one after.
fn untypical_messages(recording: &Recording) -> HashSet<u32> {
    type Shape<'a> = Vec<(&'a str, Body, bool, Option<bool>)>;
    let mut shapes: Vec<Shape<'_>> = vec![Vec::new(); recording.messages as usize];
    for call in &recording.operations {
        let answer = call.result.as_ref().and_then(|result| result.as_bool());
        if let Some(shape) = recording.message_of(call).and_then(|message| shapes.get_mut(message as usize - 1)) {
            shape.push((&call.site.path, call.body, call.is_none, answer));
        }
    }
    let mut alike: HashMap<Shape<'_>, Vec<u32>> = HashMap::new();
    shapes.into_iter().zip(1..).for_each(|(shape, message)| alike.entry(shape).or_default().push(message));
    alike.into_values().flat_map(|messages| messages.into_iter().skip(TYPICAL_MESSAGES).rev().skip(1)).collect()
}
