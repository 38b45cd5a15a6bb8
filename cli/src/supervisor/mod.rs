//! One clock for all the processes that retrial starts and their descendants, and a say in where they connect. It knows
//! no site.
//!
//! The supervisor is a process that traces them. It can *hold* the clock: their timers then fire only when it is told
//! to, and it can say when all of them wait. Otherwise the clock *flows*, as the real one does. When its [`Supervisor`]
//! goes, however that happens, it kills them all.
#![cfg_attr(not(all(has_supervisor, feature = "wire")), allow(dead_code))]

mod messages;
#[cfg(has_supervisor)]
mod tracer;

use std::io::{BufRead, BufReader, Write};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use serde::de::DeserializeOwned;

pub(crate) use self::messages::Caller;
use self::messages::Request;
pub(crate) use self::messages::{Capture, Connection, Dial, Endpoint, Family, Origin, Sight, Start};
#[cfg(any(has_supervisor, all(feature = "wire", unix)))]
pub(crate) use self::messages::{Diversion, Place};
#[cfg(all(has_supervisor, feature = "wire"))]
pub(crate) use self::tracer::os::unlink_shared_memory;
#[cfg(has_supervisor)]
use self::tracer::{Channel, launch};
#[cfg(not(has_supervisor))]
use self::unsupported::{Channel, launch};

/// The way to a supervisor.
pub(crate) struct Supervisor {
    channel: Mutex<BufReader<Channel>>,
    process: launch::Process,
}

impl Supervisor {
    /// Starts one, whose clock flows. An error says why there can be none.
    pub fn start() -> Result<Self, String> {
        let (channel, process) = launch::start()?;
        let supervisor = Self { channel: Mutex::new(BufReader::new(channel)), process };
        supervisor.try_ask::<Result<(), String>>(&Request::Check).ok_or("it has ended at once")??;
        Ok(supervisor)
    }

    /// Why there can be none here, if there cannot. It tries one on a shell.
    pub fn lack() -> Option<String> {
        let tried = Self::start().and_then(|supervisor| {
            let shell = supervisor.adopt(None, || std::process::Command::new("/bin/sh").args(["-c", ":"]).spawn());
            let _ = shell.map_err(|(_, cause)| cause)?.map(|mut shell| shell.wait());
            Ok(supervisor.look(Duration::ZERO, Vec::new()).escape)
        });
        tried.unwrap_or_else(Some)
    }

    /// Reaches the one that has been [shared](Self::share) under `name`, if there is one.
    pub fn find(name: &str) -> Option<Self> {
        launch::find(name).map(|(channel, process)| Self { channel: Mutex::new(BufReader::new(channel)), process })
    }

    /// Has it and its present families outlive this process, for others to use one after the other. It still ends
    /// with this process's group.
    pub fn share(&self, name: &str) {
        self.ask(&Request::Share(name.to_owned()))
    }

    /// Supervises the process that `spawn` starts, which founds a family. If that cannot be, it gives `spawn` back.
    pub fn adopt<T, F: FnOnce() -> T>(&self, capture: Option<Capture>, spawn: F) -> Result<T, (F, String)> {
        let follow = |thread| self.try_ask(&Request::Follow(thread, capture)).unwrap_or(Err("it has ended".to_owned()));
        if let Err(cause) = self.process.invite(follow) {
            return Err((spawn, cause));
        }
        let own = launch::own_id();
        let spawned = spawn();
        // After a fork, the child comes here too.
        if launch::own_id() == own {
            self.ask::<()>(&Request::Unfollow);
        }
        Ok(spawned)
    }

    /// The same for the process that the process `parent` forks while `fork` runs. It must have one thread.
    pub fn adopt_from<T>(&self, parent: i32, capture: Option<Capture>, fork: impl FnOnce() -> T) -> Option<T> {
        self.try_ask::<Result<(), String>>(&Request::Follow(parent, capture))?.ok()?;
        let forked = fork();
        self.ask::<()>(&Request::Unfollow);
        Some(forked)
    }

    /// Lets the one supervised thread go. False if there are more.
    ///
    /// Its filter stays, so from then on it cannot connect, or wait with a limit. A child that is adopted from it can.
    pub fn release(&self) -> bool {
        self.ask(&Request::Release)
    }

    /// Where `caller` meant to connect, whom a [`Diversion`] with this port has led there. None for a stranger.
    pub fn origin(&self, port: u16, caller: Caller) -> Option<Origin> {
        self.ask(&Request::Origin(port, caller))
    }

    /// Sets the wall clock for a scenario. While a process lives, it can only go on.
    pub fn set_wall_clock(&self, start: Start) -> Dial {
        self.ask(&Request::SetWallClock(start))
    }

    /// Holds the clock. From now on, times are counted so that this instant is `now`.
    pub fn hold(&self, now: Duration) -> Dial {
        self.ask(&Request::Hold(now))
    }

    /// Lets the clock flow again, from where it stands.
    pub fn let_flow(&self) {
        self.ask(&Request::Flow)
    }

    /// Moves the held clock on to `now`, and the wall clock by `leap` more. No timer fires yet.
    pub fn advance(&self, now: Duration, leap: Duration) -> Dial {
        self.ask(&Request::Advance { now, leap })
    }

    /// Fires the timer that has been due the longest, if one is due.
    pub fn fire_timer(&self) {
        self.ask::<bool>(&Request::Fire);
    }

    /// Waits up to `limit` for every thread to sleep. `own` is where the caller listens itself.
    pub fn look(&self, limit: Duration, own: Vec<Endpoint>) -> Sight {
        let escape = || Sight { escape: Some("the supervisor has ended".to_owned()), ..Sight::of_nothing() };
        self.try_ask(&Request::Look { limit, own }).unwrap_or_else(escape)
    }

    /// Where the supervised processes listen.
    pub fn listeners(&self) -> Vec<Endpoint> {
        self.ask(&Request::Listeners)
    }

    /// Whether any process of `family` is left.
    pub fn is_alive(&self, family: Family) -> bool {
        self.ask(&Request::IsAlive(family))
    }

    /// Kills every process of `family`, and waits until they have gone.
    pub fn kill(&self, family: Family) {
        self.ask(&Request::Kill(family))
    }

    /// If the supervisor has died, so have its processes, and the next [`Self::look`] says so.
    fn ask<T: DeserializeOwned + Default>(&self, request: &Request) -> T {
        self.try_ask(request).unwrap_or_default()
    }

    fn try_ask<T: DeserializeOwned>(&self, request: &Request) -> Option<T> {
        let (mut channel, mut line) = (self.channel.lock().unwrap_or_else(PoisonError::into_inner), Vec::new());
        channel.get_mut().write_all(&messages::encode(request)).ok()?;
        channel.read_until(b'\n', &mut line).ok()?;
        serde_json::from_slice(&line).ok()
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        if self.try_ask(&Request::Leave) != Some(false) {
            self.process.reap();
        }
    }
}

#[cfg(not(has_supervisor))]
mod unsupported {
    pub type Channel = std::io::Empty;

    pub mod launch {
        pub enum Process {}

        pub fn start() -> Result<(super::Channel, Process), String> {
            Err("it needs Linux on x86-64".to_owned())
        }

        pub fn find(_: &str) -> Option<(super::Channel, Process)> {
            None
        }

        pub fn own_id() -> i32 {
            0
        }

        impl Process {
            pub fn invite(&self, _: impl FnOnce(i32) -> Result<(), String>) -> Result<(), String> {
                match *self {}
            }

            pub fn reap(&self) {
                match *self {}
            }
        }
    }
}
