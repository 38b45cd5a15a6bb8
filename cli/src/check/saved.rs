//! Looks for duplicates in a saved trace, which comes with no baseline to count against.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Judgement, effects, payloads};
use crate::model::{Booking, Finding, Ledger, Recording, SiteKind, Value};

/// What a saved trace shows.
pub struct SavedCheck {
    /// The trace, with each write's arguments standing in for a missing identity.
    pub recording: Recording,
    /// The duplicates, reused keys and changed payloads.
    pub findings: Vec<Finding>,
    /// The sites that took effect more than once, with nothing recorded that could tell the calls apart.
    pub undecidable: Vec<String>,
}

/// Checks a saved trace.
pub fn check_saved(mut recording: Recording) -> SavedCheck {
    // Before the arguments stand in: a correct key may come with a timestamp among them.
    let findings = effects::reused_keys(&recording, &Ledger::of(&recording));
    let mut of_keys = Judgement { findings, ..Judgement::default() };
    payloads::changes(&recording, None, &mut of_keys);
    let (mut blind, mut half_blind) = (Vec::new(), HashSet::new());
    let mut usual_names: HashMap<String, Vec<String>> = HashMap::new();
    for (index, call) in recording.operations.iter_mut().enumerate() {
        if call.site.kind != SiteKind::Write
            || call.identity.is_some()
            || call.batch.is_some()
            || call.site.undoes.is_some()
        {
            continue;
        }
        let visible: BTreeMap<&str, &Value> =
            call.args.iter().filter(|(_, value)| !value.is_opaque()).map(|(name, value)| (&**name, value)).collect();
        let names = || visible.keys().map(|name| (*name).to_owned()).collect::<Vec<_>>();
        // Python's keyword arguments may differ from call to call. Where they do not, names only clutter a message.
        let has_usual_names = *usual_names.entry(call.site.path.clone()).or_insert_with(names) == names();
        let values: Vec<&Value> = call.args.iter().map(|(_, value)| value).filter(|value| !value.is_opaque()).collect();
        let has_unseen = call.site.skips_args || visible.len() < call.args.len();
        if has_unseen {
            half_blind.insert(index);
        }
        match (&call.key, values.as_slice()) {
            (None, []) if has_unseen => blind.push(index),
            (Some(key), []) => call.identity = Some(key.clone()),
            _ if !has_usual_names => call.identity = Some(Value::of(&visible)),
            (_, [only]) => call.identity = Some((*only).clone()),
            _ => call.identity = Some(Value::of(&values)),
        }
    }
    let ledger = Ledger::of(&recording);
    blind.retain(|index| ledger.booking(*index) == Booking::Effect && !recording.operations[*index].site.may_repeat);
    let mut names: Vec<&str> = blind.iter().map(|index| recording.operations[*index].site.name.as_str()).collect();
    names.sort_unstable();
    let undecidable =
        names.chunk_by(|a, b| a == b).filter(|calls| calls.len() > 1).map(|calls| calls[0].to_owned()).collect();
    let qualify = |finding: Finding| match finding.calls.iter().any(|call| half_blind.contains(call)) {
        true => {
            finding.note("it has no `identity = ...`, and the trace lacks an argument that may tell these calls apart")
        }
        false => finding,
    };
    let findings = effects::duplicates(&recording, &ledger).into_iter().map(qualify).chain(of_keys.findings).collect();
    SavedCheck { recording, findings, undecidable }
}
