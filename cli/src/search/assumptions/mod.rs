//! The table of what a scenario's first run assumes, and of the further runs that put each assumption to the test.
//!
//! A row says when it applies and how it has ended. Only the [driver](driver) changes the findings, and it keeps
//! account of every error that it takes away. What does not count at a contract's edge is never a finding in the first place.

mod corrections;
mod crashes;
mod delays;
mod driver;
mod midnight;
mod one_process;
mod order;
mod right_runs;
mod statics;
mod streaks;

use self::driver::Test;
pub use self::driver::carry_out;
pub use self::right_runs::RightRuns;
pub(super) use self::statics::process_memory;
pub use self::streaks::GIVING_UP;
use super::{Outcome, Shown, Trial};
use crate::model::{Caveat, Gap, Key, Stop, Variant};

/// One row of the table.
struct Assumption {
    /// What `allow = [not_searched(..)]` calls it.
    name: &'static str,
    tier: Tier,
    /// The variant in which to test it, if the scenario's runs so far rely on it.
    trigger: fn(&Test<'_, '_>, &Trial) -> Option<Variant>,
    /// Runs that variant, and says what has come of it.
    test: fn(&mut Test<'_, '_>, &Trial, Variant) -> End,
    /// Why an error does not count that it withdraws, or that only its own runs show.
    reason: &'static str,
}

/// The runs that a row makes are themselves put through the rows of the earlier tiers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    /// A run is right if it is like some run with no fault, which need not be the baseline.
    RightRuns,
    /// A finding may come of a shortcut of the simulation's, and a run that is closer to production tells.
    Corrections,
    /// A run may have gone well only because one process makes things easier than they are in production.
    Experiments,
    /// An error depends on a fact that only the user knows. These make no run.
    Conditions,
}

/// What has become of an assumption.
enum End {
    /// It made no difference.
    Held,
    /// It made a difference, and these findings tell of it. They take the place of those that they stand for.
    Broken(Vec<Shown>),
    /// The findings with these keys came of it. The closer run's take their place, and the search goes on from that.
    Withdrawn { keys: Vec<Key>, instead: Vec<Shown>, closer: Option<Box<Outcome>> },
    /// Its run came to nothing, which the verdict accounts for in this way.
    Untested(Caveat),
}

const TABLE: [Assumption; 21] = [
    Assumption {
        name: "first_answers",
        tier: Tier::RightRuns,
        trigger: right_runs::has_other_answer,
        test: right_runs::compare_with_answers,
        reason: "the run is like one with no fault and the same answers of `choose`",
    },
    Assumption {
        name: "first_order",
        tier: Tier::RightRuns,
        trigger: right_runs::has_diverged_in_any_order,
        test: right_runs::compare_with_orders,
        reason: "some order of the messages leaves that end state with no fault",
    },
    Assumption {
        name: "giving_up",
        tier: Tier::RightRuns,
        trigger: streaks::has_outlasted_retries,
        test: streaks::excuse,
        reason: GIVING_UP,
    },
    Assumption {
        name: "unwinding",
        tier: Tier::Corrections,
        trigger: crashes::has_died_of_crash,
        test: corrections::rerun,
        reason: "it came of unwinding the threads of a crashed worker, which a real kill does not do",
    },
    Assumption {
        name: "guards",
        tier: Tier::Corrections,
        trigger: crashes::has_run_guards,
        test: crashes::skip_guards,
        reason: "it came of a `Drop` that ran in the simulated crash, and a real kill runs none",
    },
    Assumption {
        name: "stale_statics",
        tier: Tier::Corrections,
        trigger: statics::may_be_spoilt,
        test: statics::renew,
        reason: "it came of a static that a stopped worker left behind, and a new process has its own",
    },
    Assumption {
        name: "dead_threads",
        tier: Tier::Corrections,
        trigger: crashes::may_need_dead_thread,
        test: corrections::rerun,
        reason: "it came of a dead thread that a static kept, and a new process starts its own",
    },
    Assumption {
        name: "closed_connections",
        tier: Tier::Corrections,
        trigger: crashes::may_need_closed_connection,
        test: corrections::rerun,
        reason: "it came of a closed connection that a static kept, and a new process opens its own",
    },
    Assumption {
        name: "real_clock",
        tier: Tier::Corrections,
        trigger: corrections::has_other_clock,
        test: corrections::blame_other_clock,
        reason: "",
    },
    Assumption {
        name: "quiet",
        tier: Tier::Corrections,
        trigger: corrections::was_hasty,
        test: corrections::wait_in_full,
        reason: "background work put it right, once that had the whole of `quiet`",
    },
    Assumption {
        name: "process_memory",
        tier: Tier::Experiments,
        trigger: statics::shares_memory,
        test: statics::lose,
        reason: "it came of giving each worker its own copy of only some of the statics, or made code panic or hang",
    },
    Assumption {
        name: "settings",
        tier: Tier::Experiments,
        trigger: statics::shares_doubtful_statics,
        test: statics::lose,
        reason: "it came of taking away a static that may hold a setting or a fake",
    },
    Assumption {
        name: "cleanup_on_crash",
        tier: Tier::Experiments,
        trigger: crashes::has_dropped,
        test: crashes::drop_nothing,
        reason: "it came of waiting for a lock or a transaction that a real kill would have freed",
    },
    Assumption {
        name: "one_process",
        tier: Tier::Experiments,
        trigger: one_process::could_share,
        test: one_process::share,
        reason: "",
    },
    Assumption {
        name: "shorter_streaks",
        tier: Tier::Experiments,
        trigger: streaks::is_counted,
        test: streaks::shorten,
        reason: "",
    },
    Assumption {
        name: "midnight",
        tier: Tier::Experiments,
        trigger: midnight::has_read_date,
        test: midnight::cross,
        reason: "it came of a clock that leapt by hours or was set to another year, and not of one midnight",
    },
    Assumption {
        name: "early_redelivery",
        tier: Tier::Experiments,
        trigger: delays::may_come_early,
        test: delays::redeliver_early,
        reason: "",
    },
    Assumption {
        name: "late_redelivery",
        tier: Tier::Experiments,
        trigger: delays::may_come_late,
        test: delays::redeliver_late,
        reason: "it came of running every timer for an hour",
    },
    Assumption {
        name: "long_stall",
        tier: Tier::Experiments,
        trigger: delays::may_stall_longer,
        test: delays::stall_longer,
        reason: "it came of running every timer for an hour",
    },
    Assumption {
        name: "variant",
        tier: Tier::Conditions,
        trigger: |test, _| Some(test.scenario.variant.clone()).filter(|variant| !variant.is_usual()),
        test: read_variant,
        reason: "",
    },
    Assumption {
        name: "message_order",
        tier: Tier::Conditions,
        trigger: order::is_undeclared,
        test: order::blame_order,
        reason: "",
    },
];

/// A scenario that names its variant gets the conditions that the search makes of a run in that variant.
fn read_variant(test: &mut Test<'_, '_>, trial: &Trial, variant: Variant) -> End {
    End::Broken(match &variant.own_statics {
        _ if variant.drops_nothing => crashes::conditions(test, trial),
        Some(own) => statics::condition(test, trial, own).into_iter().collect(),
        None if variant.first_redelivery > Some(test.options().gap()) && test.options().redeliver_after.is_none() => {
            delays::late_redelivery(test, trial).into_iter().collect()
        }
        None => Vec::new(),
    })
}

impl End {
    fn of(findings: Vec<Shown>) -> Self {
        if findings.is_empty() { Self::Held } else { Self::Broken(findings) }
    }

    /// The end of the row of `test`, whose `run` in this variant has shown nothing that counts, and has not ended well.
    fn untested(test: &Test<'_, '_>, run: &Trial, variant: &impl ToString) -> Self {
        let first_error = run.findings.iter().find(|it| it.finding.is_error()).map(|it| &it.finding.message);
        let how = match (&run.outcome.stop, first_error) {
            (Some(Stop::Failed(why)), _) | (_, Some(why)) => format!("went wrong in itself: {why}"),
            _ => "did not end".to_owned(),
        };
        let variant = variant.to_string().trim_start_matches(',').to_owned();
        Self::Untested(Gap::Untested { assumption: test.name().to_owned(), variant, how }.into())
    }
}
