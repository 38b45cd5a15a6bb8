//! Where the supervised processes listen, and which of their connections lead to a process that is not among them.

use std::os::fd::AsFd;
use std::path::PathBuf;

use libc::c_long;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::address::{Address, Socket};
use super::os::{self, Registers};
use super::process::Process;
use crate::supervisor::{Connection, Endpoint, Family};

/// Where `tcp_info` has the milliseconds since data last went out and came in, and the counts of such packets.
const LAST_SENT: usize = 11;
const LAST_RECEIVED: usize = 13;
const PACKETS: [usize; 2] = [38, 39];
/// Where it has the number of packets that the peer has yet to acknowledge, as its answer would.
const UNACKNOWLEDGED: usize = 6;

#[derive(Default)]
pub struct Sockets {
    /// Each with the name of its process.
    listeners: Vec<(Family, Endpoint, String)>,
    /// Each as its process, its descriptor, which socket that is, and where it leads.
    connections: Vec<(i32, i32, PathBuf, Endpoint)>,
    /// Where those have led since the last rest, even if they are closed by now.
    visited: Vec<Endpoint>,
}

impl Sockets {
    /// Takes note of a call of `listen` or `connect`, at whose end `thread` has stopped.
    pub fn note(&mut self, process: &Process, thread: i32, call: &Registers) -> Option<()> {
        let socket = Socket { process, thread, file: call.rdi };
        [0, -i64::from(libc::EINPROGRESS)].contains(&(call.rax as i64)).then_some(())?;
        // A listener hands this on to its connections.
        let is_tcp = socket.send_at_once();
        if call.orig_rax as c_long == libc::SYS_listen {
            self.listeners.push((process.family, socket.own_address()?.endpoint(process), process.name()));
            return Some(());
        }
        let to = Address::of(&socket.read_address(call.rsi, call.rdx)?)?.endpoint(process);
        if self.listener_at(&to).is_none() && (is_tcp || socket.is_stream()) {
            if !self.visited.contains(&to) {
                self.visited.push(to.clone());
            }
            self.connections.push((process.id, call.rdi as i32, process.describe(call.rdi as i32)?, to));
        }
        Some(())
    }

    pub fn forget(&mut self, family: Family) {
        self.listeners.retain(|(own, ..)| *own != family);
    }

    /// The family and the name of the supervised process that listens at `endpoint`, if one does.
    pub fn listener_at(&self, endpoint: &Endpoint) -> Option<(Family, &str)> {
        self.listeners.iter().rfind(|(_, own, _)| own == endpoint).map(|(family, _, name)| (*family, name.as_str()))
    }

    pub fn listeners(&self) -> Vec<Endpoint> {
        self.listeners.iter().map(|(_, endpoint, _)| endpoint.clone()).collect()
    }

    /// Where connections have led since this was last asked, but for `own`.
    pub fn take_visited(&mut self, own: &[Endpoint]) -> Vec<Endpoint> {
        std::mem::take(&mut self.visited).into_iter().filter(|to| !own.contains(to)).collect()
    }

    /// The connections that are still open, and lead to none of `own`.
    pub fn outside<'a>(&mut self, own: &[Endpoint], process: impl Fn(i32) -> Option<&'a Process>) -> Vec<Connection> {
        self.connections.retain(|(id, file, socket, to)| {
            !own.contains(to) && process(*id).and_then(|it| it.describe(*file)).as_ref() == Some(socket)
        });
        let describe = |(id, file, _, to): &(i32, i32, PathBuf, Endpoint)| {
            let info = tcp_info(*id, *file);
            let traffic = info.map(|info| PACKETS.iter().map(|at| u64::from(info[*at])).sum());
            Connection {
                to: to.clone(),
                traffic,
                is_unanswered: info.is_some_and(|it| it[LAST_SENT] < it[LAST_RECEIVED] || it[UNACKNOWLEDGED] > 0),
            }
        };
        self.connections.iter().map(describe).collect()
    }
}

fn tcp_info(process: i32, file: i32) -> Option<[u32; 40]> {
    let process = pidfd_open(Pid::from_raw(process)?, PidfdFlags::empty()).ok()?;
    os::tcp_info(pidfd_getfd(process, file, PidfdGetfdFlags::empty()).ok()?.as_fd()).ok()
}
