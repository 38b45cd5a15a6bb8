//! A `sockaddr`, and what a traced process is asked about its sockets.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use libc::c_long;

use super::process::Process;
use crate::supervisor::Endpoint;

const LONGEST: usize = size_of::<libc::sockaddr_un>();

pub enum Address {
    Internet(SocketAddr),
    /// A path, or a zero and an abstract name.
    Unix(Vec<u8>),
}

impl Address {
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let (family, rest) = bytes.split_first_chunk()?;
        let internet = |ip: IpAddr| {
            Some(Self::Internet(SocketAddr::new(ip.to_canonical(), u16::from_be_bytes(*rest.first_chunk()?))))
        };
        match i32::from(u16::from_ne_bytes(*family)) {
            libc::AF_INET => internet((*rest.get(2..)?.first_chunk::<4>()?).into()),
            libc::AF_INET6 => internet((*rest.get(6..)?.first_chunk::<16>()?).into()),
            libc::AF_UNIX => Some(Self::Unix(rest.to_vec())),
            _ => None,
        }
    }

    pub fn endpoint(&self, process: &Process) -> Endpoint {
        match self {
            Self::Internet(address) => Endpoint::of_ip(*address),
            Self::Unix(name) => Endpoint::of_unix(name, format!("/proc/{}/cwd", process.id).as_ref()),
        }
    }
}

/// The `sockaddr` of a loopback port, for a socket that takes one like `other`.
pub fn loopback_like(other: &[u8], port: u16) -> Vec<u8> {
    let (family, ip) = (&other[..2], Ipv4Addr::LOCALHOST);
    if family == (libc::AF_INET as u16).to_ne_bytes() {
        [family, &port.to_be_bytes(), &ip.octets()].concat()
    } else {
        [family, &port.to_be_bytes(), &[0; 4], &ip.to_ipv6_mapped().octets()].concat()
    }
}

/// A socket of a process, and the stopped thread through which it is reached.
#[derive(Clone, Copy)]
pub struct Socket<'a> {
    pub process: &'a Process,
    pub thread: i32,
    pub file: u64,
}

impl Socket<'_> {
    /// Reads a `sockaddr` that has been handed to a call.
    pub fn read_address(self, at: u64, length: u64) -> Option<Vec<u8>> {
        self.process.read(at, (length as u32 as usize).min(LONGEST)).ok()
    }

    /// False if it has no such option.
    pub fn set_option(self, level: i32, name: i32, value: i32) -> bool {
        let set =
            |at| self.process.call(self.thread, libc::SYS_setsockopt, &[self.file, level as u64, name as u64, at, 4]);
        self.process.lend(self.thread, &value.to_ne_bytes(), set).is_ok()
    }

    /// Nagle's algorithm would keep data in the kernel while every thread sleeps. False if it is no TCP socket.
    pub fn send_at_once(self) -> bool {
        self.set_option(libc::IPPROTO_TCP, libc::TCP_NODELAY, 1)
    }

    pub fn is_stream(self) -> bool {
        let kind = self.ask(libc::SYS_getsockopt, &[libc::SOL_SOCKET as u64, libc::SO_TYPE as u64], 4);
        kind.is_some_and(|kind| kind == libc::SOCK_STREAM.to_ne_bytes())
    }

    pub fn own_address(self) -> Option<Address> {
        Address::of(&self.ask(libc::SYS_getsockname, &[], LONGEST)?)
    }

    /// Makes a call whose last two arguments are room for up to `most` bytes, and for their number.
    fn ask(self, number: c_long, arguments: &[u64], most: usize) -> Option<Vec<u8>> {
        let room = [&(most as u32).to_ne_bytes()[..], &vec![0; most]].concat();
        let make = |length| {
            self.process.call(self.thread, number, &[&[self.file], arguments, &[length + 4, length]].concat())?;
            self.process.read(length, room.len())
        };
        let filled = self.process.lend(self.thread, &room, make).ok()?;
        let (length, bytes) = filled.split_first_chunk()?;
        Some(bytes[..most.min(u32::from_ne_bytes(*length) as usize)].to_vec())
    }
}
