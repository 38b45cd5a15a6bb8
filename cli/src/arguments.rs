//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::error::{Error, Result};
use crate::model::{FaultKind, FaultSet, Order, Scenario, Target, TargetOptions};
use crate::search::{Plan, Syntax};
use crate::{back_end, select};

/// Holds the flags for a search that has no command line of its own.
pub(crate) const FLAGS_VARIABLE: &str = "RETRIAL_ARGS";
const MAX_JOBS: usize = 256;

/// Finds out whether an agent, job handler or webhook is safe to retry.
#[derive(Debug, Parser)]
#[command(name = "retrial", version, args_conflicts_with_subcommands = true)]
#[command(after_help = "Exit codes: 0 safe, 1 unsafe or safe only on a condition, 2 no verdict or bad usage.")]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub test: Test,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Search targets for duplicated and lost side effects (the default)
    Test(Test),
    /// Run Gherkin feature files
    #[cfg(feature = "behave")]
    Behave(Behave),
    /// List the targets and sites, with file and line
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Save the trace of one run
    Record {
        /// A target's path, or a unique end of it
        target: String,
        /// Where to save it
        #[arg(long, short, value_name = "FILE", default_value = "trace.json")]
        out: PathBuf,
        /// The faults to inject, such as 'lost_acknowledgement@refund#1'
        #[arg(long, value_name = "TEXT", value_parser = scenario)]
        scenario: Option<Scenario>,
        /// Decides the random numbers
        #[arg(long, value_name = "N", default_value_t = 0)]
        seed: u64,
        #[command(flatten)]
        limit: Limit,
    },
    /// Run a saved trace's scenario again, and compare
    Replay {
        /// The trace
        file: PathBuf,
        #[command(flatten)]
        limit: Limit,
    },
    /// Look for duplicates in a saved trace
    Check {
        /// The trace, saved by retrial or by AgentIdem
        file: PathBuf,
    },
    /// Print the version
    Version,
}

#[derive(Debug, Default, Args)]
pub(crate) struct Test {
    /// A target's path, a unique end of it, or a module [default: all]
    #[arg(value_name = "TARGET")]
    pub targets: Vec<String>,
    #[command(flatten)]
    pub outputs: Outputs,
    #[command(flatten)]
    pub search: Search,
}

#[cfg(feature = "behave")]
#[derive(Debug, Args)]
#[command(mut_arg("scenario", |flag| flag.hide(true)))]
pub(crate) struct Behave {
    /// A feature file, a folder of them, or FILE:LINE for one scenario
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<PathBuf>,
    /// Run only the scenarios whose tags fit, such as '@smoke and not @slow'
    #[arg(long, short, value_name = "EXPRESSION")]
    pub tags: Option<crate::behave::TagExpression>,
    #[command(flatten)]
    pub outputs: Outputs,
    #[command(flatten)]
    pub search: Search,
}

#[derive(Debug, Default, Args)]
pub(crate) struct Outputs {
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,
    /// Save the report as JSON
    #[arg(long, short, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Save the report as JUnit XML, with a test case for each target
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Save the report as one self-contained web page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, Args)]
pub(crate) struct Search {
    /// Inject only these faults
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = fault_name)]
    pub faults: Option<Vec<FaultKind>>,
    /// The most faults in one scenario [default: 2]
    #[arg(long, value_name = "N")]
    pub max_faults: Option<u32>,
    /// The budget for each target. Single faults are searched even beyond it [default: 10000, or 1000 for a program]
    #[arg(long, value_name = "N|all", value_parser = budget)]
    pub max_scenarios: Option<u64>,
    /// The budget for each target in real time, such as 30s. Single faults that it leaves are a condition
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub budget: Option<Duration>,
    /// Run even the scenarios that are equivalent to others
    #[arg(long)]
    pub exhaustive: bool,
    /// Fail on a condition even if the target says `strict = false`
    #[arg(long)]
    pub strict: bool,
    /// Go on to more faults after an error is found
    #[arg(long)]
    pub keep_going: bool,
    /// Decides the random numbers, and picks the sample when the budget does not suffice
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// How many scenarios run at once [default: the number of cores]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Run only the Kth of N parts of each search, such as 1/4
    #[arg(long, value_name = "K/N", value_parser = shard)]
    pub shard: Option<(u32, u32)>,
    #[command(flatten)]
    pub limit: Limit,
    /// Run only this scenario, such as 'lost_acknowledgement@refund#1'
    #[arg(long, value_name = "TEXT", value_parser = scenario)]
    pub scenario: Option<Scenario>,
}

#[derive(Clone, Copy, Debug, Default, Args)]
pub(crate) struct Limit {
    /// The real time after which a scenario counts as hung [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,
}

impl Arguments {
    /// Whether `word` is the name of a command.
    pub fn is_command(word: &str) -> bool {
        word == "help" || Self::command().find_subcommand(word).is_some()
    }
}

impl Limit {
    pub fn of(self, target: &Target) -> Duration {
        self.timeout.unwrap_or(target.options.timeout)
    }
}

impl Search {
    /// What to search in `target`: its own options, overridden by the flags.
    pub fn plan(&self, target: &Target) -> Result<Plan> {
        let options = target.options;
        let mut plan = Plan {
            root: Scenario::default(),
            interleaves: true,
            races: !options.skip_faults.contains(FaultKind::Race),
            faults: self.faults.as_deref().map_or(own_faults(options), FaultSet::of),
            max_faults: self.max_faults.unwrap_or(options.max_faults),
            max_scenarios: self.max_scenarios.or(self.budget.map(most_scenarios_in)).unwrap_or(options.max_scenarios),
            max_time: self.budget,
            pinned: Vec::new(),
            order: options.order,
            is_strict: self.strict || options.strict,
            keep_going: self.keep_going,
            seed: self.seed,
            time_limit: self.limit.of(target),
            // One shard may well be safe while the target is not, which says nothing against an `xfail`.
            shard: self.shard.filter(|_| options.xfail.is_none()).unwrap_or((0, 1)),
            is_exhaustive: self.exhaustive,
            syntax: if back_end::current().is_in_process() { Syntax::Attribute } else { Syntax::Toml },
        };
        if let Some(scenario) = &self.scenario {
            select::check_sites(scenario)?;
            return Ok(Plan {
                root: scenario.clone(),
                interleaves: false,
                races: false,
                max_faults: 0,
                shard: (0, 1),
                ..plan
            });
        }
        for text in options.scenarios {
            let misread = |cause| {
                Error::new(
                    format!("a scenario of `{}` cannot be read: {cause}", target.path),
                    format!("correct it at {}", target.location),
                )
            };
            let scenario = text.parse().map_err(misread)?;
            select::check_sites(&scenario)?;
            plan.pinned.push(scenario);
        }
        Ok(plan)
    }

    /// How many of `target`'s scenarios run at once.
    pub fn jobs(&self, target: &Target) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        self.jobs.map(NonZeroUsize::get).or(target.options.jobs).unwrap_or_else(cores).clamp(1, MAX_JOBS)
    }
}

/// More scenarios than any machine runs in `time`, and few enough that those which wait fit in memory.
fn most_scenarios_in(time: Duration) -> u64 {
    (time.as_secs() + 1) * 20_000
}

/// The faults that a target asks for. One that skips a kind of failure skips the faults that are made of it too.
pub(crate) fn own_faults(options: &TargetOptions) -> FaultSet {
    let skips = |kind| options.skip_faults.contains(kind);
    let implied = FaultSet::NONE
        .with_if(skips(FaultKind::Refusal), FaultKind::Outage)
        .with_if(skips(FaultKind::Refusal), FaultKind::ErrorReply)
        .with_if(skips(FaultKind::Refusal) || skips(FaultKind::LostAcknowledgement), FaultKind::BadStatus)
        .with_if(skips(FaultKind::Refusal) || skips(FaultKind::LostAcknowledgement), FaultKind::Streak)
        .with_if(options.order == Order::Fifo, FaultKind::Reorder)
        .with_if(options.order == Order::Fifo, FaultKind::Overlap);
    options.faults.without(options.skip_faults).without(implied)
}

fn fault_name(name: &str) -> std::result::Result<FaultKind, String> {
    let faults = || FaultKind::ALL.iter().copied().filter(|kind| !kind.is_preemption());
    faults().find(|kind| kind.name() == name.trim()).ok_or_else(|| {
        format!(
            "there is no such fault; the faults are {}",
            faults().map(FaultKind::name).collect::<Vec<_>>().join(", ")
        )
    })
}

fn scenario(text: &str) -> std::result::Result<Scenario, String> {
    // Most likely a shell variable that is not set, which must not turn a search into a run with no fault.
    if text.trim().is_empty() { Err("it is empty; for no fault, write `baseline`".to_owned()) } else { text.parse() }
}

fn budget(text: &str) -> std::result::Result<u64, &'static str> {
    let number = || text.replace('_', "").parse().ok().filter(|number| *number > 0);
    if text == "all" { Ok(u64::MAX) } else { number().ok_or("give a number from 1 on, or `all`") }
}

/// Counts the part from 0.
fn shard(text: &str) -> std::result::Result<(u32, u32), &'static str> {
    let numbers = text.split_once('/').and_then(|(part, parts)| Some((part.parse::<u32>().ok()?, parts.parse().ok()?)));
    let shard = numbers.filter(|(part, parts)| (1..=*parts).contains(part)).map(|(part, parts)| (part - 1, parts));
    shard.ok_or("give which part of how many, from `1/4` to `4/4` for four")
}

fn duration(text: &str) -> std::result::Result<Duration, &'static str> {
    crate::model::parse_length(text)
        .filter(|length| !length.is_zero())
        .ok_or("give a length of time with its unit, such as `30s` or `2m`")
}
