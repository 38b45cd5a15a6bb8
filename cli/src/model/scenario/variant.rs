//! Variants of a scenario, and the words that stand for them after its steps, such as `no_drop`.

use std::fmt;
use std::time::{Duration, UNIX_EPOCH};

use super::text::{Escaped, Length, parse_length, unescape};

/// One process cannot be true to life in every respect at once. This says in which respects a run is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Variant {
    /// What the wall clock reads.
    pub wall_clock: WallClock,
    /// Whether a thread counts as panicking while a crash unwinds it. Its `Mutex`es are poisoned then.
    pub crash_is_panic: bool,
    /// Whether a crash stops the worker's threads where they are. Their locks stay taken then.
    pub drops_nothing: bool,
    /// Whether the threads that a crashed worker has started get errors at its sites, rather than being unwound.
    pub spares_threads: bool,
    /// Whether a connection that something still holds after a crash stays open.
    pub spares_connections: bool,
    /// Whether the second worker's messages go to the first one's process.
    pub is_one_process: bool,
    /// The statics of which each worker has a copy of its own, and loses it in a crash.
    pub own_statics: Option<OwnStatics>,
    /// How long each message waits for its first redelivery, if not for as long as usual.
    pub first_redelivery: Option<Duration>,
}

/// The statics that are each worker's own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OwnStatics {
    /// Their paths.
    pub names: Vec<String>,
    /// Whether a further worker starts with them as `setup` left them, rather than as they were before it.
    pub keeps_setup: bool,
}

/// What `SystemTime::now` gives in a scenario.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum WallClock {
    /// The real time at the start, and from then on it follows the scenario.
    #[default]
    Ahead,
    /// It follows the scenario, from this long before the real time.
    Behind(Duration),
    /// The same, from this long after it.
    Later(Duration),
    /// It follows the scenario from the Unix time `start`, and leaps on by `leap` once the scenario has run for
    /// `leap_at`. So does `retrial::clock::now`.
    Set { start: Duration, leap_at: Duration, leap: Duration },
}

impl WallClock {
    /// The Unix time at which it starts, if the real one is `now`.
    pub fn start(self, now: Duration) -> Duration {
        match self {
            Self::Ahead => now,
            Self::Behind(length) => now - length.min(now / 2),
            Self::Later(length) => now + length.min(now),
            Self::Set { start, .. } => start,
        }
    }

    /// How far it has leapt once the scenario has run for `elapsed`.
    pub fn leap(self, elapsed: Duration) -> Duration {
        match self {
            Self::Set { leap_at, leap, .. } if elapsed >= leap_at => leap,
            _ => Duration::ZERO,
        }
    }
}

impl Variant {
    /// Whether it is the one in which the search first runs every scenario.
    pub fn is_usual(&self) -> bool {
        *self == Self::default()
    }

    fn switches(&mut self) -> [(&'static str, &mut bool); 5] {
        [
            ("no_drop", &mut self.drops_nothing),
            ("crash_as_panic", &mut self.crash_is_panic),
            ("spare_threads", &mut self.spares_threads),
            ("spare_connections", &mut self.spares_connections),
            ("one_process", &mut self.is_one_process),
        ]
    }

    /// Takes in one word. False if it is none of a variant's.
    pub(super) fn read(&mut self, word: &str) -> Result<bool, String> {
        match word.split_once('=') {
            Some((key @ ("own_static" | "blank_static"), name)) => {
                let keeps_setup = key == "own_static";
                let own = self.own_statics.get_or_insert(OwnStatics { names: Vec::new(), keeps_setup });
                if own.keeps_setup != keeps_setup {
                    return Err("a scenario has either `own_static` or `blank_static`, and not both".to_owned());
                }
                own.names.push(unescape(name)?);
            }
            Some(("wall_clock", value)) => {
                let forms = "the wall clock is moved as in `-2m` or `+1h`, or set as in `2030-01-01T00:00:00Z`";
                self.wall_clock = parse_wall_clock(value).ok_or(forms)?;
            }
            Some(("first_redelivery", value)) => {
                self.first_redelivery = Some(parse_length(value).ok_or("write a length, as in `first_redelivery=1s`")?);
            }
            _ => {
                let Some((_, switch)) = self.switches().into_iter().find(|(name, _)| *name == word) else {
                    return Ok(false);
                };
                *switch = true;
            }
        }
        Ok(true)
    }
}

/// Reads `+LENGTH`, `-LENGTH`, or `TIME` with perhaps `+LEAP/AT` after it.
fn parse_wall_clock(text: &str) -> Option<WallClock> {
    if let Some(length) = text.strip_prefix('+') {
        return parse_length(length).map(WallClock::Later);
    } else if let Some(length) = text.strip_prefix('-') {
        return parse_length(length).map(WallClock::Behind);
    }
    let (start, leap) = text.split_once('+').unwrap_or((text, "0s/0s"));
    let start = humantime::parse_rfc3339(start).ok()?.duration_since(UNIX_EPOCH).ok()?;
    let (leap, leap_at) = leap.split_once('/')?;
    let leap = parse_length(leap)?;
    Some(WallClock::Set { start, leap, leap_at: if leap.is_zero() { leap } else { parse_length(leap_at)? } })
}

/// Each word, with a comma before it.
impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.clone()
            .switches()
            .into_iter()
            .filter(|(_, is_on)| **is_on)
            .try_for_each(|(name, _)| write!(f, ",{name}"))?;
        if let Some(OwnStatics { names, keeps_setup }) = &self.own_statics {
            let key = if *keeps_setup { "own_static" } else { "blank_static" };
            names.iter().try_for_each(|name| write!(f, ",{key}={}", Escaped(name)))?;
        }
        self.first_redelivery.iter().try_for_each(|length| write!(f, ",first_redelivery={}", Length(*length)))?;
        match self.wall_clock {
            WallClock::Ahead => Ok(()),
            WallClock::Later(length) => write!(f, ",wall_clock=+{}", Length(length)),
            WallClock::Behind(length) => write!(f, ",wall_clock=-{}", Length(length)),
            WallClock::Set { start, leap_at, leap } => {
                write!(f, ",wall_clock={}", humantime::format_rfc3339(UNIX_EPOCH + start))?;
                if leap.is_zero() { Ok(()) } else { write!(f, "+{}/{}", Length(leap), Length(leap_at)) }
            }
        }
    }
}
