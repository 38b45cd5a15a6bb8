//! Looks for duplicates in a saved trace, which comes with no baseline to count against.

use super::effects;
use crate::ledger::{Booking, Ledger};
use crate::model::{Finding, Recording, SiteKind, Value};

/// What a saved trace shows.
pub struct SavedCheck {
    /// The trace, with each write's arguments standing in for a missing identity.
    pub recording: Recording,
    /// The duplicates and reused keys.
    pub findings: Vec<Finding>,
    /// The sites that took effect more than once, with nothing recorded that could tell the calls apart.
    pub undecidable: Vec<String>,
}

/// Checks a saved trace.
pub fn check_saved(mut recording: Recording) -> SavedCheck {
    // Before the arguments stand in: a correct key may come with a timestamp among them.
    let reused_keys = effects::reused_keys(&recording, &Ledger::of(&recording));
    let mut blind = Vec::new();
    for (index, call) in recording.operations.iter_mut().enumerate() {
        if call.site.kind != SiteKind::Write || call.identity.is_some() || call.site.undoes.is_some() {
            continue;
        }
        let visible: Vec<&Value> =
            call.args.iter().map(|(_, value)| value).filter(|value| !value.is_opaque()).collect();
        match (&call.key, visible.as_slice()) {
            (None, []) if call.site.skips_args || !call.args.is_empty() => blind.push(index),
            (Some(key), []) => call.identity = Some(key.clone()),
            (_, [only]) => call.identity = Some((*only).clone()),
            _ => call.identity = Some(Value::of(&visible)),
        }
    }
    let ledger = Ledger::of(&recording);
    blind.retain(|index| ledger.booking(*index) == Booking::Effect && !recording.operations[*index].site.may_repeat);
    let mut names: Vec<&str> = blind.iter().map(|index| recording.operations[*index].site.name.as_str()).collect();
    names.sort_unstable();
    let undecidable =
        names.chunk_by(|a, b| a == b).filter(|calls| calls.len() > 1).map(|calls| calls[0].to_owned()).collect();
    let findings = effects::duplicates(&recording, &ledger).into_iter().chain(reused_keys).collect();
    SavedCheck { recording, findings, undecidable }
}
