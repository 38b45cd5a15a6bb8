//! Where the supervised processes listen, and which of their connections lead to a process that is not among them.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsFd;
use std::path::PathBuf;

use libc::c_long;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::os::{self, Registers};
use super::process::Process;
use crate::supervisor::{Connection, Endpoint, Family};

const LONGEST_ADDRESS: usize = size_of::<libc::sockaddr_un>();
/// Where `tcp_info` has the milliseconds since data last went out and came in, and the counts of such packets.
const LAST_SENT: usize = 11;
/// Where it has the number of packets that the peer has yet to acknowledge, as its answer would.
const UNACKNOWLEDGED: usize = 6;
const LAST_RECEIVED: usize = 13;
const PACKETS: [usize; 2] = [38, 39];

#[derive(Default)]
pub struct Sockets {
    listeners: Vec<(Family, Endpoint)>,
    /// Each as its process, its descriptor, which socket that is, and where it leads.
    connections: Vec<(i32, i32, PathBuf, Endpoint)>,
    /// Where those have led since the last rest, even if they are closed by now.
    visited: Vec<Endpoint>,
}

impl Sockets {
    /// Takes note of a call of `listen` or `connect`, at whose end `thread` has stopped.
    pub fn note(&mut self, process: &Process, thread: i32, call: &Registers) -> Option<()> {
        let (socket, result) = (call.rdi, call.rax as i64);
        [0, -i64::from(libc::EINPROGRESS)].contains(&result).then_some(())?;
        // Nagle's algorithm would keep data in the kernel while every thread sleeps. A listener hands this on.
        let no_delay = |on| [socket, libc::IPPROTO_TCP as u64, libc::TCP_NODELAY as u64, on, 4];
        let is_tcp =
            process.lend(thread, &[1, 0, 0, 0], |on| process.call(thread, libc::SYS_setsockopt, &no_delay(on))).is_ok();
        if call.orig_rax as c_long == libc::SYS_listen {
            let name =
                ask(process, thread, LONGEST_ADDRESS, |to, length| (libc::SYS_getsockname, vec![socket, to, length]))?;
            self.listeners.push((process.family, endpoint(&name, process)?));
            return Some(());
        }
        let to = endpoint(&process.read(call.rsi, (call.rdx as usize).min(LONGEST_ADDRESS)).ok()?, process)?;
        let kind = |to, length| {
            (libc::SYS_getsockopt, vec![socket, libc::SOL_SOCKET as u64, libc::SO_TYPE as u64, to, length])
        };
        let is_stream =
            || is_tcp || ask(process, thread, 4, kind).is_some_and(|it| it == libc::SOCK_STREAM.to_ne_bytes());
        if self.listeners.iter().all(|(_, known)| *known != to) && is_stream() {
            if !self.visited.contains(&to) {
                self.visited.push(to.clone());
            }
            self.connections.push((process.id, socket as i32, process.describe(socket as i32)?, to));
        }
        Some(())
    }

    pub fn forget(&mut self, family: Family) {
        self.listeners.retain(|(own, _)| *own != family);
    }

    pub fn listeners(&self) -> Vec<Endpoint> {
        self.listeners.iter().map(|(_, endpoint)| endpoint.clone()).collect()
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

/// Makes a call that fills in up to `most` bytes, and says how many. `call` is given the addresses for both.
fn ask(process: &Process, thread: i32, most: usize, call: impl Fn(u64, u64) -> (c_long, Vec<u64>)) -> Option<Vec<u8>> {
    let room = [&(most as u32).to_ne_bytes()[..], &vec![0; most]].concat();
    let make = |length| {
        let (number, arguments) = call(length + 4, length);
        process.call(thread, number, &arguments)
    };
    let filled = process.lend(thread, &room, make).ok()?;
    let (length, bytes) = filled.split_first_chunk()?;
    Some(bytes[..most.min(u32::from_ne_bytes(*length) as usize)].to_vec())
}

/// Reads a `sockaddr` of `process`.
fn endpoint(address: &[u8], process: &Process) -> Option<Endpoint> {
    let (family, rest) = address.split_first_chunk()?;
    let internet = |ip: IpAddr| Some(Endpoint::of_ip(SocketAddr::new(ip, u16::from_be_bytes(*rest.first_chunk()?))));
    match i32::from(u16::from_ne_bytes(*family)) {
        libc::AF_INET => internet((*rest.get(2..)?.first_chunk::<4>()?).into()),
        libc::AF_INET6 => internet((*rest.get(6..)?.first_chunk::<16>()?).into()),
        libc::AF_UNIX => Some(Endpoint::of_unix(rest, format!("/proc/{}/cwd", process.id).as_ref())),
        _ => None,
    }
}
