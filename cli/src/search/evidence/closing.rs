//! The rules for a verdict that need the whole search.

use std::time::Duration;

use super::Evidence;
use crate::model::{
    Code, FaultKind, Finding, Gap, Key, Ledger, Premise, Recording, Scenario, Severity, Sign, Site, SiteKind, Subject,
};
use crate::search::allow::{accepts, is_allowed, narrowest};
use crate::search::assumptions::{GIVING_UP, process_memory};
use crate::search::{Remark, Shown, Syntax, Witness};

impl Evidence<'_> {
    pub(super) fn close(&mut self) {
        self.drop_what_others_tell();
        self.raise_doubts();
        if self.conclusion.skipped.is_none()
            && self.conclusion.doubts.is_empty()
            && !self.conclusion.has_anything_to_check()
        {
            let help = match self.plan.syntax {
                Syntax::Attribute => "put `#[write]` on the functions that change the outside world",
                Syntax::Toml => "if one of its requests changes something, say `kind = \"write\"` in a rule for that",
            };
            self.conclusion.skipped = Some(Remark::new("it reaches no write, and has no invariant", help));
        }
        if let Some(baseline) = self.conclusion.baseline.clone().filter(|_| self.conclusion.baseline_succeeded()) {
            self.raise_gaps(&baseline);
            self.gather_premises(&baseline);
        }
        self.name_idle_allowances();
        self.complete_findings();
        let witnesses = &self.conclusion.witnesses;
        self.conclusion.withdrawals.retain(|it| !witnesses.iter().any(|witness| tells(&witness.finding, &it.key)));
    }

    /// Drops the conditions that say nothing beside the other findings.
    pub(super) fn drop_what_others_tell(&mut self) {
        let told = self.conclusion.witnesses.iter().filter(|it| it.finding.stands_for.is_empty() && !it.is_allowed);
        let told: Vec<(Key, Severity)> = told.map(|it| (it.finding.key(), it.finding.severity)).collect();
        self.conclusion.witnesses.retain(|Witness { finding, .. }| {
            let is_told = |(key, _): &(Key, String)| told.iter().any(|(own, severity)| {
                // A changed payload that is only a condition does not tell of one that is an error.
                own == key && (*severity == Severity::Error || key.0 != Code::PayloadChanged)
            });
            // In its scenario the request led to no site, but it is known to be the way to one.
            let is_served = matches!(&finding.subject, Subject::Names(names) if self.signs.contains(&(Sign::Served, names[0].clone())));
            !is_served && (finding.stands_for.is_empty() || !finding.stands_for.iter().all(is_told))
        });
    }

    fn raise_doubts(&mut self) {
        let conclusion = &mut self.conclusion;
        let is_searched = self.plan.max_faults > 0 && conclusion.doubts.is_empty();
        for name in conclusion.idle_invariants().filter(|_| is_searched).collect::<Vec<_>>() {
            let help = "pin a fault that brings its clauses into play, with `scenarios = [..]`";
            conclusion.doubt(Remark::new(format!("no scenario exercised the contract {name}"), help));
        }
        let sites = conclusion.sites.clone();
        for site in conclusion.reached.clone().into_iter().map(|site| &sites[site]) {
            if let Some(effect) =
                site.undoes.as_ref().filter(|effect| !sites.iter().any(|site| site.makes_effect(effect)))
            {
                let message = format!("`{}` undoes `{effect}`, which no write makes", site.name);
                conclusion.doubt(Remark::new(message, "name the write that it cancels, or that write's `effect`"));
            }
        }
    }

    pub fn has_sign(&self, sign: Sign, name: &str) -> bool {
        self.signs.contains(&(sign, name.to_owned()))
    }

    /// The gaps that no run has closed, and that are in what the plan asks for.
    pub(super) fn open_gaps(&self) -> impl Iterator<Item = &Gap> {
        self.gaps.iter().filter(|gap| match gap {
            Gap::UnusedWire(wire) => self.plan.is_whole() && !self.has_sign(Sign::Connected, wire),
            Gap::NeverRejected(site) => self.searches(&[FaultKind::Choose]) && !self.has_sign(Sign::Rejected, site),
            Gap::NeverStale(site) => {
                let has_fired = self.conclusion.fired.contains_key(&(site.clone(), FaultKind::StaleRead));
                self.searches(&[FaultKind::StaleRead])
                    && self.plan.max_faults > 1
                    && !has_fired
                    && !self.conclusion.is_sampled
            }
            Gap::UnseenStatics(_) => self.searches(&[FaultKind::Crash, FaultKind::ConcurrentDelivery]),
            Gap::ChoiceInSetup(_) => self.searches(&[FaultKind::Choose]),
            Gap::UnbuildableError { .. } => self.searches(&[FaultKind::Refusal]),
            _ => true,
        })
    }

    /// Raises `not_searched` for what only the whole search shows. Beside an error, the search has not been whole.
    fn raise_gaps(&mut self, baseline: &Recording) {
        let mut gaps: Vec<Gap> = self.open_gaps().cloned().collect();
        let has_site = self.reached().any(|site| site.kind.touches_world());
        let has_only_an_end = baseline.state.is_some() || baseline.operations.is_empty();
        if !has_site && has_only_an_end && self.plan.max_faults > 0 {
            gaps.push(Gap::NoSite);
        }
        let is_wanted = |gap: &Gap| self.conclusion.skipped.is_none() || matches!(gap, Gap::UnusedWire(_));
        gaps.retain(|gap| !self.conclusion.stopped_early && is_wanted(gap));
        gaps.extend((self.single_faults_left > 0).then_some(Gap::OutOfTime(self.single_faults_left)));
        for finding in gaps.iter().map(Gap::condition).filter(|it| self.witness_of(it).is_none()).collect::<Vec<_>>() {
            let added =
                self.add_witness(&Scenario::default(), Shown { finding, recording: None, output: String::new() });
            added.into_iter().for_each(|position| self.conclusion.witnesses[position].is_of_whole_search = true);
        }
    }

    fn reached(&self) -> impl Iterator<Item = &Site> {
        self.conclusion.reached.iter().map(|position| &*self.conclusion.sites[*position])
    }

    fn gather_premises(&mut self, baseline: &Recording) {
        let mut premises = self.premises_of_writes(baseline);
        let accepted = self.statics.iter().filter(|name| is_allowed(self.options, &process_memory(&[(*name).clone()])));
        premises.extend(accepted.map(|name| (Premise::OutsideStatic, name.clone())));
        if self.options.real_clock || self.has_sign(Sign::Timed, "") {
            premises.extend((self.plan.max_faults > 0).then(|| (Premise::Waits, self.waits())));
        }
        let ignored = self.fresh.columns.iter().map(String::as_str).chain(self.options.ignore.iter().copied());
        premises.extend(ignored.filter(|_| baseline.state.is_some()).map(|name| (Premise::Ignored, name.to_owned())));
        premises.extend(self.bounds().into_iter().map(|clause| (Premise::Bound, clause)));
        let mut all = std::mem::take(&mut self.conclusion.premises);
        all.extend(premises);
        let is_in_question =
            |name: &str| self.conclusion.conditions().any(|it| accepts((Code::ProcessMemory, Some(name)), &it.finding));
        all.retain(|(premise, name)| match premise {
            // A store that has sites is also spoken to by its pool, which says nothing.
            Premise::Traffic => !self.has_sign(Sign::Annotated, name),
            Premise::OtherClock => !self.options.real_clock,
            Premise::OutsideStatic => !is_in_question(name),
            Premise::Midnight => self.conclusion.depth > 1,
            _ => true,
        });
        self.conclusion.premises = all;
    }

    /// The lengths that have been tried, as a clause.
    fn waits(&self) -> String {
        let options = self.options;
        let lengths = |set: Option<Duration>, usual, searched: &str| match set.is_some() || options.real_clock {
            true => humantime::format_duration(usual).to_string(),
            false => searched.to_owned(),
        };
        let stall = lengths(options.latency, options.stall(), "at most 1h");
        let gap = lengths(options.redeliver_after, options.gap(), "1s to 1h");
        format!("a stall lasts {stall}, and a message that is not acknowledged comes again after {gap}")
    }

    /// What the comparison with the baseline cannot see.
    fn premises_of_writes(&self, baseline: &Recording) -> Vec<(Premise, String)> {
        let (sites, mut premises) = (&self.conclusion.sites, Vec::new());
        for account in Ledger::of(baseline).accounts {
            let site = account.units.first().map(|unit| &baseline.operations[unit.call].site);
            let is_counted = self.fresh.identities.iter().any(|it| it == account.effect)
                || account.units.iter().any(|it| it.identity.is_none());
            // With one effect, no duplicate can hide a loss.
            let has_several = account.units.iter().map(|unit| unit.count()).sum::<usize>() > 1;
            let site = site.filter(|site| is_counted && has_several && !site.may_skip);
            let site = site.filter(|site| !self.fresh.endless.contains(&site.effect));
            premises.extend(site.map(|site| (Premise::Counted, site.name.clone())));
        }
        let is_expected = |site: &Site| self.expected.iter().any(|position| sites[*position].effect == site.effect);
        let due = self.reached().filter(|site| site.kind == SiteKind::Write && site.undoes.is_none() && !site.may_skip);
        let unexpected = due.filter(|site| !is_expected(site));
        premises.extend(unexpected.map(|site| (Premise::AfterFault, site.name.clone())));
        premises
    }

    /// What is assumed of the scenarios that did not run, or not to their end.
    fn bounds(&self) -> Vec<String> {
        let conclusion = &self.conclusion;
        let mut clauses: Vec<String> =
            conclusion.pruned.iter().filter_map(|rule| rule.assumption()).map(str::to_owned).collect();
        let facts = [
            (conclusion.is_sampled, "the scenarios that the budget left out are like those that ran"),
            (
                conclusion.withdrawals.iter().any(|it| it.reason == GIVING_UP),
                "it is right to give up on a site for good, once its retries are used up",
            ),
            (self.misfires > 0, "the scenarios whose faults did not all fire are like the others"),
            (
                conclusion.cut_short > 0,
                "nothing is lost and no invariant broken where `allow` lets a scenario hang or abort",
            ),
        ];
        clauses.extend(facts.into_iter().filter(|(holds, _)| *holds).map(|(_, clause)| clause.to_owned()));
        clauses
    }

    /// Names each entry of `allow` that has accepted nothing, if it had the whole search to do so in.
    fn name_idle_allowances(&mut self) {
        let conclusion = &self.conclusion;
        let was_whole = self.plan.is_whole() && self.plan.max_faults > 0 && self.plan.shard.1 == 1;
        let has_had_its_chance =
            was_whole && !conclusion.stopped_early && conclusion.doubts.is_empty() && conclusion.skipped.is_none();
        let mut notes = Vec::new();
        for &allowance in self.options.allow {
            let is_used = conclusion.witnesses.iter().any(|witness| accepts(allowance, &witness.finding))
                || self.statics.iter().any(|name| accepts(allowance, &process_memory(std::slice::from_ref(name))));
            let (code, name) = allowance;
            let is_site =
                |name: &str| conclusion.sites.iter().any(|site| site.is_called(name) || site.makes_effect(name));
            let names_other_things = [
                Code::InvariantViolated,
                Code::ProcessMemory,
                Code::CleanupOnCrash,
                Code::UnseenWrite,
                Code::NotSearched,
                Code::LongDelay,
                Code::RealClock,
                Code::UnseenTraffic,
            ];
            let stranger = name.filter(|name| !names_other_things.contains(&code) && !is_site(name));
            let why = stranger.map(|name| format!(": `{name}` is no site")).unwrap_or_default();
            if !is_used && (has_had_its_chance || stranger.is_some()) {
                notes.push(Remark::plain(format!("`{}` matches nothing{why}", self.plan.syntax.spell(allowance))));
            }
        }
        self.conclusion.notes.extend(notes);
    }

    /// Gives each condition the line that accepts it, and has it name the other harms that it stands for.
    fn complete_findings(&mut self) {
        let sites = self.conclusion.sites.clone();
        for Witness { finding, is_allowed, .. } in &mut self.conclusion.witnesses {
            if let Some(fact) = finding.accept_if.take().filter(|_| !*is_allowed) {
                let line = self.plan.syntax.spell(narrowest(finding, &sites));
                let help = finding.help.iter().map(|help| format!("{help}. ")).collect::<String>();
                finding.help = Some(format!("{help}{fact}, say `{line}`"));
            }
            let mut others: Vec<&str> =
                finding.stands_for.iter().skip(1).map(|(_, message)| message.as_str()).collect();
            others.sort_unstable();
            let others: Vec<String> =
                others.iter().map(|message| format!("it also leads to this: {message}")).collect();
            finding.notes.extend(others);
        }
    }
}

/// Whether `finding` is the error with this key, or stands for it.
fn tells(finding: &Finding, key: &Key) -> bool {
    (finding.key() == *key && finding.is_error()) || finding.stands_for.iter().any(|(own, _)| own == key)
}
