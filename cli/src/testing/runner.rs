//! The `main` of a `harness = false` test: each target is a test, for cargo test and cargo-nextest.

use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

use clap::{Args, Parser};
use libtest_mimic::{Completion, Failed, Trial};

use super::{Case, flags_for};
use crate::arguments::Arguments;
use crate::error::Result;
use crate::isolation::{self, Pool, Slots};
use crate::launch::{self, Launch};
use crate::model::Target;
use crate::report::{Entry, Status, terminal};
use crate::{console, select};

/// What a test runner passes. Beyond libtest-mimic's own, it has what libtest has since gained.
#[derive(Parser)]
pub(crate) struct RunnerArguments {
    #[command(flatten)]
    libtest: libtest_mimic::Arguments,
    further_filters: Vec<String>,
    #[arg(long)]
    no_capture: bool,
    #[arg(long)]
    fail_fast: bool,
    #[arg(long)]
    shuffle: bool,
    #[arg(long, value_name = "SEED")]
    shuffle_seed: Option<u64>,
    #[command(flatten)]
    _ignored: IgnoredFlags,
}

/// libtest's flags that have nothing to change here. People pass them to a whole workspace.
#[derive(Args)]
struct IgnoredFlags {
    #[arg(long)]
    exclude_should_panic: bool,
    #[arg(long)]
    force_run_in_process: bool,
    #[arg(long)]
    report_time: bool,
    #[arg(long)]
    ensure_time: bool,
}

impl RunnerArguments {
    /// The arguments, if this is a test binary and they are a test runner's rather than ours.
    pub fn detect() -> Option<Self> {
        let arguments = launch::is_test_binary().then(Self::try_parse)?.ok()?;
        // `cargo test check` hands its filter to every test binary, and is no call of `check` with the file missing.
        let starts_with_command =
            std::env::args_os().nth(1).is_some_and(|word| word.to_str().is_some_and(Arguments::is_command));
        let is_ours = starts_with_command && (!arguments.further_filters.is_empty() || Arguments::try_parse().is_ok());
        (!is_ours).then_some(arguments)
    }

    pub fn run(self) -> Result<ExitCode> {
        let is_verbose = self.no_capture || self.libtest.nocapture || self.libtest.show_output;
        let test_run = Arc::new(Mutex::new(TestRun { is_verbose, fails_fast: self.fail_fast, ..TestRun::default() }));
        let (mut trials, mut unwanted, mut jobs) = (Vec::new(), Vec::new(), 1);
        for target in select::all()? {
            // One shard may well be safe while the target is not, which says nothing against an `xfail`.
            let shards = if target.options.xfail.is_some() { 1 } else { target.options.shards };
            for shard in 0..shards {
                let name = match shards {
                    1 => target.path.clone(),
                    _ => format!("{}::shard_{}_of_{shards}", target.path, shard + 1),
                };
                let test_run = test_run.clone();
                let trial = Trial::ignorable_test(name, move || {
                    test_run.lock().unwrap_or_else(PoisonError::into_inner).play(target, (shard, shards))
                });
                match self.wants(&trial) {
                    true => jobs = flags_for(target)?.jobs(target).max(jobs),
                    false => unwanted.push(trial.name().to_owned()),
                }
                trials.push(trial);
            }
        }
        test_run.lock().unwrap_or_else(PoisonError::into_inner).jobs = jobs;
        self.shuffle(&mut trials);
        // With one thread the tests run on this one, so the process can still fork. Each uses every core itself.
        let libtest = libtest_mimic::Arguments {
            test_threads: Some(1),
            filter: None,
            exact: true,
            skip: unwanted,
            ..self.libtest
        };
        Ok(libtest_mimic::run(&libtest, trials).exit_code())
    }

    fn shuffle(&self, trials: &mut [Trial]) {
        let seed = self.shuffle_seed.or_else(|| self.shuffle.then(|| RandomState::new().hash_one(())));
        let Some(seed) = seed.filter(|_| !self.libtest.list) else { return };
        eprintln!("shuffle seed: {seed}");
        trials.sort_by_cached_key(|trial| {
            let mut hasher = DefaultHasher::new();
            (seed, trial.name()).hash(&mut hasher);
            hasher.finish()
        });
    }

    fn wants(&self, trial: &Trial) -> bool {
        let mut filters = self.further_filters.iter().cloned().map(Some).chain([self.libtest.filter.clone()]);
        filters.any(|filter| !libtest_mimic::Arguments { filter, ..self.libtest.clone() }.is_filtered_out(trial))
    }
}

/// What the tests of one process share.
#[derive(Default)]
struct TestRun {
    /// The first test starts it, so that listing starts nothing.
    pool: Option<Pool>,
    jobs: usize,
    launch: Launch,
    is_verbose: bool,
    fails_fast: bool,
    has_failed: bool,
}

impl TestRun {
    fn play(&mut self, target: &'static Target, shard: (u32, u32)) -> std::result::Result<Completion, Failed> {
        if self.fails_fast && self.has_failed {
            return Ok(Completion::ignored_with("an earlier test failed"));
        }
        self.judge(target, shard).inspect_err(|_| self.has_failed = true)
    }

    fn judge(&mut self, target: &'static Target, shard: (u32, u32)) -> std::result::Result<Completion, Failed> {
        let entry = self.search(target, shard).map_err(|error| console::printable_error(&error))?;
        let report = || console::plain(&terminal::entry(&entry, &self.launch));
        match entry.status() {
            Status::Unsettled | Status::Unsafe | Status::UnexpectedlySafe | Status::NoVerdict => {
                Err(report().trim_end().into())
            }
            Status::Skipped => {
                let reason = entry.conclusion.skipped.as_ref().map(|why| console::printable(&why.message));
                Ok(Completion::Ignored { reason })
            }
            status @ (Status::Safe | Status::SafeIf | Status::ExpectedUnsafe) => {
                // A test that passes on a condition must not look like one that passes.
                if self.is_verbose || status == Status::SafeIf {
                    eprint!("\n{}", report());
                }
                Ok(Completion::Completed)
            }
        }
    }

    fn search(&mut self, target: &'static Target, shard: (u32, u32)) -> Result<Entry> {
        let mut case = Case::new(target)?;
        let (part, parts) = case.plan.shard;
        case.plan.shard = (part.saturating_mul(shard.1).saturating_add(shard.0), parts.saturating_mul(shard.1));
        let pool = match &mut self.pool {
            Some(pool) => pool,
            none => none.insert(Pool::start_in(Slots::unused_jobs(self.jobs)?, isolation::unwrapped)?),
        };
        case.search(pool)
    }
}
