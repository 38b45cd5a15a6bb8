//! The scenario's sockets and child processes: whose they are, and whether another process owes a reply.
//!
//! A socket is known by its inode, which its duplicates share and which outlives the number of a descriptor.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::thread::{Process, inside, lock};
use super::{clock, os};

static OUTSIDE: Mutex<Outside> = Mutex::new(Outside {
    sockets: BTreeMap::new(),
    listeners: Vec::new(),
    children: Vec::new(),
    piped_request: None,
    traffic: 0,
});

/// Whether there has been any socket or child process. Most scenarios have none, and ask at every call.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);

/// Where a socket listens or connects.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Address {
    Internet(SocketAddr),
    Unix(Vec<u8>),
}

struct Outside {
    sockets: BTreeMap<u64, Socket>,
    listeners: Vec<Address>,
    children: Vec<Child>,
    /// The number of the latest write to a pipe, until a pipe is read.
    piped_request: Option<u64>,
    /// Numbers everything that goes to or comes from another process.
    traffic: u64,
}

struct Socket {
    /// The descriptor through which it was last used.
    file: i32,
    owner: &'static Process,
    /// The other end, if that is a stream in another process.
    peer: Option<Address>,
    /// What it last sent, until something comes back.
    request: Option<Request>,
}

#[derive(Clone, Copy)]
enum Request {
    Connect(u64),
    Data(u64),
}

struct Child {
    id: i32,
    /// Its number as a request. None once it is taken for a server, which owes nothing by merely running.
    request: Option<u64>,
}

/// Something that another process, or the kernel, has yet to finish.
pub(crate) struct Owed {
    /// Tells it from every other.
    pub number: u64,
    pub is_child: bool,
}

/// How the scenario stands with other processes.
#[derive(Default)]
pub(crate) struct Standing {
    pub owed: Vec<Owed>,
    /// Whether another process could say something unasked.
    pub is_connected: bool,
    /// Changes whenever something goes to or comes from another process.
    pub traffic: u64,
}

impl Outside {
    fn next_number(&mut self) -> u64 {
        self.traffic += 1;
        self.traffic
    }

    fn is_served_here(&self, address: &Address) -> bool {
        self.listeners.iter().any(|listener| match (listener, address) {
            (Address::Internet(own), Address::Internet(to)) => {
                own.port() == to.port() && (to.ip().is_loopback() || to.ip() == own.ip())
            }
            _ => listener == address,
        })
    }
}

/// What is owed now.
pub(crate) fn standing() -> Standing {
    if !IS_IN_USE.load(Relaxed) {
        return Standing::default();
    }
    inside(|| {
        let outside = &mut *lock(&OUTSIDE);
        let mut standing = Standing { traffic: outside.traffic, ..Standing::default() };
        for (inode, socket) in outside.sockets.iter_mut().filter(|(_, it)| it.peer.is_some() || it.request.is_some()) {
            let is_ready = |interest| !os::ready(vec![interest], Duration::ZERO).is_empty();
            if os::describe(socket.file) != os::Kind::Socket(*inode) {
                (socket.peer, socket.request) = (None, None);
            }
            standing.is_connected |= socket.peer.is_some();
            socket.request = socket.request.filter(|request| match request {
                Request::Connect(_) => !is_ready(os::Interest::output(socket.file)),
                Request::Data(_) if socket.peer.is_some() => !is_ready(os::Interest::input(socket.file)),
                // Within the process only the kernel can be late, as when it waits to fill a packet.
                Request::Data(_) => os::has_unsent(socket.file),
            });
            if let Some(Request::Connect(number) | Request::Data(number)) = socket.request {
                standing.owed.push(Owed { number, is_child: false });
            }
        }
        outside.children.retain(|child| os::is_running(child.id));
        let piped = outside.piped_request.filter(|_| !outside.children.is_empty());
        let requests = outside.children.iter().filter_map(|child| child.request).chain(piped);
        standing.owed.extend(requests.map(|number| Owed { number, is_child: true }));
        standing.is_connected |= !outside.children.is_empty();
        standing
    })
}

/// Takes the child processes that run now for servers, as `setup` or `boot` has returned without waiting for them.
pub(crate) fn adopt_children() {
    inside(|| lock(&OUTSIDE).children.iter_mut().for_each(|child| child.request = None));
}

pub(super) fn note_child(id: i32) {
    clock::meet_other_process();
    IS_IN_USE.store(true, Relaxed);
    let mut outside = lock(&OUTSIDE);
    let request = Some(outside.next_number());
    outside.children.push(Child { id, request });
}

pub(super) fn note_socket(file: i32, owner: &'static Process) {
    IS_IN_USE.store(true, Relaxed);
    if let os::Kind::Socket(inode) = os::describe(file) {
        lock(&OUTSIDE).sockets.insert(inode, Socket { file, owner, peer: None, request: None });
    }
}

pub(super) fn note_listener(address: Address) {
    lock(&OUTSIDE).listeners.push(address);
}

/// Notes that a stream connects. Its peer is told by its address, which works for one in a container too.
pub(super) fn note_connection(file: i32, address: Address) {
    let os::Kind::Socket(inode) = os::describe(file) else { return };
    let mut outside = lock(&OUTSIDE);
    let peer = Some(address).filter(|address| !outside.is_served_here(address));
    let number = if peer.is_some() { outside.next_number() } else { 0 };
    if let Some(socket) = outside.sockets.get_mut(&inode) {
        peer.as_ref().inspect(|_| clock::meet_other_process());
        (socket.peer, socket.request) = (peer, Some(Request::Connect(number)));
    }
}

/// Notes that something was sent through `file`, or received.
pub(super) fn note_traffic(file: i32, kind: os::Kind, is_sent: bool) {
    let outside = &mut *lock(&OUTSIDE);
    match kind {
        os::Kind::Socket(inode) => {
            let Some(socket) = outside.sockets.get_mut(&inode) else { return };
            outside.traffic += u64::from(socket.peer.is_some());
            let number = if socket.peer.is_some() { outside.traffic } else { 0 };
            (socket.file, socket.request) = (file, is_sent.then_some(Request::Data(number)));
        }
        os::Kind::Pipe if !outside.children.is_empty() => {
            outside.piped_request = Some(outside.next_number()).filter(|_| is_sent);
        }
        _ => {}
    }
}

/// Whether a worker opened this socket, rather than the world.
pub(super) fn is_a_workers(inode: u64) -> bool {
    lock(&OUTSIDE).sockets.get(&inode).is_some_and(|socket| socket.owner.incarnation.is_some())
}

/// Closes a process's sockets, and so frees its ports. The descriptors stay valid for whoever still holds them.
pub(super) fn close_sockets_of(process: &'static Process) {
    let mut outside = lock(&OUTSIDE);
    let own = outside.sockets.iter().filter(|(_, socket)| socket.owner.is(process));
    let inodes: Vec<u64> = own.map(|(inode, _)| *inode).collect();
    outside.sockets.retain(|inode, _| !inodes.contains(inode));
    if let Some(stand_in) = (!inodes.is_empty()).then(|| os::sever(&inodes)).flatten() {
        outside.sockets.insert(stand_in, Socket { file: -1, owner: process, peer: None, request: None });
    }
}
