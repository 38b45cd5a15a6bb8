//! The parts of a search that could not be done, and the condition that each becomes.

use serde::{Deserialize, Serialize};

use crate::model::{Code, Finding, Subject};

/// A part of the search that could not be done.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Gap {
    /// With no fault, nothing came through the wire with this variable.
    UnusedWire(String),
    /// No read or write was called, so faults came only between messages.
    NoSite,
    /// This eventually consistent read was called again for one message, with other arguments.
    NeverStale(String),
    /// This batch declares `rejected`, and has rejected nothing.
    NeverRejected(String),
    /// The `choose` with this name was called before anything is faulted.
    ChoiceInSetup(String),
    /// No fault can build the error type of this read.
    UnbuildableError { site: String, error_type: String },
    /// The time ran out with this many scenarios left that run under any number of scenarios.
    OutOfTime(u64),
    /// The wire with this variable carried something that could not be split into calls.
    Unread { wire: String, what: String },
    /// The store with this name was written to, and is no part of the end state.
    UnreadStore(String),
    /// This write never stops, must not repeat, and has no identity.
    Endless(String),
    /// This peer was asked to go by its own clock, which is the real one, and time was skipped after that.
    OtherClock(String),
    /// Time had to pass for processes that have no supervisor, for this reason.
    NoSupervisor(String),
    /// The second worker failed to start with this text, although no fault was in its way.
    NoSecondWorker(String),
    /// This was still under way when the scenario stopped waiting for it in real time.
    StillAtWork(String),
    /// Some statics of the user's crates may not have been found in the binary, for this reason.
    UnseenStatics(String),
    /// The run that was to test the assumption with this name came to nothing, in this way.
    Untested { assumption: String, variant: String, how: String },
}

impl Gap {
    /// What is [still at work](Self::StillAtWork) if a reply has not come in time.
    pub const AWAITS_REPLY: &str = "work that waits for a reply from another process";

    /// Whether only the whole search can tell that it is one, as another run or the plan may close it.
    pub fn is_of_whole_search(&self) -> bool {
        matches!(
            self,
            Self::UnusedWire(_)
                | Self::UnreadStore(_)
                | Self::NeverStale(_)
                | Self::NeverRejected(_)
                | Self::ChoiceInSetup(_)
                | Self::UnbuildableError { .. }
        )
    }

    /// Its condition, under the name by which `allow` accepts it.
    pub fn condition(&self) -> Finding {
        let (part, claim, help, fact): (&str, String, &str, &str) = match self {
            Self::UnusedWire(wire) => (
                wire,
                format!("the program has no use for `{wire}`, as nothing came through it in any scenario"),
                "see that the program takes its address from that variable, and that the messages lead to a call",
                "If only other inputs use it",
            ),
            Self::NoSite => (
                "sites",
                "nothing can come between the steps of a delivery, as it called no read or write".to_owned(),
                "annotate the calls that it makes, or for a program, give it a wire for each service that it uses",
                "If only repeated messages matter",
            ),
            Self::NeverStale(site) => (
                site,
                format!("a stale answer of `{site}` does no harm, as none could be given: its arguments never repeat"),
                "if an argument is a fake that changes, pass it as `self`",
                "If every attempt asks something new",
            ),
            Self::NeverRejected(site) => (
                site,
                format!("`{site}` never rejects an entry, as what follows that was not searched"),
                "only the fake can build such a reply: have it ask `retrial::choose` whether to accept each entry",
                "If another target covers that",
            ),
            Self::ChoiceInSetup(name) => (
                name,
                format!("the other answers of `choose({name:?}, ..)` do no harm, as it was called by `setup`"),
                "call it where the fake answers",
                "If only its first answer matters",
            ),
            Self::UnbuildableError { site, error_type } => (
                site,
                format!("`{site}` never fails, as no fault can build its error `{error_type}`"),
                Self::BUILD_THE_ERROR,
                "If it cannot fail",
            ),
            Self::OutOfTime(left) => (
                "budget",
                format!("the single faults that `--budget` left no time for do no harm, and those are {left}"),
                "raise `--budget`, or give `--max-scenarios` in its place, under which every single fault runs",
                "If another run covers them",
            ),
            Self::Unread { wire, what } => (
                &format!("{wire}::unread"),
                format!("{what} on `{wire}` may repeat and be lost, as its effects could not be counted"),
                "set the client to the plain form of its protocol for the test",
                "If it changes nothing that matters",
            ),
            Self::UnreadStore(store) => (
                store,
                format!("nothing is doubled or lost in `{store}`, as what that holds could not be compared"),
                "give the target a `state` command that prints what matters there. If it is PostgreSQL or Redis, a wire with \
                 no `upstream` gives each scenario its own, which is compared",
                "If the other wires show all that matters, as with a broker",
            ),
            Self::Endless(site) => (
                site,
                format!("`{site}` may repeat and be lost, as it never stops, and so its effects cannot be counted"),
                "give it an `identity` that is the same in every run, or if it is a heartbeat, declare `may_repeat` and \
                 `may_skip`",
                "If it has nothing to do with the messages",
            ),
            Self::OtherClock(peer) => (
                peer,
                format!(
                    "nothing is decided by the clock of {peer}, which keeps the real time while the scenario's skips"
                ),
                "have retrial start that server: give its wire no `upstream`, or call `Database::start` or `Redis::start` \
                 in `setup`. Or wait in real time, with `clock = \"real\"`",
                "If what expires there does not matter",
            ),
            Self::NoSupervisor(reason) => (
                "supervisor",
                format!("no other process needs time to pass, as retrial cannot move their clocks: {reason}"),
                "run it on Linux where ptrace is allowed. Or say `clock = \"real\"`, and set `redeliver_after` and `latency` \
                 above the longest lease",
                "If none has a lease, a backoff or a timeout",
            ),
            Self::NoSecondWorker(failure) => (
                "second_worker",
                format!("two workers never run at once, as the second one failed to start with `{failure}`"),
                "give each worker what it needs for itself, such as a port that the system picks",
                "If production has only one",
            ),
            Self::StillAtWork(what) => (
                "background_work",
                format!("{what} does nothing more that matters, as it was still under way when the scenario ended"),
                "have retrial start the server that it waits for, so that the wait takes no real time. Or let it end \
                 sooner, or raise `--timeout`",
                "If it has nothing to do with the messages",
            ),
            Self::UnseenStatics(reason) => (
                "statics",
                format!("nothing that matters is kept in a static that was not found, as {reason}"),
                "build the harness with cargo, and do not strip it",
                "If all memory is built in `boot`",
            ),
            Self::Untested { assumption, variant, how } => (
                assumption,
                format!("the variant `{variant}` would do no harm, as the run that was to show it {how}"),
                "add the variant to the scenario of the rerun line to see that run, and let it come to its end",
                "If you have checked that in another way",
            ),
        };
        let code = if matches!(self, Self::OtherClock(_) | Self::NoSupervisor(_)) {
            Code::RealClock
        } else {
            Code::NotSearched
        };
        let condition = Finding::condition(code, format!("safe only if {claim}"));
        Finding { subject: Subject::Names(vec![part.to_owned()]), ..condition }
            .detail("part", part)
            .help(help)
            .accept_if(fact)
    }

    /// The help for an error type that no fault can build.
    pub const BUILD_THE_ERROR: &str = "add `fault = |fault| ...` to the site, implement `From<retrial::Fault>` for the \
        error, or if it is reqwest's, turn on the feature `reqwest` for 0.13 or `reqwest-0-12` for 0.12";
}
