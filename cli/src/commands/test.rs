//! `test`: searches targets, and reports.

use crate::arguments::Test;
use crate::error::{Exit, Result};
use crate::isolation::Pool;
use crate::report::{Entry, Reporter};
use crate::{console, select};

pub(super) fn run(test: &Test) -> Result<Exit> {
    let targets = select::targets(&test.targets)?;
    let plans: Vec<_> = targets.iter().map(|target| test.search.plan(target)).collect::<Result<_>>()?;
    let mut pool = Pool::start(targets.iter().map(|target| test.search.jobs(target)).max().unwrap_or(1))?;
    let mut reporter = Reporter::new(&test.outputs);
    for (target, plan) in targets.into_iter().zip(plans) {
        let mut runner = pool.runner(target, test.search.jobs(target), console::progress_bar(&target.path));
        let entry = Entry::search(target, plan, &mut runner);
        drop(runner);
        reporter.add(entry)?;
    }
    drop(pool);
    reporter.finish()
}
