//! The steps that every harness knows, and what each of them means.

use std::collections::BTreeSet;
use std::time::Duration;

use retrial::__engine::registry::Registry;
use retrial::ErrorClass;
use serde::{Deserialize, Serialize};

use super::listed;
use crate::error::{Error, Result};
use crate::model::{BAD_STATUSES, Code, Detail, FaultKind, Scenario, Side, Site, SiteKind, message_place};
use crate::select;

/// What a built-in pattern stands for. Its arguments are in the step.
#[derive(Clone, Copy)]
pub(super) enum Builtin {
    Target,
    Fault {
        kind: FaultKind,
        side: Side,
        calls: Calls,
    },
    /// A fault of a message's first delivery.
    MessageFault {
        kind: FaultKind,
        is_numbered: bool,
    },
    Faults,
    Delivered {
        is_numbered: bool,
        times: Times,
    },
    DeliveredConcurrently {
        is_numbered: bool,
    },
    Search,
    Count(Counted, Times),
    Safe,
    Reports,
}

/// Which calls a fault is pinned to.
#[derive(Clone, Copy)]
pub(super) enum Calls {
    First,
    Nth,
    FirstN,
    Always,
}

/// A number that the wording gives, or else None for the step's last argument.
type Times = Option<u32>;

/// What a `Then` counts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Counted {
    Effects,
    Calls,
}

/// A built-in step, with its arguments read and its names looked up.
pub(super) enum Meaning {
    Target(&'static crate::model::Target),
    Pins(Vec<crate::model::Step>),
    /// A message, and the faults of its delivery.
    Delivery(u32, Option<crate::model::Step>),
    Search,
    Count(Counted, usize),
    Safe,
    Reports(Code),
}

const FAULTS: [(&str, FaultKind, Side); 19] = [
    ("{string} is refused", FaultKind::Refusal, Side::Before),
    ("{string} is refused with a {word} error", FaultKind::Refusal, Side::Before),
    ("{string} times out", FaultKind::Timeout, Side::Before),
    ("{string} loses its acknowledg(e)ment", FaultKind::LostAcknowledgement, Side::Before),
    ("{string} lands late", FaultKind::LateWrite, Side::Before),
    ("{string} is stale", FaultKind::StaleRead, Side::Before),
    ("{string} stalls", FaultKind::Latency, Side::Before),
    ("{string} stalls for {word}", FaultKind::Latency, Side::Before),
    ("{string} stalls for {int} {word}", FaultKind::Latency, Side::Before),
    ("{string} chooses {string}", FaultKind::Choose, Side::Before),
    ("the worker crashes before {string}", FaultKind::Crash, Side::Before),
    ("the worker crashes after {string}", FaultKind::Crash, Side::After),
    ("the delivery is cancelled before {string}", FaultKind::Cancellation, Side::Before),
    ("the delivery is cancelled after {string}", FaultKind::Cancellation, Side::After),
    ("the worker crashes during {string}", FaultKind::Crash, Side::During(1)),
    ("the worker is shut down at {string}", FaultKind::Shutdown, Side::Before),
    ("{string} has an outage", FaultKind::Outage, Side::Before),
    ("{string} answers with status {int}", FaultKind::BadStatus, Side::Before),
    ("{string} is overtaken", FaultKind::Race, Side::Before),
];
const MESSAGE_FAULTS: [(&str, FaultKind); 3] = [
    (" comes after the later ones", FaultKind::Reorder),
    (" overlaps the later ones", FaultKind::Overlap),
    (" meets a skewed clock", FaultKind::ClockSkew),
];
const CALLS: [(&str, Calls); 4] = [
    ("", Calls::First),
    (" on call {int}", Calls::Nth),
    (" for the first {int} call(s)", Calls::FirstN),
    (" always", Calls::Always),
];
const TIMES: [(&str, Times); 3] = [(" {int} time(s)", None), (" once", Some(1)), (" twice", Some(2))];

/// Every pattern.
pub(super) fn all() -> Vec<(String, Builtin)> {
    let mut all = Vec::new();
    let mut add = |start: &str, end: &str, builtin| all.push((format!("{start}{end}"), builtin));
    add("the target {string}", "", Builtin::Target);
    for (fault, kind, side) in FAULTS {
        for (words, calls) in CALLS {
            add(fault, words, Builtin::Fault { kind, side, calls });
        }
        if let Some(verb) = fault.strip_prefix("{string} ") {
            let start = if verb.starts_with("is ") { "{string} is always " } else { "{string} always " };
            add(start, verb.trim_start_matches("is "), Builtin::Fault { kind, side, calls: Calls::Always });
        }
    }
    add("the faults {string}", "", Builtin::Faults);
    for (start, is_numbered) in [("the message is delivered", false), ("message {int} is delivered", true)] {
        for (words, times) in [("", Some(1))].into_iter().chain(TIMES) {
            add(start, words, Builtin::Delivered { is_numbered, times });
        }
        add(start, " concurrently", Builtin::DeliveredConcurrently { is_numbered });
    }
    for (start, is_numbered) in [("the message", false), ("message {int}", true)] {
        for (words, kind) in MESSAGE_FAULTS {
            add(start, words, Builtin::MessageFault { kind, is_numbered });
        }
    }
    add("every fault is tried", "", Builtin::Search);
    for (start, counted) in [("{string} takes effect", Counted::Effects), ("{string} is called", Counted::Calls)] {
        for (words, times) in TIMES {
            add(start, words, Builtin::Count(counted, times));
        }
    }
    add("the run is safe", "", Builtin::Safe);
    add("the run reports {string}", "", Builtin::Reports);
    all
}

impl Builtin {
    /// Whether a suite's own step in the same words wins over it, so that the suites which have one keep working.
    pub fn yields_to_own_step(self) -> bool {
        use FaultKind::{BadStatus, Outage, Race, Shutdown};
        matches!(
            self,
            Self::MessageFault { .. }
                | Self::Fault { kind: BadStatus | Outage | Race | Shutdown, .. }
                | Self::Fault { side: Side::During(_), .. }
        )
    }

    pub fn read(self, args: &[String]) -> Result<Meaning> {
        let last = |least| number(&args[args.len() - 1], least);
        let message = |is_numbered| if is_numbered { number(&args[0], 1) } else { Ok(1) };
        Ok(match self {
            Self::Target => Meaning::Target(select::target(&args[0])?),
            Self::Fault { kind, side, calls } => {
                let (first, last, args) = match calls {
                    Calls::First => (1, 1, args),
                    Calls::Nth => (last(1)?, last(1)?, &args[..args.len() - 1]),
                    Calls::FirstN => (1, last(1)?, &args[..args.len() - 1]),
                    Calls::Always => (1, crate::model::Step::ALWAYS, args),
                };
                let place = if kind == FaultKind::Choose { args[0].clone() } else { faulted_site(&args[0])? };
                let detail = detail(kind, &args[1..].join(" "))?;
                Meaning::Pins(vec![crate::model::Step { kind, place, first, last, side, detail }])
            }
            Self::MessageFault { kind, is_numbered } => {
                Meaning::Pins(vec![crate::model::Step::new(kind, message_place(message(is_numbered)?), 1)])
            }
            Self::Faults => {
                let misread = |cause| Error::new(cause, "write them as for `--scenario`");
                let scenario: Scenario = args[0].parse().map_err(misread)?;
                if !scenario.variant.is_usual() {
                    return Err(Error::new("a step cannot pin a variant", "give only the faults"));
                }
                select::check_sites(&scenario)?;
                Meaning::Pins(scenario.steps)
            }
            Self::Delivered { is_numbered, times } => {
                let (message, again) = (message(is_numbered)?, times.map_or_else(|| last(1), Ok)? - 1);
                let duplicate = crate::model::Step::new(FaultKind::DuplicateDelivery, message_place(message), 1);
                Meaning::Delivery(message, (again > 0).then_some(crate::model::Step { last: again, ..duplicate }))
            }
            Self::DeliveredConcurrently { is_numbered } => {
                let message = message(is_numbered)?;
                let race = crate::model::Step::new(FaultKind::ConcurrentDelivery, message_place(message), 1);
                Meaning::Delivery(message, Some(race))
            }
            Self::Search => Meaning::Search,
            Self::Count(counted, times) => {
                counted.sites(&args[0])?;
                Meaning::Count(counted, times.map_or_else(|| last(0), Ok)? as usize)
            }
            Self::Safe => Meaning::Safe,
            Self::Reports => Meaning::Reports(Code::from_name(&args[0]).ok_or_else(|| {
                Error::new(format!("`{}` is no finding", args[0]), format!("the codes are {}", listed(Code::ALL)))
            })?),
        })
    }
}

impl Counted {
    /// The sites whose calls or effects go by `name`. There is at least one.
    pub fn sites(self, name: &str) -> Result<Vec<&'static Site>> {
        if self == Self::Calls {
            return one_name(name, sites_called(name, "site", |site| site.kind != SiteKind::Event)?);
        }
        let is_write = |site: &Site| site.kind == SiteKind::Write;
        let fits = |site: &&Site| is_write(site) && (site.is_called(name) || site.makes_effect(name));
        let is_exact = |site: &&Site| site.name == name || site.effect == name;
        let found: Vec<_> = sites().filter(fits).collect();
        match found.first() {
            None => sites_called(name, "write", is_write),
            Some(_) if found.iter().any(is_exact) => Ok(found.into_iter().filter(is_exact).collect()),
            Some(first) if found.iter().all(|site| site.effect == first.effect) => Ok(found),
            Some(_) => one_name(name, found),
        }
    }
}

fn sites() -> impl Iterator<Item = &'static Site> {
    Registry::get().sites.iter().map(|site| &**site)
}

/// The eligible sites whose path ends in `name`. There is at least one.
fn sites_called(name: &str, noun: &str, is_eligible: fn(&Site) -> bool) -> Result<Vec<&'static Site>> {
    let (found, others): (Vec<_>, Vec<_>) =
        sites().filter(|site| site.is_called(name)).partition(|site| is_eligible(site));
    if !found.is_empty() {
        return Ok(found);
    }
    let cause = match others.first() {
        Some(other) => format!("`{name}` is no {noun}: its site is of the kind `{}`", other.kind),
        None => format!("there is no site `{name}`"),
    };
    Err(Error::new(
        cause,
        crate::text::near(name, sites().filter(|site| is_eligible(site)).map(|site| site.name.as_str())),
    ))
}

/// Those of `found` that have exactly this name, or else all of them if they share one.
fn one_name(name: &str, mut found: Vec<&'static Site>) -> Result<Vec<&'static Site>> {
    let names: BTreeSet<&str> = found.iter().map(|site| site.name.as_str()).collect();
    if names.contains(name) {
        found.retain(|site| site.name == name);
    } else if names.len() > 1 {
        let cause = format!("`{name}` matches {} sites", names.len());
        return Err(Error::new(cause, format!("name one of {}", listed(names))));
    }
    Ok(found)
}

/// The name that scenarios know a site by, from any end of its path.
fn faulted_site(name: &str) -> Result<String> {
    let found = sites_called(name, "read or write", |site| site.kind.touches_world())?;
    Ok(one_name(name, found)?[0].name.clone())
}

fn detail(kind: FaultKind, text: &str) -> Result<Detail> {
    let is_usable = |delay: &Duration| delay.as_secs() <= u32::MAX.into();
    let no_delay = || Error::new(format!("`{text}` is no length of time"), "write it like `30s` or `2 minutes`");
    let no_class = || Error::new(format!("`{text}` is no class of error"), format!("use {}", listed(ErrorClass::ALL)));
    match kind {
        FaultKind::Choose => Ok(Detail::Label(text.to_owned())),
        _ if text.is_empty() => Ok(Detail::None),
        FaultKind::Latency => {
            humantime::parse_duration(text).ok().filter(is_usable).map(Detail::Delay).ok_or_else(no_delay)
        }
        FaultKind::BadStatus => {
            let status = text.parse().ok().filter(|status| BAD_STATUSES.contains(status));
            let remedy = "use 429 or 503, which have no effect, or 502 or 504, which come after it";
            status
                .map(Detail::Status)
                .ok_or_else(|| Error::new(format!("`{text}` is no status of `bad_status`"), remedy))
        }
        _ => ErrorClass::from_name(text).map(Detail::Class).ok_or_else(no_class),
    }
}

fn number(text: &str, least: u32) -> Result<u32> {
    let number = text.parse().ok().filter(|number| (least..u32::MAX).contains(number));
    number
        .ok_or_else(|| Error::new(format!("`{text}` is out of range"), format!("give a whole number from {least} on")))
}
