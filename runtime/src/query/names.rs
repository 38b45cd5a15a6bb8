//! Finding sites by name, and saying what was meant when there is none.

use std::fmt;

use crate::model::{Operation, Recording, Site, SiteKind};

const SUGGESTIONS: usize = 3;

/// A query named a site, channel or argument that does not exist. Its text gives the nearest names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownName(String);

impl UnknownName {
    pub(super) fn argument(name: &str, operation: &Operation) -> Self {
        let known = operation.args.iter().map(|(known, _)| &**known);
        Self(format!("`{}` has no recorded argument `{name}`{}", operation.site.name, nearest(name, known)))
    }
}

impl fmt::Display for UnknownName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for UnknownName {}

/// What a name is expected to stand for.
#[derive(Clone, Copy)]
pub(super) enum Lookup {
    Site,
    Channel,
    Effect,
}

impl Lookup {
    fn covers(self, kind: SiteKind) -> bool {
        match self {
            Self::Site => !matches!(kind, SiteKind::Event | SiteKind::Choice),
            Self::Channel => kind == SiteKind::Event,
            Self::Effect => kind == SiteKind::Write,
        }
    }

    pub(super) fn matches(self, site: &Site, name: &str) -> bool {
        self.covers(site.kind) && (site.is_called(name) || matches!(self, Self::Effect) && site.makes_effect(name))
    }

    pub(super) fn unknown(self, name: &str, recording: &Recording) -> UnknownName {
        let noun = match self {
            Self::Site => "site",
            Self::Channel => "event channel",
            Self::Effect => "write or effect",
        };
        let sites = || recording.registered.iter().chain(recording.operations.iter().map(|operation| &operation.site));
        let hint = match sites().find(|site| site.is_called(name)) {
            Some(other) if other.kind == SiteKind::Event => ", but there is such an event channel".to_owned(),
            Some(other) => format!(", but there is such a {}", other.kind),
            None => {
                let names = sites().filter(|site| self.covers(site.kind)).flat_map(|site| {
                    let effect = (matches!(self, Self::Effect) && site.effect != site.path).then_some(&*site.effect);
                    effect.into_iter().chain([&*site.name])
                });
                nearest(name, names)
            }
        };
        UnknownName(format!("there is no {noun} named `{name}`{hint}"))
    }
}

fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let last = |path: &str| path.rsplit("::").next().unwrap_or(path).to_lowercase();
    let mut ranked: Vec<_> = known.map(|known| (edit_distance(&last(name), &last(known)), known)).collect();
    ranked.sort_unstable();
    ranked.dedup();
    let names: Vec<_> = ranked.iter().take(SUGGESTIONS).map(|(_, known)| format!("`{known}`")).collect();
    if names.is_empty() { ", nor any other".to_owned() } else { format!("; the nearest: {}", names.join(", ")) }
}

// Written out because this is compiled into production builds, which get no dependency for it.
fn edit_distance(from: &str, to: &str) -> usize {
    let mut row: Vec<usize> = (0..=to.chars().count()).collect();
    for (done, letter) in from.chars().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], done + 1);
        for (column, other) in to.chars().enumerate() {
            let best = (diagonal + usize::from(letter != other)).min(row[column].min(row[column + 1]) + 1);
            diagonal = std::mem::replace(&mut row[column + 1], best);
        }
    }
    row[row.len() - 1]
}
