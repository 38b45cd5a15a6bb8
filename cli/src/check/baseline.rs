//! The effects of the run with no faults, and how another run's differ from them.

use std::collections::HashSet;
use std::iter::repeat_n;
use std::sync::Arc;

use super::{brief, help, times};
use crate::model::{
    Account, Code, Finding, Fingerprints, Ledger, Operation, Recording, Site, SiteKind, TargetOptions, Unit, Value,
};

const ONLY_COUNTED: &str =
    "it has no `identity = ...`, so its effects were only counted: declare one to tell them apart";

/// What the baseline did, which every other scenario should do too.
#[derive(Debug)]
pub struct Baseline {
    recording: Recording,
    /// Paths of the write sites that only wrap other writes.
    pub wrappers: Vec<String>,
    effects: Vec<Expected>,
    /// The fingerprint of each call's identity, and all of them as a set.
    identities: Vec<Option<u128>>,
    known: HashSet<u128, Fingerprints>,
}

#[derive(Debug)]
struct Expected {
    effect: String,
    /// A call for each effect that stood at the end.
    calls: Vec<usize>,
    /// The most calls that looked alike. In another run, further ones are repeats.
    most_alike: usize,
    identified: usize,
    counted: usize,
    /// Whether some of it was undone.
    has_undone: bool,
}

impl Baseline {
    /// Reads the baseline's recording.
    pub fn of(recording: Recording) -> Self {
        let ledger = Ledger::of(&recording);
        let expect = |account: &Account<'_>| Expected {
            effect: account.effect.to_owned(),
            calls: account
                .units
                .iter()
                .filter(|unit| unit.stands)
                .flat_map(|unit| repeat_n(unit.call, unit.count()))
                .collect(),
            most_alike: account.units.iter().map(Unit::count).fold(1, usize::max),
            identified: standing(&recording, account, true).count(),
            counted: standing(&recording, account, false).count(),
            has_undone: account.units.iter().any(|unit| !unit.stands && !unit.uncertain),
        };
        let effects = ledger.accounts.iter().map(expect).collect();
        let wrappers = ledger.wrappers.iter().map(|path| (*path).to_owned()).collect();
        let identities: Vec<_> =
            recording.operations.iter().map(|call| call.identity.as_ref().map(Value::fingerprint)).collect();
        Self { known: identities.iter().flatten().copied().collect(), identities, recording, wrappers, effects }
    }

    /// How many calls it made.
    pub fn calls(&self) -> usize {
        self.recording.operations.len()
    }

    pub(super) fn compare(&self, recording: &Recording, ledger: &Ledger<'_>, options: &TargetOptions) -> Vec<Finding> {
        let excuses = self.excuses(recording, options);
        let mut findings = Vec::new();
        for account in &ledger.accounts {
            let expected = self.effects.iter().find(|expected| expected.effect == account.effect);
            findings.extend(too_many(recording, account, expected));
            findings.extend(extra_identities(recording, account, expected));
        }
        for expected in &self.effects {
            let units = ledger
                .accounts
                .iter()
                .find(|account| account.effect == expected.effect)
                .map_or(&[][..], |account| &account.units);
            // A site may turn out to be a wrapper only under faults. Its inner write then counts.
            let is_due = |index: &usize| {
                let call = &self.recording.operations[*index];
                // What `settle` does may be for any message.
                let is_excused = |(message, from): &(u32, usize)| {
                    self.recording.message_of(call).is_none_or(|own| own == *message) && index >= from
                };
                !call.site.may_skip
                    && !excuses.iter().any(is_excused)
                    && !ledger.wrappers.contains(&call.site.path.as_str())
            };
            let present = units.iter().map(|unit| unit.count().min(expected.most_alike)).sum();
            if present < expected.calls.len() {
                let due: Vec<usize> = expected.calls.iter().copied().filter(is_due).collect();
                findings.extend(self.lost(ledger, units, &due, present, expected.calls.len()));
            }
        }
        findings
    }

    /// The writes that may be missing: for a message, those from this index of the baseline on.
    fn excuses(&self, recording: &Recording, options: &TargetOptions) -> Vec<(u32, usize)> {
        // With no redelivery the failure is the sender's to handle, and it has been told.
        let reported = recording.unacknowledged().filter(|_| options.redeliveries == 0).map(|message| (message, 0));
        let gates = || recording.operations.iter().enumerate().filter(|(_, call)| call.verdict.is_some());
        let is_same_question = |a: &Operation, b: &Operation| a.site.path == b.site.path && a.identity == b.identity;
        let refused = gates().filter_map(|(index, gate)| {
            let message = recording.message_of(gate).filter(|_| !permits(gate))?;
            let asked_again = |(later, again): (usize, &Operation)| {
                later > index && is_same_question(gate, again) && recording.message_of(again) == Some(message)
            };
            if gates().any(asked_again) {
                return None;
            }
            let before = || {
                let calls = self.recording.operations.iter().enumerate();
                calls.filter(|(_, call)| {
                    call.site.kind == SiteKind::Gate && self.recording.message_of(call) == Some(message)
                })
            };
            // A subject may be new in every run, or the gate may be asked only after a fault.
            let same = before().rfind(|(_, call)| is_same_question(call, gate));
            match same.or_else(|| before().find(|(_, call)| call.site.path == gate.site.path)) {
                Some((_, call)) if same.is_some() && !permits(call) => None,
                found => Some((message, found.map_or(0, |(from, _)| from))),
            }
        });
        reported.chain(refused).collect()
    }

    fn lost(
        &self,
        ledger: &Ledger<'_>,
        units: &[Unit],
        due: &[usize],
        present: usize,
        expected: usize,
    ) -> Option<Finding> {
        let (recording, first_due) = (ledger.recording, *due.first()?);
        let is_present = |unit: &&Unit| unit.stands || unit.uncertain;
        let identities: HashSet<u128, Fingerprints> =
            units.iter().filter(is_present).filter_map(|unit| unit.identity).collect();
        let baseline = &self.recording.operations;
        let is_missing =
            |index: &&usize| self.identities[**index].is_some_and(|identity| !identities.contains(&identity));
        let missing = due.iter().find(is_missing).map(|index| &baseline[*index]);
        // Identities may be new in every run, so they are relied on only where they are the baseline's.
        let missing = missing.filter(|_| identities.is_subset(&self.known));
        if missing.is_none() && present >= due.len() {
            return None;
        }
        let site: &Arc<Site> = &missing.unwrap_or(&baseline[first_due]).site;
        let identity = missing.and_then(|call| call.identity.as_ref());
        let is_undone =
            |unit: &Unit| !is_present(&unit) && recording.operations[unit.call].identity.as_ref() == identity;
        let was_undone = units.iter().any(is_undone);
        let message = match (identity, present) {
            (Some(identity), _) if was_undone => {
                format!("`{}` was undone for {}, and stayed so", site.name, brief(identity))
            }
            (None, 0) if was_undone => format!("`{}` was undone, and stayed so", site.name),
            (Some(identity), _) => format!("`{}` never took effect for {}", site.name, brief(identity)),
            (None, 0) => format!("`{}` never took effect", site.name),
            (None, _) => {
                format!("`{}` took effect {}, but {} with no fault", site.name, times(present), times(expected))
            }
        };
        let is_attempt = |call: &Operation| {
            call.site.effect == site.effect && (identity.is_none() || call.identity.as_ref() == identity)
        };
        let attempts: Vec<usize> =
            (0..recording.operations.len()).filter(|index| is_attempt(&recording.operations[*index])).collect();
        let finding = Finding::new(Code::LostWrite, message)
            .at(site)
            .detail("identity", &identity)
            .detail("count", &present)
            .against_baseline(expected)
            .help(help::for_loss(ledger, attempts.last().copied(), was_undone));
        let is_counted = site.may_repeat && baseline[first_due].identity.is_none() && expected > 1;
        let finding = if is_counted { finding.note(ONLY_COUNTED) } else { finding };
        Some(finding.calls(attempts))
    }
}

fn permits(gate: &Operation) -> bool {
    gate.verdict.as_ref().is_some_and(|verdict| verdict.decision.permits())
}

/// The calls whose effects stand and must not repeat, among those with or without an identity.
fn standing<'a>(
    recording: &'a Recording,
    account: &'a Account<'_>,
    identified: bool,
) -> impl Iterator<Item = usize> + 'a {
    let units = account.units.iter().filter(move |unit| unit.stands && unit.identity.is_some() == identified);
    units.map(|unit| unit.call).filter(|call| !recording.operations[*call].site.may_repeat)
}

/// Writes with no identity can only be counted.
fn too_many(recording: &Recording, account: &Account<'_>, expected: Option<&Expected>) -> Option<Finding> {
    let calls: Vec<usize> = standing(recording, account, false).collect();
    let usual = expected.map_or(0, |expected| expected.counted);
    let allowed = if usual == 0 { recording.messages as usize } else { usual };
    let excess = &recording.operations[*calls.get(allowed)?];
    let limit = match (usual, allowed) {
        (0, 1) => "for one message".to_owned(),
        (0, _) => format!("for {allowed} messages"),
        _ => format!("but {} with no fault", times(usual)),
    };
    let finding = Finding::new(
        Code::DuplicateWrite,
        format!("`{}` took effect {}, {limit}", excess.site.name, times(calls.len())),
    )
    .at(&excess.site)
    .detail("operation_name", &excess.site.name)
    .detail("count", &calls.len())
    .against_baseline(usual)
    .note(ONLY_COUNTED)
    .help(help::for_duplicate(recording, &recording.operations[calls[0]], excess));
    Some(finding.calls(calls))
}

fn extra_identities(recording: &Recording, account: &Account<'_>, expected: Option<&Expected>) -> Option<Finding> {
    let expected = expected.filter(|expected| expected.identified > 0 || expected.has_undone)?;
    let usual = expected.identified;
    let excess = &recording.operations[standing(recording, account, true).nth(usual)?];
    let calls: Vec<usize> = standing(recording, account, true).collect();
    let (name, count) = (&excess.site.name, calls.len());
    let (message, help) = if expected.has_undone {
        let message = format!("{count} of `{name}`'s effects still stand, but {usual} with no fault");
        (message, "if an undo was lost, return its error. An invariant can make this an error")
    } else {
        let message = format!("`{name}` took effect for {count} identities, but for {usual} with no fault");
        (message, "if the identity is made anew on each attempt, this is a duplicate: derive it from the message")
    };
    let finding = Finding::new(Code::ExtraWrite, message)
        .at(&excess.site)
        .detail("count", &calls.len())
        .against_baseline(usual)
        .help(help);
    Some(finding.calls(calls))
}
