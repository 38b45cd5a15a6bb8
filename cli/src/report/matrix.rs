//! Sites against faults: what fired where, and why the rest did not.

use super::Entry;
use crate::back_end;
use crate::model::{Code, FaultKind, Site, SiteKind};

/// What became of one fault at one site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cell {
    /// The site's kind, signature or options rule it out.
    Inapplicable,
    /// The target's options or the flags left it out.
    NotSearched,
    /// It may well apply, and no scenario had it.
    NeverFired,
    /// This many times.
    Fired(u64),
}

impl Cell {
    /// Across entries firings add up, and otherwise the greatest counts.
    fn merge(self, other: Self) -> Self {
        match (self, other) {
            (Self::Fired(these), Self::Fired(those)) => Self::Fired(these + those),
            _ => self.max(other),
        }
    }
}

pub(super) struct Row {
    pub site: &'static Site,
    pub is_reached: bool,
    /// One for each of the matrix's faults.
    pub cells: Vec<Cell>,
}

pub(super) struct Matrix {
    pub faults: Vec<FaultKind>,
    /// Every registered read and write.
    pub rows: Vec<Row>,
}

impl Matrix {
    pub fn of(entries: &[Entry]) -> Self {
        let has_fired =
            |kind| entries.iter().any(|entry| entry.conclusion.fired.keys().any(|(_, fired)| *fired == kind));
        let is_shown = |kind: &FaultKind| match kind {
            // A site has to ask for these, and most never do.
            FaultKind::LateWrite | FaultKind::StaleRead | FaultKind::BadStatus | FaultKind::Shutdown => {
                has_fired(*kind)
            }
            FaultKind::ErrorReply | FaultKind::Streak | FaultKind::RepeatedToolCall | FaultKind::Reworded => {
                has_fired(*kind)
            }
            kind => kind.is_error() || kind.has_sides(),
        };
        let faults: Vec<FaultKind> = FaultKind::ALL.iter().copied().filter(is_shown).collect();
        let sites = back_end::current().sites().iter().enumerate().filter(|(_, site)| site.kind.touches_world());
        let rows = sites.map(|(position, site)| {
            let callers: Vec<(&Entry, bool)> = entries
                .iter()
                .filter(|entry| entry.conclusion.reached.contains(&position))
                .map(|entry| (entry, has_tried_everything(entry, site)))
                .collect();
            let cells = faults.iter().map(|fault| {
                if !suits(site, *fault) {
                    return Cell::Inapplicable;
                }
                let cells = callers.iter().map(|(entry, is_exhausted)| cell(entry, site, *fault, *is_exhausted));
                cells.reduce(Cell::merge).unwrap_or(Cell::NeverFired)
            });
            Row { site, is_reached: !callers.is_empty(), cells: cells.collect() }
        });
        let rows = rows.collect();
        Self { faults, rows }
    }
}

/// Whether some sites of this kind can have `fault`.
fn suits(site: &Site, fault: FaultKind) -> bool {
    match fault {
        FaultKind::Refusal | FaultKind::Latency | FaultKind::Outage | FaultKind::BadStatus | FaultKind::Shutdown => {
            true
        }
        FaultKind::ErrorReply | FaultKind::Streak | FaultKind::RepeatedToolCall | FaultKind::Reworded => true,
        FaultKind::StaleRead => site.kind == SiteKind::Read,
        _ => site.kind == SiteKind::Write,
    }
}

fn cell(entry: &Entry, site: &Site, fault: FaultKind, is_exhausted: bool) -> Cell {
    match entry.conclusion.fired.get(&(site.name.clone(), fault)) {
        Some(count) => Cell::Fired(*count),
        None if entry.plan.max_faults == 0 || !entry.plan.faults.contains(fault) => Cell::NotSearched,
        None if is_exhausted => Cell::Inapplicable,
        None => Cell::NeverFired,
    }
}

/// Whether the search tried every fault that some call of `site` could have. Then the others do not apply to it.
fn has_tried_everything(entry: &Entry, site: &Site) -> bool {
    let conclusion = &entry.conclusion;
    let has_hung = conclusion.witnesses.iter().any(|witness| witness.finding.code == Code::Hang);
    let is_partial = has_hung || conclusion.has_timed_out || entry.plan.shard.1 > 1;
    if is_partial || !conclusion.doubts.is_empty() || conclusion.depth == 0 {
        return false;
    }
    // Single faults are never sampled. Deeper down, a complete search tries all of a call's faults or none.
    let mut baseline = conclusion.baseline.iter().flat_map(|baseline| &baseline.operations);
    baseline.any(|call| call.site.path == site.path)
        || conclusion.left_out == 0
            && conclusion.fired.keys().any(|(place, fault)| *place == site.name && !fault.is_preemption())
}
