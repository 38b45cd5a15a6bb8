//! Plain data, which every other module builds on. What users' own code needs too is in the `retrial` crate.

mod caveat;
mod finding;
mod hosts;
mod providers;
mod route;
mod run;
mod scenario;
mod server_time;
pub(crate) mod wording;

pub(crate) use retrial::__engine::model::*;
pub(crate) use retrial::__engine::registry::{Order, Target, TargetOptions};

pub(crate) use self::caveat::{Caveat, Gap, Premise, Sign};
pub(crate) use self::finding::{Breach, Finding, Key, Severity, Subject};
pub(crate) use self::hosts::*;
pub(crate) use self::providers::{Habits, HttpRequest};
pub(crate) use self::route::*;
pub(crate) use self::run::*;
pub(crate) use self::scenario::{
    BAD_STATUSES, Detail, ERROR_REPLY, Length, ON_SOCKETS, Offer, OwnStatics, STREAKS, Scenario, Side, Step, Variant,
    WallClock, find_label, message_of_place, message_place, parse_length,
};
pub(crate) use self::server_time::goes_by_server_time;
