//! What a run shows beside its findings, and the verdict must account for.

mod gap;
mod premise;

use serde::{Deserialize, Serialize};

pub use self::gap::Gap;
pub use self::premise::Premise;

/// A fact about one run that bears on how much its verdict is worth.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Caveat {
    /// A bug could have been missed here, so it becomes the condition `not_searched`.
    Gap(Gap),
    /// SAFE rests on this, for the thing with this name, so it is listed under `assumes:`.
    Premise(Premise, String),
    /// This was seen of the thing with this name, which settles a doubt that other runs raise.
    Sign(Sign, String),
}

/// What one run can show on behalf of the whole search.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Sign {
    /// A request with this route reached a site, in a server of the world's.
    Served,
    /// This wire was connected to.
    Connected,
    /// This batch rejected an entry.
    Rejected,
    /// This peer was spoken to in the body of a site.
    Annotated,
    /// The code under test can tell the classes of this site's injected errors apart.
    Classed,
    /// The code under test read a clock or set a timer. It has no name.
    Timed,
    /// A model gave a tool call that it could have worded otherwise. It has no name.
    #[cfg_attr(not(all(feature = "wire", unix)), allow(dead_code))]
    Worded,
}

impl Sign {
    /// This sign, for the thing with this name.
    pub fn of(self, name: impl Into<String>) -> Caveat {
        Caveat::Sign(self, name.into())
    }
}

impl From<Gap> for Caveat {
    fn from(gap: Gap) -> Self {
        Self::Gap(gap)
    }
}
