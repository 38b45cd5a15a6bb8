//! The last of several updates to one identity, such as a job's final status, which must take effect at some point.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Fresh, brief, help};
use crate::model::{Booking, Code, Finding, Ledger, Operation, Recording, Value};

/// The fingerprint of each part of what a call says, by its path.
type Parts = BTreeMap<String, u128>;

/// The different things that the baseline writes to one identity that may repeat.
#[derive(Debug)]
pub(super) struct Updates {
    /// The index of the last call.
    pub last: usize,
    /// What that call says, and what each earlier one does that says something else.
    last_parts: Parts,
    earlier: BTreeSet<Parts>,
}

impl Updates {
    /// Those of each identity that the baseline has more than one for.
    pub fn of(baseline: &Ledger<'_>, fresh: &Fresh) -> Vec<Self> {
        let operations = &baseline.recording.operations;
        let mut by_identity = HashMap::<(&str, u128), Vec<usize>>::new();
        for (index, call) in operations.iter().enumerate().filter(|(index, _)| baseline.took_effect(*index)) {
            if let Some(identity) = call.identity.as_ref().filter(|_| call.site.may_repeat) {
                by_identity.entry((&call.site.effect, identity.fingerprint())).or_default().push(index);
            }
        }
        let updates = by_identity.into_values().filter_map(|calls| {
            let (last, earlier) = calls.split_last().filter(|(_, earlier)| !earlier.is_empty())?;
            let steady_parts = |index: &usize| {
                let (effect, mut parts) = (&operations[*index].site.effect, parts_of(&operations[*index]));
                parts.retain(|path, _| !fresh.parts.contains(&(effect.clone(), path.clone())));
                parts
            };
            let (last_parts, earlier) = (steady_parts(last), earlier.iter().map(steady_parts));
            let earlier: BTreeSet<Parts> = earlier.filter(|parts| *parts != last_parts).collect();
            (!earlier.is_empty()).then_some(Self { last: *last, last_parts, earlier })
        });
        let mut updates: Vec<Self> = updates.collect();
        updates.sort_by_key(|updates| updates.last);
        updates
    }

    /// The loss of the last update, if all that took effect for its identity are earlier ones.
    pub fn lost(&self, ledger: &Ledger<'_>, baseline: &Recording) -> Option<Finding> {
        let (last, calls) = (&baseline.operations[self.last], &ledger.recording.operations);
        let own = (0..calls.len())
            .filter(|it| calls[*it].site.effect == last.site.effect && calls[*it].identity == last.identity);
        let own: Vec<usize> = own.collect();
        let may_stand = |index: &usize| ledger.took_effect(*index) || ledger.booking(*index) == Booking::Uncertain;
        let mut effects = own.iter().copied().rev().filter(may_stand).peekable();
        if effects.peek().is_none() || !effects.all(|index| self.is_earlier(&calls[index])) {
            return None;
        }
        let said = last.payload.as_deref().map(brief).unwrap_or_else(|| {
            let shown =
                last.args.iter().filter(|(_, value)| Some(value) != last.identity.as_ref() && is_telling(value));
            brief(&shown.map(|(_, value)| value.to_string()).collect::<Vec<_>>().join(", "))
        });
        let message =
            format!("the last update of `{}` never took effect for {}", last.site.name, brief(last.identity.as_ref()?));
        let mut finding = Finding::new(Code::LostWrite, message).at(&last.site).detail("identity", &last.identity);
        finding.notes.extend((!said.is_empty()).then(|| format!("with no fault, the last one says {said}")));
        let attempt = own.iter().copied().rfind(|index| !self.is_earlier(&calls[*index]));
        finding.help = help::for_loss(ledger, attempt, false).map(str::to_owned);
        Some(finding.calls(own).against_baseline(1))
    }

    /// Whether a call sides with an earlier update, and never with the last, where those two differ. A part that is like
    /// neither tells nothing, as a retry brings other times and counts.
    fn is_earlier(&self, call: &Operation) -> bool {
        let (own, last) = (parts_of(call), &self.last_parts);
        self.earlier.iter().any(|earlier| {
            let changed = || earlier.keys().chain(last.keys()).filter(|path| earlier.get(*path) != last.get(*path));
            changed().any(|path| own.get(path) == earlier.get(path))
                && changed().all(|path| own.get(path) != last.get(path))
        })
    }
}

fn is_telling(value: &Value) -> bool {
    !value.is_opaque() && !value.is_handle()
}

/// What a call says: which site it is of, and its payload or else its arguments.
pub(super) fn parts_of(call: &Operation) -> Parts {
    fn add(parts: &mut Parts, path: String, value: &Value) {
        if value.fields().next().is_some() {
            value.fields().for_each(|(field, value)| add(parts, format!("{path}.{field}"), value));
        } else if is_telling(value) {
            parts.insert(path, value.fingerprint());
        }
    }
    let mut parts = Parts::from([(String::new(), Value::of(&call.site.path).fingerprint())]);
    match &call.payload {
        Some(payload) => add(&mut parts, "payload".to_owned(), payload),
        None => call.args.iter().for_each(|(name, value)| add(&mut parts, name.to_string(), value)),
    }
    parts
}
