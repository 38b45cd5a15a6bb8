//! Reports: what the searches found, and its forms for people and for programs.

mod entry;
mod html;
mod json;
mod junit;
mod matrix;
mod story;
pub(crate) mod terminal;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::entry::{Entry, Status};
use self::entry::{grade, notes};
use crate::arguments::Outputs;
use crate::console::{self, counted};
use crate::error::{Exit, Result};
use crate::launch::Launch;
use crate::model::Site;
use crate::{back_end, files, isolation};

/// All the entries of one run of the harness.
struct Report {
    entries: Vec<Entry>,
    launch: Launch,
    is_interrupted: bool,
}

impl Report {
    fn exit(&self) -> Exit {
        let worst = self.entries.iter().filter_map(|entry| entry.status().exit()).max();
        worst.filter(|_| !self.is_interrupted).unwrap_or(Exit::NoVerdict)
    }

    fn is_behaviour(&self) -> bool {
        self.entries.iter().any(|entry| entry.behaviour.is_some())
    }

    /// How many entries have each status, for those that any has.
    fn tally(&self) -> impl Iterator<Item = (Status, usize)> {
        let count = |status| (status, self.entries.iter().filter(|entry| entry.status() == status).count());
        Status::ALL.map(count).into_iter().filter(|(_, count)| *count > 0)
    }

    fn elapsed(&self) -> Duration {
        self.entries.iter().map(|entry| entry.elapsed).sum()
    }

    /// Such as "2,000 scenarios in 1.2 s".
    fn effort(&self) -> String {
        let scenarios: u64 = self.entries.iter().map(|entry| entry.conclusion.scenarios).sum();
        format!("{} in {}", counted(scenarios, "scenario"), console::elapsed(self.elapsed()))
    }

    /// Labelled lines that limit what the whole run says.
    fn caveats(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let is_all_skipped = self.entries.iter().all(|entry| entry.status() == Status::Skipped);
        let ending = if self.is_interrupted {
            Some(("interrupted", "this is only what was found so far"))
        } else {
            is_all_skipped.then_some(("error", "everything was skipped, so there is no verdict"))
        };
        platform_note()
            .filter(|_| back_end::current().is_in_process())
            .map(|note| ("note", note))
            .into_iter()
            .chain(ending)
    }

    /// The paths of the sites that no scenario called. Events on one channel share theirs.
    fn unreached_paths(&self) -> Vec<&'static str> {
        let mut paths: Vec<&str> =
            self.unreached().filter(|site| self.is_in_scope(site)).map(|site| site.path.as_str()).collect();
        paths.dedup();
        paths
    }

    /// Whether a site that no scenario called is worth naming: with some targets left out, theirs are not.
    fn is_in_scope(&self, site: &Site) -> bool {
        let has_all = back_end::current()
            .targets()
            .iter()
            .all(|target| self.entries.iter().any(|it| it.target.path == target.path));
        let shares_file = |entry: &Entry| {
            let reached =
                entry.conclusion.reached.iter().filter_map(|site| entry.conclusion.sites[*site].location.as_ref());
            reached
                .chain([&entry.target.location])
                .any(|it| site.location.as_ref().is_some_and(|own| own.file == it.file))
        };
        has_all || self.entries.iter().any(shares_file)
    }

    /// The registered sites that no scenario called.
    fn unreached(&self) -> impl Iterator<Item = &'static Arc<Site>> {
        let is_unreached =
            |position: &usize| self.entries.iter().all(|entry| !entry.conclusion.reached.contains(position));
        back_end::current()
            .sites()
            .iter()
            .enumerate()
            .filter(move |(position, _)| is_unreached(position))
            .map(|(_, site)| site)
    }
}

/// What limits every verdict on this platform, if anything does.
fn platform_note() -> Option<&'static str> {
    const BLIND: &str = "the C library's symbols are not retrial's here, so `std`'s clocks, sleeps and random numbers are real, \
        a crash lets guards reach files and sockets, and slow background work may be missed";
    const STRIPPED: &str =
        "the harness binary has no symbol table, so memory that is kept in statics was not looked for";
    if crate::boundary::is_owned() { crate::in_process::statics().is_none().then_some(STRIPPED) } else { Some(BLIND) }
}

type Render = fn(&Report) -> String;

/// Prints entries as they come, and writes the files at the end.
pub(crate) struct Reporter<'a> {
    outputs: &'a Outputs,
    report: Report,
}

impl<'a> Reporter<'a> {
    pub fn new(outputs: &'a Outputs) -> Self {
        Self { outputs, report: Report { entries: Vec::new(), launch: Launch::default(), is_interrupted: false } }
    }

    fn files(&self) -> impl Iterator<Item = (&Path, Render)> {
        let Outputs { out, junit, html, .. } = self.outputs;
        let formats: [(_, Render); 3] = [(out, json::render), (junit, junit::render), (html, html::render)];
        formats.into_iter().filter_map(|(path, render)| Some((path.as_deref()?, render)))
    }

    pub fn add(&mut self, entry: Entry) -> Result<()> {
        // After Ctrl-C, the summary speaks for the entries that never started.
        let has_started = entry.conclusion.scenarios > 0 || !isolation::is_interrupted();
        if has_started && !self.outputs.json {
            let is_read = console::print(&terminal::entry(&entry, &self.report.launch))?;
            // Nobody would learn what the remaining searches find.
            if !is_read && self.files().next().is_none() {
                isolation::interrupt();
            }
        }
        self.report.entries.push(entry);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Exit> {
        self.report.is_interrupted = isolation::is_interrupted();
        let printed = match self.outputs.json {
            true => console::print_raw(&json::render(&self.report)),
            false => console::print(&terminal::summary(&self.report)),
        };
        // One file that cannot be written is no reason to lose the others.
        let saved: Vec<_> = self.files().map(|(path, render)| files::save(path, &render(&self.report))).collect();
        saved.into_iter().collect::<Result<()>>().and(printed).map(|_| self.report.exit())
    }
}
