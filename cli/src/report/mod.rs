//! Reports: what the searches found, and its forms for people and for programs.

mod entry;
mod html;
mod json;
mod junit;
mod matrix;
mod story;
pub(crate) mod terminal;

use std::path::Path;
use std::time::Duration;

pub(crate) use self::entry::{Entry, Status};
use self::entry::{grade, notes};
use crate::arguments::Outputs;
use crate::console::{self, counted};
use crate::error::{Exit, Result};
use crate::launch::Launch;
use crate::model::{Location, Site, Target};
use crate::{back_end, files};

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

    /// A labelled line that limits what the whole run says.
    fn caveat(&self) -> Option<(&'static str, &'static str)> {
        if self.is_interrupted {
            return Some(("interrupted", "this is only what was found so far"));
        }
        let is_all_skipped = self.entries.iter().all(|entry| entry.status() == Status::Skipped);
        is_all_skipped.then_some(("error", "everything was skipped, so there is no verdict"))
    }

    /// The paths of the sites that no scenario called. Events on one channel share theirs.
    fn unreached_paths(&self) -> Vec<&'static str> {
        let mut paths: Vec<&str> = self.unreached().map(|site| site.path.as_str()).collect();
        paths.dedup();
        paths
    }

    /// Whether a site that no scenario called is worth naming. With some targets left out, it is so only in the module
    /// of a target that ran, or of a site that was reached. A site with a `name` has no module, and goes by its file.
    fn is_in_scope(&self, site: &Site) -> bool {
        let has_run = |target: &Target| self.entries.iter().any(|entry| entry.target.path == target.path);
        let is_beside = |module: Option<&str>, location: Option<&Location>| match module_of(site).zip(module) {
            Some((own, module)) => own == module,
            None => site.location.as_ref().zip(location).is_some_and(|(own, other)| own.file == other.file),
        };
        let concerns = |Entry { target, conclusion, .. }: &Entry| {
            let mut reached = conclusion.reached.iter().map(|position| &conclusion.sites[*position]);
            is_beside(target.path.rsplit_once("::").map(|(module, _)| module), Some(&target.location))
                || reached.any(|other| is_beside(module_of(other), other.location.as_ref()))
        };
        back_end::current().targets().iter().all(has_run) || self.entries.iter().any(concerns)
    }

    /// The sites that no scenario called, among those in scope.
    fn unreached(&self) -> impl Iterator<Item = &'static Site> {
        let sites = back_end::current().sites();
        // What a rule makes of a request depends on that too, so one rule may stand in the table as several sites.
        let is_of_rule = move |site: &Site, other: usize| {
            !back_end::current().is_in_process() && site.location.is_some() && sites[other].location == site.location
        };
        let is_reached = move |position: usize, site: &Site| {
            let mut reached = self.entries.iter().flat_map(|entry| &entry.conclusion.reached);
            reached.any(|other| *other == position || is_of_rule(site, *other))
        };
        let unreached = sites.iter().enumerate().filter(move |(position, site)| !is_reached(*position, site));
        unreached.map(|(_, site)| &**site).filter(|site| self.is_in_scope(site))
    }
}

fn module_of(site: &Site) -> Option<&str> {
    site.path.strip_suffix(&site.name)?.strip_suffix("::")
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
        let has_started = entry.conclusion.scenarios > 0 || !crate::interrupts::is_interrupted();
        if has_started && !self.outputs.json {
            let is_read = console::print(&terminal::entry(&entry, &self.report.launch))?;
            // Nobody would learn what the remaining searches find.
            if !is_read && self.files().next().is_none() {
                crate::interrupts::interrupt();
            }
        }
        self.report.entries.push(entry);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Exit> {
        self.report.is_interrupted = crate::interrupts::is_interrupted();
        let printed = match self.outputs.json {
            true => console::print_raw(&json::render(&self.report)),
            false => console::print(&terminal::summary(&self.report)),
        };
        // One file that cannot be written is no reason to lose the others.
        let saved: Vec<_> = self.files().map(|(path, render)| files::save(path, &render(&self.report))).collect();
        saved.into_iter().collect::<Result<()>>().and(printed).map(|_| self.report.exit())
    }
}
