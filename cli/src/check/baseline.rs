//! The effects of the run with no faults, and how another run's differ from them.

use std::collections::HashSet;
use std::iter::repeat_n;
use std::sync::Arc;

use super::contrast::{as_first_worded, contrast};
use super::effects::note_keys;
use super::excuses::{Excuses, spent_quota};
use super::tally::Tally;
use super::updates::Updates;
use super::{Fresh, Judgement, addresses, brief, endless, help, state, times};
use crate::model::{
    Account, Code, FaultKind, Finding, Fingerprints, Ledger, Operation, Premise, Recording, Site, TargetOptions, Unit,
    Value,
};

const ONLY_COUNTED: &str =
    "it has no `identity = ...`, so its effects were only counted: declare one to tell them apart";

/// What the baseline did, which every other scenario should do too.
#[derive(Debug)]
pub struct Baseline {
    /// What happened in it.
    pub recording: Recording,
    /// What in it is new in every run.
    pub fresh: Fresh,
    /// Paths of the write sites that only wrap other writes.
    pub wrappers: Vec<String>,
    effects: Vec<Expected>,
    updates: Vec<Updates>,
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

impl Baseline {
    /// Reads the baseline's recording.
    pub fn of(recording: Recording, fresh: Fresh) -> Self {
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
        let updates = Updates::of(&ledger, &fresh);
        Self { recording, fresh, wrappers, effects, updates, known }
    }

    /// How many calls it made.
    pub fn calls(&self) -> usize {
        self.recording.operations.len()
    }

    pub(super) fn compare(&self, ledger: &Ledger<'_>, options: &TargetOptions, judgement: &mut Judgement) {
        let (recording, findings) = (ledger.recording, &mut judgement.findings);
        let excuses = Excuses::of(ledger, &self.recording, options);
        for account in &ledger.accounts {
            let expected = self.effects.iter().find(|expected| expected.effect == account.effect);
            if self.fresh.endless.iter().any(|it| it == account.effect) {
                continue;
            } else if let Some(usual) = self.tally(recording, account.effect) {
                findings.extend(usual.excess(&Tally::of(recording, account.effect)));
            } else {
                findings.extend(self.too_many(recording, account, expected));
                findings.extend(expected.and_then(|expected| self.extra_identities(recording, account, expected)));
            }
        }
        let is_endless = |it: &Finding| it.site.as_ref().is_some_and(|site| self.fresh.endless.contains(&site.effect));
        findings
            .extend(addresses::excess(ledger, || Ledger::of(&self.recording)).into_iter().filter(|it| !is_endless(it)));
        let caveat = |effect: &String| endless::caveat(&self.recording, effect, self.fresh.identities.contains(effect));
        judgement.caveats.extend(self.fresh.endless.iter().filter_map(caveat));
        findings.extend(self.missing(ledger, |index| excuses.covers(index)));
        // What the sender has been told of, or a gate has refused, is missing from the end state too.
        findings.extend(self.diverged(recording, options).filter(|_| excuses.is_empty()));
        for (gate, is_doubtful) in excuses.gates() {
            let missing = self.missing(ledger, |index| excuses.covers_without(gate, index));
            let is_new = |loss: &Finding| loss.is_error() && findings.iter().all(|known| known.key() != loss.key());
            match missing.into_iter().find(is_new) {
                Some(loss) if is_doubtful => findings.push(spent_quota(recording, gate, loss)),
                Some(_) => judgement.caveats.push(Premise::Gate.of(&recording.operations[gate].site.name)),
                None => {}
            }
        }
    }

    /// Its effects that another run lacks, unless the call with that index `is_excused`.
    fn missing(&self, ledger: &Ledger<'_>, is_excused: impl Fn(usize) -> bool) -> Vec<Finding> {
        let (recording, mut findings) = (ledger.recording, Vec::new());
        let is_due = |index: usize| {
            let site = &self.recording.operations[index].site;
            // A site may turn out to be a wrapper only under faults. Its inner write then counts.
            !site.may_skip && !is_excused(index) && !ledger.wrappers.contains(&site.path.as_str())
        };
        for expected in &self.effects {
            let is_endless = self.fresh.endless.contains(&expected.effect);
            let units = ledger
                .accounts
                .iter()
                .find(|account| account.effect == expected.effect)
                .map_or(&[][..], |account| &account.units);
            let present = units.iter().map(|unit| unit.count().min(expected.most_alike)).sum();
            let due = || expected.effects.iter().copied().filter(|it| is_due(it.call)).collect::<Vec<_>>();
            let is_unknown = |unit: &&Unit| unit.stands && unit.identity.is_some_and(|it| !self.known.contains(&it));
            if is_endless {
                findings.extend(self.skipped_round(ledger, units, expected, due()));
            } else if let Some(usual) = self.tally(recording, &expected.effect) {
                findings.extend(usual.shortfall(&Tally::of(recording, &expected.effect), ledger, is_due));
            } else if present < expected.effects.len() {
                findings.extend(self.lost(ledger, units, &due(), present, expected.effects.len()));
            } else if let Some(unknown) =
                units.iter().find(is_unknown).filter(|_| !self.fresh.identities.contains(&expected.effect))
            {
                findings.extend(self.replaced(recording, units, unknown, &due()));
            }
        }
        let has_an_end = |last: usize| !self.fresh.endless.contains(&self.recording.operations[last].site.effect);
        for loss in self
            .updates
            .iter()
            .filter(|it| is_due(it.last) && has_an_end(it.last))
            .filter_map(|it| it.lost(ledger, &self.recording))
        {
            if findings.iter().all(|known| known.key() != loss.key()) {
                findings.push(loss);
            }
        }
        findings
    }

    /// Its own tally of `effect`, if that is tallied in it or in `other`, and has the same identities in every run.
    fn tally(&self, other: &Recording, effect: &str) -> Option<Tally<'_>> {
        let first = self.recording.operations.iter().chain(&other.operations).find(|call| call.site.effect == effect);
        let is_tallied = first.is_some_and(|call| call.site.is_tallied);
        (is_tallied && !self.fresh.identities.iter().any(|it| it == effect)).then(|| Tally::of(&self.recording, effect))
    }

    /// The loss of one of the first identities of an effect that never stops.
    fn skipped_round(
        &self,
        ledger: &Ledger<'_>,
        units: &[Unit],
        expected: &Expected,
        mut due: Vec<Effect>,
    ) -> Option<Finding> {
        let (calls, until) = (&self.recording.operations, endless::exact_until(&self.recording, &expected.effect));
        let is_steady = !self.fresh.identities.contains(&expected.effect);
        due.retain(|it| is_steady && it.identity.is_some() && calls[it.call].began.elapsed <= until);
        let own = units.iter().filter(|unit| due.iter().any(|it| it.identity == unit.identity)).cloned();
        let own: Vec<Unit> = own.collect();
        self.lost(ledger, &own, &due, own.iter().filter(|unit| unit.count() > 0).count(), due.len())
    }

    fn diverged(&self, recording: &Recording, options: &TargetOptions) -> Option<Finding> {
        let own = recording.state.as_ref().map(|state| as_first_worded(recording, state));
        let [usual, own] =
            state::comparable([self.recording.state.as_ref(), own.as_deref()], &self.fresh.columns, options.ignore)?;
        let finding = |field: &str| {
            Finding::new(Code::StateDiverged, format!("the end state differs from that with no fault in `{field}`"))
                .detail("field", field)
                .detail("expected", &usual)
                .detail("state", &own)
                .against_baseline(1)
        };
        let help = help::for_divergence(recording).map(str::to_owned);
        if !state::has_tables(&usual) && !state::has_tables(&own) {
            let (field, difference) = contrast("state", &usual, &own)?;
            return Some(Finding {
                help,
                ..finding(&field).note(format!("with no fault, and then here: {difference}"))
            });
        }
        let differences = state::differences(&usual, &own);
        let names: Vec<&str> = differences.iter().map(|(name, _)| name.as_str()).collect();
        let accept = format!(
            "that is only bookkeeping, say `ignore = {}`",
            Value::of(&names).to_string().replace("\",\"", "\", \"")
        );
        let help = help.map_or_else(|| format!("if {accept}"), |help| format!("{help}. If {accept}"));
        let notes = differences.iter().map(|(name, text)| format!("`{name}` with no fault, and then here: {text}"));
        Some(notes.fold(finding(&format!("state.{}", names.first()?)).help(help), Finding::note))
    }

    /// The [`standing`] calls, less those of a daily job that come after the baseline has ended.
    fn comparable(&self, recording: &Recording, account: &Account<'_>, identified: bool) -> Vec<usize> {
        let is_daily = self.fresh.daily.iter().any(|it| it == account.effect);
        let is_in_time =
            |call: &usize| !is_daily || recording.operations[*call].began.elapsed <= self.recording.elapsed;
        standing(recording, account, identified).filter(is_in_time).collect()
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
        .help("if the two are one effect, take `identity` from the message, and not from a counter or the clock")
        .accept_if("If either will do");
        Some(finding.against_baseline(due.len()))
    }

    /// More identities than the baseline has: an error if they are new on each attempt, and else a condition.
    fn extra_identities(&self, recording: &Recording, account: &Account<'_>, expected: &Expected) -> Option<Finding> {
        let is_fresh = self.fresh.identities.contains(&expected.effect);
        let mut calls = self.comparable(recording, account, true);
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
            .accept_if("If it may stand")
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
            .accept_if("If each of them is right")
        };
        Some(finding.at(&excess.site).detail("count", &count).against_baseline(usual).calls(calls))
    }

    /// Writes with no identity can only be counted.
    fn too_many(&self, recording: &Recording, account: &Account<'_>, expected: Option<&Expected>) -> Option<Finding> {
        let calls = self.comparable(recording, account, false);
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
        let finding = Finding { help, notes: help::retries(recording, &attempts).into_iter().collect(), ..finding };
        let is_counted = site.may_repeat && baseline[first_due].identities().is_empty() && expected > 1;
        let finding = if is_counted { finding.note(ONLY_COUNTED) } else { finding };
        Some(finding.calls(attempts))
    }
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
