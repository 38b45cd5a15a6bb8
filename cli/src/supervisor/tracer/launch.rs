//! Starts the supervisor's process, or finds one.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::sync::{Mutex, PoisonError};

use rustix::net::sockopt::socket_peercred;
use rustix::process::{PTracer, Pid, WaitOptions, geteuid, getpid, set_ptracer, waitpid};

use super::os;

pub struct Process(Pid);

pub fn start() -> Result<(UnixStream, Process), String> {
    let failed = |error| format!("its process cannot be started: {error}");
    let (ours, theirs) = UnixStream::pair().map_err(failed)?;
    let id = os::fork(theirs.into(), |channel| super::serve(channel.into())).map_err(failed)?;
    Ok((ours, Process(Pid::from_raw(id).expect("a child's id is positive"))))
}

pub fn find(name: &str) -> Option<(UnixStream, Process)> {
    let channel = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name).ok()?).ok()?;
    let peer = socket_peercred(&channel).ok().filter(|peer| peer.uid == geteuid())?;
    Some((channel, Process(peer.pid)))
}

/// This process's true id, which the boundary hides from `std`.
pub fn own_id() -> i32 {
    getpid().as_raw_nonzero().get()
}

impl Process {
    /// Lets it trace the calling thread, whose id `follow` is to tell it.
    pub fn invite(&self, follow: impl FnOnce(i32) -> Result<(), String>) -> Result<(), String> {
        // Under Yama a process names one tracer for all its threads. Elsewhere the call fails, and is not needed.
        static INVITATION: Mutex<()> = Mutex::new(());
        let _alone = INVITATION.lock().unwrap_or_else(PoisonError::into_inner);
        let _ = set_ptracer(PTracer::ProcessID(self.0));
        follow(rustix::thread::gettid().as_raw_nonzero().get())
    }

    pub fn reap(&self) {
        let _ = rustix::io::retry_on_intr(|| waitpid(Some(self.0), WaitOptions::empty()));
    }
}
