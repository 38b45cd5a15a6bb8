//! A process for every scenario that holds nothing of another, several at a time.
//!
//! Each job is a *lane*: a thread here that has one process at a time run a request. Where it is safe, that process is
//! forked from a *forker* that has run none of the user's code. It stays as the lane's *resident* for as long as no
//! scenario leaves anything in it. Elsewhere this binary is executed again for each run.

mod child;
mod dispatch;
mod exec;
#[cfg(target_os = "linux")]
mod fork;
mod frames;
mod lane;
mod pool;
mod reuse;
mod slots;
#[cfg(unix)]
mod unix;

use std::ffi::OsString;

pub(crate) use self::child::{Wrapper, unwrapped};
#[cfg(all(feature = "wire", unix))]
pub(crate) use self::dispatch::Dispatcher;
pub(crate) use self::exec::{briefing, serve_if_child};
use self::lane::Lane;
pub(crate) use self::pool::Pool;
pub(crate) use self::slots::Slots;
use crate::error::{Error, Result};
use crate::interrupts::catch_interrupts;

impl Pool {
    /// Starts `jobs` lanes for a harness binary. Call it before starting any thread.
    pub fn start(jobs: usize) -> Result<Self> {
        Self::start_wrapped(jobs, unwrapped)
    }

    /// The same, for targets that get a brief.
    pub fn start_wrapped(jobs: usize, wrapper: Wrapper) -> Result<Self> {
        Self::start_in(Slots::counted_from_zero(jobs), wrapper)
    }

    /// Starts a lane in each of `slots`. Call it before starting any thread.
    pub fn start_in(slots: Slots, wrapper: Wrapper) -> Result<Self> {
        catch_interrupts();
        let jobs = slots.indices.len();
        let (may_fork, may_reuse) = match std::env::var("RETRIAL_ISOLATION").as_deref() {
            Err(_) | Ok("") => (true, true),
            Ok("fork") => (true, false),
            Ok("exec") => (false, false),
            Ok(other) => {
                return Err(Error::new(
                    format!("RETRIAL_ISOLATION is `{other}`"),
                    "unset it, or set it to `fork` or `exec`",
                ));
            }
        };
        let arguments: Vec<_> = std::env::args_os().skip(1).collect();
        let (lanes, reuses) = match fork_lanes(jobs, may_fork, wrapper) {
            Some(lanes) => (lanes, may_reuse),
            None => (exec::lanes(jobs, &arguments, &[]), false),
        };
        Ok(Self::new(lanes.map_err(cannot_start)?, reuses, slots))
    }

    /// Starts lanes from inside a test, whose process has threads and keeps its own signal handlers.
    pub fn start_as_guest(slots: Slots, arguments: &[OsString], briefing: &[u8]) -> Result<Self> {
        Ok(Self::new(exec::lanes(slots.indices.len(), arguments, briefing).map_err(cannot_start)?, false, slots))
    }
}

#[cfg(target_os = "linux")]
fn fork_lanes(jobs: usize, may_fork: bool, wrapper: Wrapper) -> Option<std::io::Result<Vec<Box<dyn Lane>>>> {
    (may_fork && fork::is_single_threaded()).then(|| fork::lanes(jobs, wrapper))
}

#[cfg(not(target_os = "linux"))]
fn fork_lanes(_: usize, _: bool, _: Wrapper) -> Option<std::io::Result<Vec<Box<dyn Lane>>>> {
    None
}

fn cannot_start(error: std::io::Error) -> Error {
    Error::new(format!("the processes for scenarios cannot be started: {error}"), "try fewer `--jobs`")
}
