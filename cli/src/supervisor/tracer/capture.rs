//! Leads a family's connections and name lookups to the caller, and remembers where each was meant to go.
//!
//! The supervisor makes such a `connect` itself, in the thread that asked. So the origin is known before anyone accepts.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};
use std::os::unix::ffi::OsStrExt;

use libc::c_long;

use super::address::{Address, Socket, loopback_like};
use super::os::Registers;
use super::process::Process;
use super::sockets::Sockets;
use crate::model::{is_of_this_machine, is_public};
use crate::supervisor::{Caller, Capture, Diversion, Endpoint, Family, Origin, Place};

const DNS: u16 = 53;
/// The daemons that would look a name up on a process's behalf.
const RESOLVERS: [&str; 3] = ["/run/nscd/", "/run/systemd/resolve/", "/run/avahi-daemon/"];
/// The system's own services, which are no part of the program's work and may pass descriptors.
const SYSTEM_SOCKETS: [&str; 6] =
    ["/dev/", "/run/systemd/", "/run/dbus/", "/run/user/", "/var/lib/sss/", "/tmp/.X11-unix/"];

/// What is done with a system call, if it is not left alone.
pub enum Treatment {
    /// It has been made in another way or not at all, and gives this.
    Answered(i64),
    /// It is made with other addresses than its caller knows of.
    Disguised(Vec<Disguise>),
}

/// The start of a `sockaddr` in a process: what the kernel gets or gives, and what the process is to find there.
pub struct Disguise {
    at: u64,
    real: Vec<u8>,
    meant: Vec<u8>,
}

impl Disguise {
    fn new(at: u64, meant: &[u8], resolver: u16) -> Self {
        let real = loopback_like(meant, resolver);
        Self { at, meant: meant[..real.len()].to_vec(), real }
    }

    pub fn lift(self, process: &Process) {
        if process.read(self.at, self.real.len()).is_ok_and(|found| found == self.real) {
            let _ = process.write(self.at, &self.meant);
        }
    }
}

#[derive(Default)]
pub struct Captures {
    /// That of the family which is about to be founded.
    pub next: Option<Capture>,
    families: BTreeMap<Family, Capture>,
    /// The connections that have yet to be asked about, each with the port of its diversion.
    origins: Vec<(u16, Caller, Origin)>,
    pub refused: Option<SocketAddr>,
}

impl Captures {
    pub fn found(&mut self, family: Family) {
        self.families.extend(self.next.take().map(|capture| (family, capture)));
    }

    pub fn forget(&mut self, family: Family) {
        self.families.remove(&family);
    }

    pub fn take_origin(&mut self, port: u16, caller: Caller) -> Option<Origin> {
        self.origins.extract_if(.., |it| (it.0, it.1) == (port, caller)).next().map(|(.., origin)| origin)
    }

    /// Deals with the call at whose start `thread` has stopped. None if it is to be made as it is.
    pub fn treat(
        &mut self,
        process: &mut Process,
        thread: i32,
        call: &Registers,
        sockets: &Sockets,
    ) -> Option<Treatment> {
        let (number, file) = (call.orig_rax as c_long, call.rdi as i32);
        let socket = Socket { process, thread, file: call.rdi };
        let diversion = match self.families.get(&process.family)? {
            Capture::Divert(diversion) => diversion,
            Capture::Guard => {
                let mut addresses = destinations(socket, call).into_iter().filter_map(|(_, bytes)| internet(&bytes));
                let public = addresses.find(|address| is_public(address.ip()))?;
                // glibc connects a datagram socket to each address that it has looked up, only to sort them.
                self.refused = self.refused.or((number == libc::SYS_connect && socket.is_stream()).then_some(public));
                return Some(failure(libc::ENETUNREACH));
            }
        };
        match number {
            libc::SYS_open => open_trusted(socket, call.rdi, diversion),
            libc::SYS_openat => open_trusted(socket, call.rsi, diversion),
            libc::SYS_connect => {
                let meant = socket.read_address(call.rsi, call.rdx)?;
                let (treatment, origin) = connect(socket, &meant, diversion, sockets)?;
                let is_datagram = origin.is_none() && internet(&meant).is_some_and(is_for_resolver);
                self.origins.extend(origin.map(|(caller, origin)| (diversion.port, caller, origin)));
                process.diverted.extend(is_datagram.then_some((file, meant)));
                Some(treatment)
            }
            // Some resolvers take an answer only from the server that they have asked.
            libc::SYS_recvfrom | libc::SYS_recvmsg => {
                let meant = process.diverted.get(&file)?;
                let at = if number == libc::SYS_recvfrom { call.r8 } else { name_in_header(process, call.rsi)?.0 };
                Some(Treatment::Disguised(vec![Disguise::new(at, meant, diversion.resolver)]))
            }
            _ => {
                let mut diverted = destinations(socket, call);
                diverted.retain(|(_, meant)| internet(meant).is_some_and(is_for_resolver));
                process.diverted.insert(file, diverted.last()?.1.clone());
                let disguises: Vec<_> =
                    diverted.iter().map(|(at, meant)| Disguise::new(*at, meant, diversion.resolver)).collect();
                let is_done = disguises.iter().all(|it| process.write(it.at, &it.real).is_ok());
                Some(if is_done { Treatment::Disguised(disguises) } else { failure(libc::ENETUNREACH) })
            }
        }
    }
}

fn failure(number: i32) -> Treatment {
    Treatment::Answered(-i64::from(number))
}

fn answer(result: &io::Result<i64>) -> Treatment {
    result
        .as_ref()
        .map_or_else(|error| failure(error.raw_os_error().unwrap_or(libc::EIO)), |it| Treatment::Answered(*it))
}

fn internet(bytes: &[u8]) -> Option<SocketAddr> {
    if let Address::Internet(address) = Address::of(bytes)? { Some(address) } else { None }
}

fn is_for_resolver(to: SocketAddr) -> bool {
    to.port() == DNS || !is_of_this_machine(to.ip())
}

/// Where a `msghdr` has its address, and how long that is.
fn name_in_header(process: &Process, header: u64) -> Option<(u64, u64)> {
    let bytes = process.read(header, 16).ok()?;
    let [at, length] = [0, 1].map(|position| u64::from_ne_bytes(bytes.as_chunks().0[position]));
    (at != 0).then_some((at, length))
}

/// Each `sockaddr` that `call` connects or sends to, with where it is.
fn destinations(socket: Socket<'_>, call: &Registers) -> Vec<(u64, Vec<u8>)> {
    let headers = |count: u64| {
        let each = (0..count).map(|position| call.rsi + position * size_of::<libc::mmsghdr>() as u64);
        each.filter_map(|header| name_in_header(socket.process, header)).collect()
    };
    let places: Vec<(u64, u64)> = match call.orig_rax as c_long {
        libc::SYS_connect => vec![(call.rsi, call.rdx)],
        libc::SYS_sendto => vec![(call.r8, call.r9)],
        libc::SYS_sendmsg => headers(1),
        libc::SYS_sendmmsg => headers(u64::from(call.rdx as u32).min(libc::UIO_MAXIOV as u64)),
        _ => Vec::new(),
    };
    places.into_iter().filter_map(|(at, length)| Some((at, socket.read_address(at, length)?))).collect()
}

/// Opens our list of certificates, if the path at this address is that of one which a library brings along.
fn open_trusted(Socket { process, thread, .. }: Socket<'_>, path: u64, diversion: &Diversion) -> Option<Treatment> {
    let path = process.read_text(path)?;
    let name = path.rsplit(|byte| *byte == b'/').next()?;
    let (_, ours) = diversion.trusted.iter().find(|(own, _)| own.as_bytes() == name)?;
    let open = |at| process.call(thread, libc::SYS_open, &[at, libc::O_RDONLY as u64]);
    Some(answer(&process.lend(thread, &[ours.as_os_str().as_bytes(), &[0]].concat(), open)))
}

/// Connects `socket` in its process's place. With the answer comes the origin, if it now leads to the diversion.
fn connect(
    socket: Socket<'_>,
    meant: &[u8],
    diversion: &Diversion,
    sockets: &Sockets,
) -> Option<(Treatment, Option<(Caller, Origin)>)> {
    let Socket { process, thread, file } = socket;
    let address = Address::of(meant)?;
    let place = match &address {
        // That is where a cloud hands out credentials, and SDKs move on if it does not answer.
        Address::Internet(to) if matches!(to.ip(), IpAddr::V4(ip) if ip.is_link_local()) && to.port() != DNS => {
            return Some((failure(libc::ENETUNREACH), None));
        }
        Address::Internet(to) if is_for_resolver(*to) => Place::Remote(*to),
        Address::Internet(to) => Place::Local(*to),
        Address::Unix(name) => {
            let path = OsStr::from_bytes(name.split(|byte| *byte == 0).next().filter(|path| !path.is_empty())?);
            let folder = super::process::inspect(process.id, "cwd", fs::read_link).unwrap_or_default();
            let path = folder.join(path).canonicalize().ok()?;
            if RESOLVERS.iter().any(|start| path.starts_with(start)) {
                return Some((failure(libc::ECONNREFUSED), None));
            }
            (!SYSTEM_SOCKETS.iter().any(|start| path.starts_with(start))).then_some(Place::File(path))?
        }
    };
    let listener = sockets.listener_at(&match place {
        Place::Local(to) => Endpoint::Port(to.port()),
        _ => address.endpoint(process),
    });
    let is_others = diversion.takes_local && listener.is_none_or(|(family, _)| family != process.family);
    let is_taken = match &place {
        Place::Remote(_) => true,
        Place::Local(to) if diversion.claimed.contains(&to.port()) => true,
        // Where nothing listens, the process must be refused as it would be.
        Place::Local(to) => {
            is_others && !diversion.spared.contains(&to.port()) && (listener.is_some() || is_listened_at(to.port()))
        }
        Place::File(_) => is_others,
    };
    is_taken.then_some(())?;

    let (is_stream, mut real) = (socket.is_stream(), meant.to_vec());
    if let Place::File(_) = place {
        real = if is_stream { [&meant[..2], &[0], diversion.name.as_bytes()].concat() } else { real };
    } else if is_stream || matches!(place, Place::Remote(_)) {
        let start = loopback_like(meant, if is_stream { diversion.port } else { diversion.resolver });
        real.splice(..start.len(), start);
        socket.set_option(libc::IPPROTO_IPV6, libc::IPV6_V6ONLY, 0);
        socket.send_at_once();
    }
    let result =
        process.lend(thread, &real, |at| process.call(thread, libc::SYS_connect, &[file, at, real.len() as u64]));
    let is_under_way = result.as_ref().err().is_none_or(|error| error.raw_os_error() == Some(libc::EINPROGRESS));
    let caller = (is_stream && is_under_way).then(|| match socket.own_address() {
        Some(Address::Internet(own)) => Caller::Port(own.port()),
        _ => Caller::Process(process.id),
    });
    let origin = Origin { place, server: listener.map(|(_, name)| name.to_owned()) };
    Some((answer(&result), caller.map(|caller| (caller, origin))))
}

/// Whether any process listens at this TCP port. The kernel lists those that do first.
fn is_listened_at(port: u16) -> bool {
    const LISTENING: &str = "0A";
    let end = format!(":{port:04X}");
    ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(File::open).any(|table| {
        let rows = BufReader::new(table).lines().map_while(Result::ok).skip(1);
        let mut listeners = rows.take_while(|row| row.split_whitespace().nth(3) == Some(LISTENING));
        listeners.any(|row| row.split_whitespace().nth(1).is_some_and(|address| address.ends_with(&end)))
    })
}
