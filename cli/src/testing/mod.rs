//! Searches that run as tests, beside other tests: under `assert_safe`, cargo test and cargo-nextest.

mod assertion;
mod runner;

use std::env;

use clap::Parser;
use indicatif::ProgressBar;

pub use self::assertion::assert_safe;
pub(crate) use self::runner::RunnerArguments;
use crate::arguments::{FLAGS_VARIABLE, Search};
use crate::error::{Error, Result};
use crate::isolation::{Pool, Slots};
use crate::model::Target;
use crate::report::Entry;
use crate::search::Plan;
use crate::select;

/// What [`FLAGS_VARIABLE`] holds: the search's flags, and the targets that they are for.
#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Overrides {
    targets: Vec<String>,
    #[command(flatten)]
    search: Search,
}

/// The flags that the environment has for `target`.
fn flags_for(target: &Target) -> Result<Search> {
    let text = env::var_os(FLAGS_VARIABLE).unwrap_or_default();
    let overrides = Overrides::try_parse_from(text.to_string_lossy().split_whitespace()).map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().next().unwrap_or_default().trim_start_matches("error: ");
        Error::new(
            format!("{FLAGS_VARIABLE} cannot be read: {cause}"),
            "it takes targets and the flags of a search, such as `shop::run --max-faults 3`",
        )
    })?;
    // The variable reaches every test binary, and so may name a target that another one has.
    // A name that is ambiguous here is for each target that it fits.
    let is_meant =
        overrides.targets.is_empty() || overrides.targets.iter().any(|pattern| select::fits(pattern, target));
    Ok(if is_meant { overrides.search } else { Search::default() })
}

/// One target, or a shard of it, ready to be searched.
struct Case {
    target: &'static Target,
    plan: Plan,
    jobs: usize,
}

impl Case {
    fn new(target: &'static Target) -> Result<Self> {
        let flags = flags_for(target)?;
        Ok(Self { target, plan: flags.plan(target)?, jobs: flags.jobs(target) })
    }

    fn search(self, pool: &mut Pool) -> Result<Entry> {
        // A target's own limit holds for all the tests that run at once, not for each of them.
        let seats = self.target.options.jobs.map(|_| Slots::seats(self.jobs)).transpose()?;
        let jobs = seats.as_ref().map_or(self.jobs, |seats| seats.indices.len());
        Ok(Entry::search(self.target, self.plan, &mut pool.runner(self.target, jobs, ProgressBar::hidden())))
    }
}
