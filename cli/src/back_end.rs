//! Where the commands get their targets and sites, and what runs those: annotated functions, or programs on the wire.

use std::sync::{Arc, OnceLock};

use indicatif::ProgressBar;
use retrial::__engine::registry::Registry;

use crate::error::Result;
use crate::isolation::Pool;
use crate::model::{Site, Target};
use crate::search::Runner;

static CHOSEN: OnceLock<&dyn BackEnd> = OnceLock::new();

pub(crate) trait BackEnd: Sync {
    /// The targets, by path.
    fn targets(&'static self) -> &'static [Target];

    /// The sites that are known so far. Later ones are added at the end.
    fn sites(&'static self) -> &'static Arc<[Arc<Site>]>;

    /// Whether the targets are functions of this binary. If not, their sites are found as they are called.
    fn is_in_process(&self) -> bool;

    /// Gets ready to run up to `jobs` scenarios of one of `targets` at once. Call it before starting any thread.
    fn start(&'static self, targets: &[&Target], jobs: usize) -> Result<Box<dyn Runners>>;

    /// The arguments that search `target`: those before a search's flags, and those after.
    fn arguments_for(&self, target: &str) -> [Vec<String>; 2] {
        [vec!["test".to_owned(), target.to_owned()], Vec::new()]
    }
}

/// Runs the scenarios of one target after another.
pub(crate) trait Runners {
    /// A runner for `target` that runs up to `jobs` scenarios at once.
    fn runner(&mut self, target: &'static Target, jobs: usize, progress: ProgressBar) -> Box<dyn Runner + '_>;
}

/// Has the commands serve `back_end`, in place of this binary's annotated functions.
#[cfg(all(feature = "wire", unix))]
pub(crate) fn choose(back_end: &'static dyn BackEnd) {
    CHOSEN.get_or_init(|| back_end);
}

pub(crate) fn current() -> &'static dyn BackEnd {
    CHOSEN.get().copied().unwrap_or(&Annotated)
}

struct Annotated;

impl BackEnd for Annotated {
    fn targets(&self) -> &'static [Target] {
        &Registry::get().targets
    }

    fn sites(&self) -> &'static Arc<[Arc<Site>]> {
        &Registry::get().sites
    }

    fn is_in_process(&self) -> bool {
        true
    }

    fn start(&self, _: &[&Target], jobs: usize) -> Result<Box<dyn Runners>> {
        Ok(Box::new(Pool::start(jobs)?))
    }
}

impl Runners for Pool {
    fn runner(&mut self, target: &'static Target, jobs: usize, progress: ProgressBar) -> Box<dyn Runner + '_> {
        Box::new(Pool::runner(self, target, jobs, progress))
    }
}
