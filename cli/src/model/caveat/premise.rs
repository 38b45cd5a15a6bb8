//! The declared facts and the bounds that SAFE rests on, and the line under `assumes:` for each.

use serde::{Deserialize, Serialize};

use super::Caveat;
use crate::model::MAX_CRASHES_IN_A_BODY;

/// A line names at most this many things.
const MOST_NAMES: usize = 6;

/// Something that the search takes on trust. The lines come in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Premise {
    /// The key of this write has kept a call from taking effect.
    Key,
    /// A call of this write lacks what its rule names as the key.
    NoKey,
    /// This tool of the server under test says that it may be repeated.
    IdempotentTool,
    /// This one does not.
    RepeatedTool,
    /// A tool on this wire gave its result later.
    LateResult,
    /// This write has several effects, and no identity that is the same in every run.
    Counted,
    /// This write calls another, and so is not counted.
    Wrapper,
    /// The body of this write speaks with another process, in a protocol that is not read.
    OneStep,
    /// This write comes only after a fault.
    AfterFault,
    /// A refusal of this gate has excused a loss.
    Gate,
    /// This write's payload differs from the baseline's, after a read has given another answer.
    MovedPayload,
    /// This static changed in sites or in `setup`, or `allow` names it, so no crash takes it.
    OutsideStatic,
    /// This thread outlived its worker's crash.
    Survivor,
    /// With no `Drop`, the retry waited for something that the dead worker held.
    FreedLock,
    /// This peer was spoken to outside all sites.
    Traffic,
    /// With no supervisor, a connection that no wire names is not seen.
    OnlyWires,
    /// The fake has answered a read for this host, and no rule says with what.
    EmptyAnswer,
    /// A pipeline on this wire had more commands than became calls.
    Pipeline,
    /// A worker changed a file outside all sites.
    LooseFile,
    /// This peer keeps the real time, while the scenario's clock skips ahead.
    OtherClock,
    /// The scenario went on without waiting any longer for this.
    Guess,
    /// This site was called again and again to no effect, and not every such call got faults.
    Poll,
    /// This write has more file operations than get a crash.
    ManyFileOperations,
    /// One process made calls at the same time.
    CallOrder,
    /// The code reads the date.
    Midnight,
    /// A timer was still set after this much time for background work.
    Overtime,
    /// This write never stops, or is telemetry, and nothing says that it must not repeat.
    Chore,
    /// This part of the end state is not compared.
    Ignored,
    /// There is no boundary on this platform.
    Platform,
    /// How long things are waited for, as a whole clause.
    Waits,
    /// A bound of the search itself, as a whole clause.
    Bound,
}

impl Premise {
    /// This premise, for the thing with this name.
    pub fn of(self, name: impl Into<String>) -> Caveat {
        Caveat::Premise(self, name.into())
    }

    /// Whether an error may rest on it too.
    pub fn bears_on_errors(self) -> bool {
        matches!(self, Self::NoKey | Self::IdempotentTool | Self::RepeatedTool | Self::Platform)
    }

    /// What is assumed of the things with these names, as clauses that follow "assumes".
    pub fn clauses(self, names: &[&str]) -> Vec<String> {
        let (plain, code) = (listed(names, ""), listed(names, "`"));
        vec![match self {
            Self::Key => format!("a key that has been sent before is ignored at {code}"),
            Self::NoKey => format!("a call has no key if it lacks {plain}"),
            Self::IdempotentTool => format!("the claim to be idempotent is meant for {code}"),
            Self::RepeatedTool => format!("a client repeats {code}, even with no `idempotentHint`"),
            Self::LateResult => format!("a tool has worked if it gives its result later, as on {code}"),
            Self::Counted => format!("the number of effects is all that matters at {code}, with no steady `identity`"),
            Self::Wrapper => format!("the inner write is the only effect of {code}"),
            Self::OneStep => format!("the body is one step, such as one statement or one transaction, at {code}"),
            Self::AfterFault => format!("a write that comes only after a fault may be lost: {code}"),
            Self::Gate => format!("a refusal by {code} rightly ends the work on its message"),
            Self::MovedPayload => format!("the payload may follow a read that gives another answer, at {code}"),
            Self::OutsideStatic => format!("a restart loses nothing that matters with {code}"),
            Self::Survivor => format!("a pool in a static owns {plain}, which outlived a crash"),
            Self::FreedLock => "a killed worker's locks and transactions are freed, as a database frees them".into(),
            Self::Traffic => format!("what is sent to {plain} may repeat and be lost, as no site stands for it"),
            Self::OnlyWires => "the program connects to nothing but its wires, as no supervisor sees the rest".into(),
            Self::EmptyAnswer => format!("the fake's empty answers lead the program where those of {code} would"),
            Self::Pipeline => format!("the first commands of a long pipeline stand for the later ones, on {code}"),
            Self::LooseFile => "a change to a file outside all sites may repeat and be lost".into(),
            Self::OtherClock => format!("nothing expires by the real clock that is kept at {plain}"),
            Self::Guess => format!("it does no harm to go on, after some real time, without {plain}"),
            Self::Poll => format!("the first calls of a poll stand for the later ones, at {code}"),
            Self::ManyFileOperations => {
                format!("a crash after the first {MAX_CRASHES_IN_A_BODY} file operations shows nothing new at {code}")
            }
            Self::CallOrder => "the order of the calls that one process makes at once does not matter".into(),
            Self::Midnight => "a new day does no more harm after several faults than after one".into(),
            Self::Overtime => format!("background work does nothing new after {plain}"),
            Self::Chore => format!("what never stops, or only reports, may repeat and be skipped: {code}"),
            Self::Ignored => format!("the end state may differ in {code}"),
            Self::Platform => {
                "nothing depends on `std`'s clocks, sleeps or random numbers, on guards that reach files \
                               or sockets, or on statics, none of which retrial controls on this platform"
                    .into()
            }
            Self::Waits | Self::Bound => return names.iter().map(|clause| (*clause).to_owned()).collect(),
        }]
    }
}

/// Such as "a, b and c", with each name between `quote`s.
fn listed(names: &[&str], quote: &str) -> String {
    let mut shown: Vec<String> = names.iter().take(MOST_NAMES).map(|name| format!("{quote}{name}{quote}")).collect();
    shown.extend((names.len() > MOST_NAMES).then(|| format!("{} more", names.len() - MOST_NAMES)));
    let last = shown.pop().unwrap_or_default();
    if shown.is_empty() { last } else { format!("{} and {last}", shown.join(", ")) }
}
