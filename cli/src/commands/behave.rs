//! `behave`: runs feature files, and reports.

use std::collections::BTreeSet;

use crate::arguments::Behave;
use crate::behave::{Active, Brief, Case, Source};
use crate::console;
use crate::error::{Error, Exit, Result};
use crate::isolation::Pool;
use crate::launch::Rerun;
use crate::model::Length;
use crate::report::Reporter;

pub(super) fn run(behave: &Behave) -> Result<Exit> {
    let search = &behave.search;
    if search.scenario.is_some() {
        let remedy = "pin faults with steps, and pick a scenario with FILE:LINE";
        return Err(Error::new("`behave` takes no `--scenario`", remedy));
    } else if search.shard.is_some() {
        // What a step expects to see may be in another shard.
        return Err(Error::new("`behave` takes no `--shard`", "split the scenarios with `--tags`, or by file"));
    }
    let active = Active::select()?;
    let mut warnings = BTreeSet::new();
    let loaded = Case::load(&Source::find(&behave.paths)?, behave.tags.as_ref(), &active, &mut warnings);
    warnings.iter().for_each(|warning| console::warn(warning));
    let cases = match loaded {
        Ok(cases) => cases,
        Err(mistakes) => {
            mistakes.iter().for_each(console::complain);
            return Ok(Exit::NoVerdict);
        }
    };
    let plans: Vec<_> = cases.iter().map(|case| search.plan(case.target)).collect::<Result<_>>()?;

    // A job holds one lease on each driver at a time, so this keeps to their capacities.
    let jobs = |case: &Case| search.jobs(case.target).min(active.capacity());
    let scratch = tempfile::Builder::new().prefix("retrial-").tempdir().map_err(|error| {
        Error::new(format!("a temporary folder cannot be made: {error}"), "check TMPDIR, and that it has room")
    })?;
    let mut pool = Pool::start_wrapped(cases.iter().map(jobs).max().unwrap_or(1), Brief::around)?;
    let mut reporter = Reporter::new(&behave.outputs);
    for (case, plan) in cases.iter().zip(plans).take_while(|_| !crate::interrupts::is_interrupted()) {
        let mut runner = pool.runner(case.target, jobs(case), console::progress_bar(&case.name));
        let brief = case.brief(&active, scratch.path());
        runner.set_brief(&brief, brief.has_teardown());
        let words = ["behave".to_owned(), case.location.to_string()].into_iter().chain(flags(behave));
        let entry = case.run(plan, &mut runner, Rerun { variables: active.variables.clone(), words: words.collect() });
        drop(runner);
        reporter.add(entry)?;
    }
    drop(pool);
    reporter.finish()
}

/// The flags that have a say in a scenario's result.
fn flags(behave: &Behave) -> impl Iterator<Item = String> {
    let search = &behave.search;
    let faults =
        search.faults.as_ref().map(|faults| faults.iter().map(|kind| kind.name()).collect::<Vec<_>>().join(","));
    let valued = [
        ("--faults", faults),
        ("--max-faults", search.max_faults.map(|most| most.to_string())),
        ("--max-scenarios", search.max_scenarios.map(|most| most.to_string())),
        ("--budget", search.budget.map(|time| Length(time).to_string())),
        ("--seed", (search.seed != 0).then(|| search.seed.to_string())),
        ("--timeout", search.limit.timeout.map(|limit| Length(limit).to_string())),
    ];
    let valued = valued.into_iter().filter_map(|(flag, value)| Some([flag.to_owned(), value?]));
    let switches =
        [("--keep-going", search.keep_going), ("--strict", search.strict), ("--exhaustive", search.exhaustive)];
    valued.flatten().chain(switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.to_owned()))
}
