//! Effects that are counted for each identity, as mails are for each recipient.

use super::{brief, help, times};
use crate::model::{Code, Finding, Ledger, Recording, Value};

/// The identities of one effect in one run, each with the calls that took effect for it.
pub(super) struct Tally<'a> {
    recording: &'a Recording,
    identities: Vec<(&'a Value, Vec<usize>)>,
}

impl<'a> Tally<'a> {
    pub fn of(recording: &'a Recording, effect: &str) -> Self {
        let (ledger, mut identities) = (Ledger::of(recording), Vec::<(&Value, Vec<usize>)>::new());
        let units =
            ledger.accounts.iter().filter(|account| account.effect == effect).flat_map(|account| &account.units);
        for unit in units.filter(|unit| unit.stands) {
            let Some(identity) = recording.operations[unit.call].identity_at(unit.entry) else { continue };
            match identities.iter_mut().find(|(known, _)| *known == identity) {
                Some((_, calls)) => calls.push(unit.call),
                None => identities.push((identity, vec![unit.call])),
            }
        }
        Self { recording, identities }
    }

    fn calls(&self, identity: &Value) -> &[usize] {
        self.identities.iter().find(|(known, _)| *known == identity).map_or(&[], |(_, calls)| calls)
    }

    /// The first identity that has more effects in `own` than in this, which is the baseline's.
    pub fn excess(&self, own: &Tally<'_>) -> Option<Finding> {
        // One that comes only after a fault, as an alert does, may come once for each message.
        let allowed =
            |identity| Some(self.calls(identity).len()).filter(|it| *it > 0).unwrap_or(own.recording.messages as usize);
        let (identity, calls) = own.identities.iter().find(|(identity, calls)| calls.len() > allowed(identity))?;
        let (site, usual) = (&own.recording.operations[calls[0]].site, self.calls(identity).len());
        let count = times(calls.len());
        let message =
            format!("`{}` took effect {count} for {}, but {} with no fault", site.name, brief(identity), times(usual));
        let finding = Finding::new(Code::DuplicateWrite, message)
            .at(site)
            .detail("operation_name", &site.name)
            .detail("identity", identity)
            .detail("count", &calls.len())
            .help(
                "a mail server takes no key, so choose: claim each recipient before the mail and declare `may_skip`, or \
                 declare `may_repeat`",
            );
        (!site.may_repeat).then(|| finding.against_baseline(usual).calls(calls.clone()))
    }

    /// The first identity that has fewer in `own`, among the calls that are due.
    pub fn shortfall(&self, own: &Tally<'_>, ledger: &Ledger<'_>, is_due: impl Fn(usize) -> bool) -> Option<Finding> {
        let due = |calls: &[usize]| calls.iter().filter(|call| is_due(**call)).count();
        let (identity, calls) =
            self.identities.iter().find(|(identity, calls)| own.calls(identity).len() < due(calls))?;
        let (site, count) = (&self.recording.operations[calls[0]].site, own.calls(identity).len());
        let (name, whom) = (&site.name, brief(identity));
        let message = match count {
            0 => format!("`{name}` never took effect for {whom}"),
            _ => format!("`{name}` took effect {} for {whom}, but {} with no fault", times(count), times(calls.len())),
        };
        let all = &own.recording.operations;
        let attempts: Vec<usize> = (0..all.len())
            .filter(|call| all[*call].site.effect == site.effect && all[*call].identities().contains(identity))
            .collect();
        let help = help::for_loss(ledger, attempts.last().copied(), false).map(str::to_owned);
        let finding =
            Finding::new(Code::LostWrite, message).at(site).detail("identity", identity).detail("count", &count);
        Some(Finding { help, ..finding.against_baseline(calls.len()).calls(attempts) })
    }
}
