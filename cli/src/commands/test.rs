//! `test`: searches targets, and reports.

use crate::arguments::{Arguments, Test};
use crate::error::{Error, Exit, Result};
use crate::report::{Entry, Reporter};
use crate::{back_end, console, select};

pub(super) fn run(test: &Test) -> Result<Exit> {
    let targets = select::targets(&test.targets).map_err(|error| misplaced_command(test).unwrap_or(error))?;
    let plans: Vec<_> = targets.iter().map(|target| test.search.plan(target)).collect::<Result<_>>()?;
    let jobs = targets.iter().map(|target| test.search.jobs(target)).max().unwrap_or(1);
    let mut pool = back_end::current().start(&targets, jobs)?;
    let mut reporter = Reporter::new(&test.outputs);
    for (target, plan) in targets.into_iter().zip(plans) {
        let mut runner = pool.runner(target, test.search.jobs(target), console::progress_bar(&target.path));
        let entry = Entry::search(target, plan, &mut *runner);
        drop(runner);
        reporter.add(entry)?;
    }
    drop(pool);
    reporter.finish()
}

/// After a flag, as in `--json list`, a command is taken for a target.
fn misplaced_command(test: &Test) -> Option<Error> {
    let word = test.targets.first().filter(|word| Arguments::is_command(word))?;
    let is_unknown = select::all().is_ok() && select::matching(word).is_err();
    is_unknown.then(|| Error::new(format!("`{word}` is a command, not a target"), "put it first, before any flag"))
}
