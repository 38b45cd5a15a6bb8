//! Reading what a program reports about itself, be it through an event or through a site.

use super::Judged;
use crate::query::{Call, Calls, Delivery};
use crate::{ErrorClass, Trace, Value};

/// The events of a channel, or if there is no such channel, the calls of a site.
pub(super) fn attempted<'t>(trace: &'t Trace, name: &str) -> Judged<Calls<'t>> {
    trace
        .try_events(name)
        .or_else(|no_channel| trace.try_calls(name).map_err(|no_site| format!("{no_channel}. And {no_site}").into()))
}

/// Those of [`attempted`] that came about, in the order in which they did.
pub(super) fn made<'t>(trace: &'t Trace, name: &str) -> Judged<Calls<'t>> {
    let came_about = |record: Call| if record.is_write() { changed_something(record) } else { record.succeeded() };
    Ok(attempted(trace, name)?.filter(came_about).sorted_by(Call::landed))
}

/// Whether a write took effect, be it through a write that it wraps.
fn changed_something(write: Call<'_>) -> bool {
    write.took_effect() || write.inner().iter().any(|inner| inner.took_effect() && !inner.is_incidental())
}

/// All that `find` gives for any of `names`, in the order in which they began.
pub(super) fn all_of<'t>(names: &[String], find: impl Fn(&str) -> Judged<Calls<'t>>) -> Judged<Calls<'t>> {
    let found = names.iter().map(|name| find(name)).collect::<Result<Vec<_>, _>>()?;
    let mut calls: Vec<_> = found.into_iter().flatten().collect();
    calls.sort_by_key(|call| call.began());
    calls.dedup();
    Ok(calls.into_iter().collect())
}

/// Every field with this name inside `value`, outer ones first.
pub(super) fn fields_in<'t>(value: &'t Value, name: &str) -> impl Iterator<Item = &'t Value> {
    value.parts().flat_map(Value::fields).filter(move |(field, _)| *field == name).map(|(_, value)| value)
}

/// The argument with this name, or else the first such field in the arguments or the event.
pub(super) fn field<'t>(call: Call<'t>, name: &str) -> Option<&'t Value> {
    let argument = call.args().find(|(argument, _)| *argument == name).map(|(_, value)| value);
    argument.or_else(|| call.inputs().find_map(|input| fields_in(input, name).next()))
}

/// The number that an event holds, or that a call returned.
pub(super) fn level(record: Call<'_>) -> Judged<f64> {
    let level = record.value().as_f64();
    Ok(level.ok_or_else(|| format!("`{}` must give a number, and {record} gave {}", record.name(), record.value()))?)
}

/// Refuses a value that cannot be compared, because only its type was recorded.
pub(super) fn comparable<'t>(value: &'t Value, what: std::fmt::Arguments<'_>) -> Judged<&'t Value> {
    if value.is_opaque() {
        return Err(format!("{what} is a {value}, which cannot be compared: derive `Serialize` for it").into());
    }
    Ok(value)
}

/// Refuses a call with an input that cannot be compared.
pub(super) fn comparable_inputs(call: Call<'_>) -> Judged {
    if call.is_event() {
        comparable(call.value(), format_args!("the value of {call}"))?;
    }
    let Some((name, value)) = call.args().find(|(_, value)| value.is_opaque()) else { return Ok(()) };
    let (site, remedy) = (call.name(), format!("derive `Serialize` for it, or leave it out with `skip({name})`"));
    Err(format!("the argument `{name}` of `{site}` is a {value}, which cannot be compared: {remedy}").into())
}

/// Refuses a record whose content cannot be seen, since finding nothing in it would prove nothing.
pub(super) fn legible(record: Call<'_>) -> Judged {
    if !record.is_event() && record.args().next().is_none() {
        let site = record.name();
        return Err(format!("`{site}` records no argument to look at: skip fewer, or name an `event!` instead").into());
    }
    comparable_inputs(record)
}

/// The message that was being handled.
pub(super) fn message(call: Call<'_>) -> Option<u32> {
    call.delivery().map(Delivery::message)
}

/// Whether the caller got a value, be it a partial one.
pub(super) fn gave_value(call: Call<'_>) -> bool {
    call.succeeded() || call.error().is_none() && call.class() == Some(ErrorClass::Degraded)
}

/// Whether the code that made this call was stopped before it could finish.
pub(super) fn cut_short(call: Call<'_>) -> bool {
    call.delivery().is_some_and(Delivery::interrupted)
}

/// Those of `calls` that share a delivery with `call`.
pub(super) fn beside<'t>(calls: &Calls<'t>, call: Call<'t>) -> Calls<'t> {
    calls.filter(|other| other.delivery() == call.delivery())
}
