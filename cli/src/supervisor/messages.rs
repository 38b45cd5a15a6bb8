//! What is said to the supervisor and by it: one JSON value to a line.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A process that retrial has started and all its descendants, by the id of that process.
pub(crate) type Family = i32;

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Check,
    /// Take the next child of the thread with this id, and treat its family's connections so.
    Follow(i32, Option<Capture>),
    /// Where the connection was meant to go that this caller has made to the capture with this port.
    Origin(u16, Caller),
    Unfollow,
    SetWallClock(Start),
    Hold(Duration),
    Flow,
    Advance {
        now: Duration,
        leap: Duration,
    },
    Fire,
    Look {
        limit: Duration,
        own: Vec<Endpoint>,
    },
    Listeners,
    IsAlive(Family),
    Kill(Family),
    Release,
    Share(String),
    /// The answer says whether the supervisor ends.
    Leave,
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).expect("these types have only text for keys");
    line.push(b'\n');
    line
}

/// What the wall clock is to read.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Start {
    /// The real time, or this Unix time if it is later. From then on it never falls behind the real time.
    Today(Duration),
    /// This Unix time.
    At(Duration),
}

/// How the supervised clocks follow from the real monotonic one. All times are in nanoseconds.
///
/// A held clock creeps on, so that two readings differ and a loop that waits for the next millisecond ends.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Dial {
    /// What is added to the real time. Its lowest three bits say how often that is halved first, so that one store
    /// changes both.
    pub monotonic: i64,
    /// What the wall clock is ahead of the supervised monotonic clock.
    pub wall: i64,
    /// What it is at least ahead of the real one.
    pub floor: i64,
}

impl Dial {
    pub fn monotonic_at(self, real: i64) -> i64 {
        (real >> (self.monotonic & 7)) + self.monotonic
    }

    pub fn wall_at(self, real: i64) -> i64 {
        (self.monotonic_at(real) + self.wall).max(real + self.floor)
    }
}

/// Where a socket listens, or what it connects to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Endpoint {
    /// A port of this machine.
    Port(u16),
    Remote(SocketAddr),
    /// A Unix socket, by the device and the inode of its file, or by its abstract name.
    File(u64, u64),
    Name(Vec<u8>),
}

impl Endpoint {
    pub fn of_ip(address: SocketAddr) -> Self {
        let ip = address.ip().to_canonical();
        if ip.is_loopback() || ip.is_unspecified() { Self::Port(address.port()) } else { Self::Remote(address) }
    }

    /// That of a Unix socket's `name`, which if it is a relative path starts from `folder`.
    #[cfg(unix)]
    pub fn of_unix(name: &[u8], folder: &std::path::Path) -> Self {
        use std::os::unix::ffi::OsStrExt;
        use std::os::unix::fs::MetadataExt;

        let path = name.split(|byte| *byte == 0).next().filter(|path| !path.is_empty());
        let file = path.and_then(|path| folder.join(std::ffi::OsStr::from_bytes(path)).metadata().ok());
        file.map_or_else(|| Self::Name(name.to_vec()), |file| Self::File(file.dev(), file.ino()))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Port(port) if *port >= crate::model::FIRST_EPHEMERAL_PORT => f.write_str("a port of this machine"),
            Self::Port(port) => write!(f, "port {port}"),
            Self::Remote(address) => address.fmt(f),
            Self::File(..) | Self::Name(_) => f.write_str("a Unix socket"),
        }
    }
}

/// What becomes of the connections of a family.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Capture {
    /// Those to a public address are refused, and the others are left alone.
    Guard,
    Divert(Diversion),
}

/// Where a family's connections are led. Everything that is meant for another machine is.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Diversion {
    /// The loopback port for TCP, and the abstract name for Unix sockets.
    pub port: u16,
    pub name: String,
    /// The loopback port for name lookups, and for all other UDP that would leave the machine.
    pub resolver: u16,
    /// Whether those to this machine's servers are led there too, but for the `spared` ports.
    pub takes_local: bool,
    pub spared: Vec<u16>,
    /// The local ports that are taken even if nothing listens there.
    pub claimed: Vec<u16>,
    /// The names of files that list trusted certificates, each with the file to open in its place.
    pub trusted: Vec<(String, PathBuf)>,
}

/// Who has connected, as the one who accepts can tell: by the port that it came from, or by its process.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Caller {
    Port(u16),
    Process(i32),
}

/// Where a connection was meant to go.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub place: Place,
    /// The name of the process that listens there, if that is supervised.
    pub server: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Place {
    Local(SocketAddr),
    Remote(SocketAddr),
    File(PathBuf),
}

/// The supervised processes, at one look.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Sight {
    /// Whether every thread seems to sleep.
    pub is_asleep: bool,
    /// Whether they do, and none has run since the look before. If the caller has dealt with all its own
    /// input between the two, nothing can happen until the clock moves or something comes from `outside`.
    pub is_at_rest: bool,
    /// The families that are left, each with the time of its next timer.
    pub families: Vec<(Family, Option<Duration>)>,
    pub listeners: Vec<Endpoint>,
    /// The open connections to processes that are neither supervised nor the caller. Only a rest lists them.
    pub outside: Vec<Connection>,
    /// Where such connections have been made to since the rest before.
    pub visited: Vec<Endpoint>,
    /// Why some process does not keep this clock, if one does not.
    pub escape: Option<String>,
    /// The first address that a [guarded](Capture::Guard) family has been refused.
    pub refused: Option<SocketAddr>,
}

impl Sight {
    /// That of no process.
    pub fn of_nothing() -> Self {
        Self { is_asleep: true, is_at_rest: true, ..Self::default() }
    }

    /// The next timer of the families that `is_meant` picks.
    pub fn next_timer(&self, is_meant: impl Fn(Family) -> bool) -> Option<Duration> {
        self.families.iter().filter(|(family, _)| is_meant(*family)).filter_map(|(_, timer)| *timer).min()
    }
}

/// A connection from a supervised process to one that keeps the real time.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Connection {
    pub to: Endpoint,
    /// How many packets with data have passed. None if the kernel does not say.
    pub traffic: Option<u64>,
    /// Whether the latest is known to have gone out, and so may be a request.
    pub is_unanswered: bool,
}
