//! The effects of the run with no faults, and how another run's differ from them.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::iter::repeat_n;
use std::sync::Arc;

use super::contrast::contrast;
use super::effects::note_keys;
use super::{brief, help, times};
use crate::model::{
    Account, Code, FaultKind, Finding, Fingerprints, Ledger, Operation, Recording, Site, SiteKind, TargetOptions, Unit,
    Value,
};

const ONLY_COUNTED: &str =
    "it has no `identity = ...`, so its effects were only counted: declare one to tell them apart";

/// What the baseline did, which every other scenario should do too.
#[derive(Debug)]
pub struct Baseline {
    /// What happened in it.
    pub recording: Recording,
    /// The effects whose identities are new in every run, and so say nothing about which effect is which.
    fresh: Vec<String>,
    /// Paths of the write sites that only wrap other writes.
    pub wrappers: Vec<String>,
    effects: Vec<Expected>,
    /// The fingerprints of all its identities.
    known: HashSet<u128, Fingerprints>,
}

#[derive(Debug)]
struct Expected {
    effect: String,
    /// Each effect that stood at the end.
    effects: Vec<Effect>,
    /// The most calls that looked alike. In another run, further ones are repeats.
    most_alike: usize,
    identified: usize,
    counted: usize,
    /// Whether some of it was undone.
    has_undone: bool,
}

/// One effect: the call and the entry of it that made it, and the fingerprint of its identity.
#[derive(Clone, Copy, Debug)]
struct Effect {
    call: usize,
    entry: usize,
    identity: Option<u128>,
}

/// The effects whose identities differ between two runs that have only different random numbers and times.
pub fn fresh_effects(first: &Recording, second: &Recording) -> Vec<String> {
    let identities = |recording: &Recording| {
        let mut all = BTreeMap::<String, BTreeSet<u128>>::new();
        for call in recording.operations.iter().filter(|call| call.site.kind == SiteKind::Write) {
            all.entry(call.site.effect.clone()).or_default().extend(call.identities().iter().map(Value::fingerprint));
        }
        all
    };
    let (first, second) = (identities(first), identities(second));
    // One that has merely more or fewer is made by chance, not named by it.
    let is_fresh = |own: &BTreeSet<u128>, other: &BTreeSet<u128>| !own.is_subset(other) && !other.is_subset(own);
    first
        .into_iter()
        .filter(|(effect, own)| second.get(effect).is_some_and(|other| is_fresh(own, other)))
        .map(|it| it.0)
        .collect()
}

impl Baseline {
    /// Reads the baseline's recording.
    pub fn of(recording: Recording, fresh: Vec<String>) -> Self {
        let ledger = Ledger::of(&recording);
        let expect = |account: &Account<'_>| Expected {
            effect: account.effect.to_owned(),
            effects: account
                .units
                .iter()
                .filter(|unit| unit.stands)
                .flat_map(|unit| {
                    repeat_n(Effect { call: unit.call, entry: unit.entry, identity: unit.identity }, unit.count())
                })
                .collect(),
            most_alike: account.units.iter().map(Unit::count).fold(1, usize::max),
            identified: standing(&recording, account, true).count(),
            counted: standing(&recording, account, false).count(),
            has_undone: account.units.iter().any(|unit| !unit.stands && !unit.uncertain),
        };
        let effects = ledger.accounts.iter().map(expect).collect();
        let wrappers = ledger.wrappers.iter().map(|path| (*path).to_owned()).collect();
        let known = recording.operations.iter().flat_map(Operation::identities).map(Value::fingerprint).collect();
        Self { recording, fresh, wrappers, effects, known }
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
            findings.extend(expected.and_then(|expected| self.extra_identities(recording, account, expected)));
        }
        for expected in &self.effects {
            let units = ledger
                .accounts
                .iter()
                .find(|account| account.effect == expected.effect)
                .map_or(&[][..], |account| &account.units);
            // A site may turn out to be a wrapper only under faults. Its inner write then counts.
            let is_due = |Effect { call: index, .. }: &Effect| {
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
            let due = || expected.effects.iter().copied().filter(is_due).collect::<Vec<_>>();
            let is_unknown = |unit: &&Unit| unit.stands && unit.identity.is_some_and(|it| !self.known.contains(&it));
            if present < expected.effects.len() {
                findings.extend(self.lost(ledger, units, &due(), present, expected.effects.len()));
            } else if let Some(unknown) =
                units.iter().find(is_unknown).filter(|_| !self.fresh.contains(&expected.effect))
            {
                findings.extend(self.replaced(recording, units, unknown, &due()));
            }
        }
        // What the sender has been told of, or a gate has refused, is missing from the end state too.
        findings.extend(self.diverged(recording).filter(|_| excuses.is_empty()));
        findings
    }

    fn diverged(&self, recording: &Recording) -> Option<Finding> {
        let (field, difference) = contrast("state", self.recording.state.as_ref()?, recording.state.as_ref()?)?;
        let finding =
            Finding::new(Code::StateDiverged, format!("the end state differs from that with no fault in `{field}`"))
                .note(format!("with no fault, and then here: {difference}"))
                .detail("field", &field)
                .detail("expected", &self.recording.state)
                .detail("state", &recording.state);
        Some(Finding { help: help::for_divergence(recording).map(str::to_owned), ..finding.against_baseline(1) })
    }

    /// The condition that an identity which is `due` is missing, where `unknown` stands that the baseline lacks.
    fn replaced(&self, recording: &Recording, units: &[Unit], unknown: &Unit, due: &[Effect]) -> Option<Finding> {
        let is_missing = |effect: &&Effect| {
            effect.identity.is_some() && units.iter().all(|it| it.identity != effect.identity || it.count() == 0)
        };
        // Another answer of a fake may rightly lead to another effect.
        let missing = due
            .iter()
            .find(is_missing)
            .filter(|_| !recording.operations.iter().any(|it| it.suffered(FaultKind::Choose)))?;
        let (call, usual) = (&recording.operations[unknown.call], &self.recording.operations[missing.call]);
        let (was, now) = (brief(usual.identity_at(missing.entry)?), brief(call.identity_at(unknown.entry)?));
        let name = &call.site.name;
        let finding = Finding::condition(
            Code::IdentityChanged,
            format!("safe only if `{name}` for {now} is as good as for {was}"),
        )
        .at(&call.site)
        .calls([unknown.call])
        .note(format!("with no fault it takes effect for {was}, which it never does here"))
        .help(format!(
            "if the two are one effect, take `identity` from the message, and not from a counter or the clock. \
                 If either will do, say `allow = [identity_changed({name})]`"
        ));
        Some(finding.against_baseline(due.len()))
    }

    /// More identities than the baseline has: an error if they are new on each attempt, and else a condition.
    fn extra_identities(&self, recording: &Recording, account: &Account<'_>, expected: &Expected) -> Option<Finding> {
        let is_fresh = self.fresh.contains(&expected.effect);
        let mut calls: Vec<usize> = standing(recording, account, true).collect();
        let mut usual = Some(expected.identified).filter(|usual| *usual > 0 || expected.has_undone);
        if is_fresh && calls.is_empty() {
            // An upsert whose key is new each time adds rows all the same.
            let upserts =
                account.units.iter().filter(|it| it.stands && !recording.operations[it.call].site.is_incidental());
            (calls, usual) = (upserts.map(|unit| unit.call).collect(), Some(expected.effects.len()));
        }
        let (usual, count) = (usual?, calls.len());
        let (first, excess) = (&recording.operations[*calls.first()?], &recording.operations[*calls.get(usual)?]);
        let name = &excess.site.name;
        let finding = if expected.has_undone {
            Finding::condition(
                Code::ExtraWrite,
                format!("safe only if an effect of `{name}` may stand that is otherwise undone"),
            )
            .note(format!("{count} of its effects still stand, but {usual} with no fault"))
            .help("if an undo was lost, return its error, so that the message comes again")
        } else if is_fresh && !excess.site.may_repeat {
            let message = format!("`{name}` took effect {}, but {} with no fault", times(count), times(usual));
            note_keys(Finding::new(Code::DuplicateWrite, message), first, excess)
                .detail("operation_name", name)
                .note("its identity is new in every run, so its effects were only counted")
                .help("derive the id from the message, or store it before the first attempt, so that a retry finds it")
        } else {
            let is_baseline_short = calls.iter().all(|call| recording.operations[*call].error.is_none())
                && recording.deliveries.len() > recording.messages as usize
                && !is_fresh;
            Finding::condition(
                Code::ExtraWrite,
                format!("safe only if `{name}` may take effect for more identities than with no fault"),
            )
            .note(format!("it took effect for {count} identities, but for {usual} with no fault"))
            .help(if is_baseline_short {
                "compare the two runs: either a retry makes a new identity for the same effect, or the run with no \
                     fault leaves work undone that a second delivery finds"
            } else {
                "if a retry makes a new identity for the same effect, this is a duplicate: derive it from the message"
            })
        };
        Some(finding.at(&excess.site).detail("count", &count).against_baseline(usual).calls(calls))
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
        due: &[Effect],
        present: usize,
        expected: usize,
    ) -> Option<Finding> {
        let (recording, first_due) = (ledger.recording, due.first()?.call);
        let is_present = |unit: &&Unit| unit.stands || unit.uncertain;
        let identities: HashSet<u128, Fingerprints> =
            units.iter().filter(is_present).filter_map(|unit| unit.identity).collect();
        let baseline = &self.recording.operations;
        let missing = due.iter().find(|effect| effect.identity.is_some_and(|identity| !identities.contains(&identity)));
        // Identities may be new in every run, so they are relied on only where they are the baseline's.
        let missing = missing.filter(|_| identities.is_subset(&self.known));
        if missing.is_none() && present >= due.len() {
            return None;
        }
        let site: &Arc<Site> = &baseline[missing.map_or(first_due, |missing| missing.call)].site;
        let identity = missing.and_then(|missing| baseline[missing.call].identity_at(missing.entry));
        let is_undone =
            |unit: &Unit| !is_present(&unit) && recording.operations[unit.call].identity_at(unit.entry) == identity;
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
            call.site.effect == site.effect && identity.is_none_or(|identity| call.identities().contains(identity))
        };
        let attempts: Vec<usize> =
            (0..recording.operations.len()).filter(|index| is_attempt(&recording.operations[*index])).collect();
        let finding = Finding::new(Code::LostWrite, message)
            .at(site)
            .detail("identity", &identity)
            .detail("count", &present)
            .against_baseline(expected);
        let help = help::for_loss(ledger, attempts.last().copied(), was_undone).map(str::to_owned);
        let finding = Finding { help, ..finding };
        let is_counted = site.may_repeat && baseline[first_due].identities().is_empty() && expected > 1;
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
    Some(note_keys(finding, &recording.operations[calls[0]], excess).calls(calls))
}
