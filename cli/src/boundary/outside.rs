//! The scenario's sockets: whose they are, and whether another process owes a reply.
//!
//! A socket is known by its inode, which its duplicates share and which outlives the number of a descriptor.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use super::children::{self, Kin};
use super::store_talk::Conversation;
use super::thread::{Process, inside, lock};
use super::{clock, http, os};
use crate::model::{Destination, Mishap, Sent, Statement, goes_by_server_time};
use crate::supervisor::Endpoint;

static HEARERS: OnceLock<Hearers> = OnceLock::new();
static OUTSIDE: Mutex<Outside> = Mutex::new(Outside {
    sockets: BTreeMap::new(),
    listeners: Vec::new(),
    piped_request: None,
    traffic: 0,
    has_used_severed: false,
});

/// Whether there has been any socket. Most scenarios have none, and ask at every call.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);

/// What hears of the traffic. Each connection has a number.
#[derive(Clone, Copy)]
pub(crate) struct Hearers {
    /// Hears of what is sent, and says what is to happen to it.
    pub on_send: fn(Sent) -> Option<Mishap>,
    /// Hears that such a mishap has come about, and whether the server had agreed to the request.
    pub on_failure: fn(u64, bool),
    /// Hears that a `COMMIT` has been answered with a rollback.
    pub on_rollback: fn(u64),
}

/// Where a socket listens or connects.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Address {
    Internet(SocketAddr),
    Unix(Vec<u8>),
}

struct Outside {
    sockets: BTreeMap<u64, Socket>,
    /// Each address that is listened at, and whether that is by a worker.
    listeners: Vec<(Address, Endpoint, bool)>,
    /// The number of the latest write to a pipe, until a pipe is read.
    piped_request: Option<u64>,
    /// Numbers everything that goes to or comes from another process.
    traffic: u64,
    /// Whether the living have tried to use a connection that a crash has closed.
    has_used_severed: bool,
}

struct Socket {
    /// The descriptor through which it was last used.
    file: i32,
    owner: &'static Process,
    /// Where it leads, if it is a stream that the scenario has connected.
    to: Option<Destination>,
    /// If that is another process, where that listens.
    endpoint: Option<Endpoint>,
    is_http: bool,
    /// What it has sent of a request line.
    unfinished_line: Vec<u8>,
    conversation: Conversation,
    /// Whether it has sent a `COMMIT`, and has yet to read the answer.
    is_committing: bool,
    is_listener: bool,
    /// Whether it stands in for those of a process that has ended.
    is_severed: bool,
    /// What it last sent, until something comes back.
    request: Option<Unanswered>,
}

impl Socket {
    fn new(file: i32, owner: &'static Process) -> Self {
        let (to, endpoint, is_http, unfinished_line, is_listener, is_severed, request) = Default::default();
        let (conversation, is_committing) = Default::default();
        Self {
            file,
            owner,
            to,
            endpoint,
            is_http,
            unfinished_line,
            conversation,
            is_committing,
            is_listener,
            is_severed,
            request,
        }
    }

    fn leads_outside(&self) -> bool {
        matches!(self.to, Some(Destination::Elsewhere(_)))
    }

    /// Whether it leads to a process whose clock and waits are not the supervisor's.
    fn leads_to_stranger(&self) -> bool {
        self.leads_outside() && !self.endpoint.as_ref().is_some_and(|it| children::listens_at(it, false))
    }
}

#[derive(Clone, Copy)]
enum Unanswered {
    Connect(u64),
    Data(u64),
}

/// Something that another process, or the kernel, has yet to finish. Its number tells it from every other.
#[derive(Clone, Copy)]
pub(crate) enum Owed {
    Reply(u64),
    Child(u64),
    /// A reply to a child.
    ChildsReply(u64),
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

    fn destination(&self, address: &Address) -> Destination {
        let listener = self.listeners.iter().rfind(|(listener, ..)| match (listener, address) {
            (Address::Internet(own), Address::Internet(to)) => {
                own.port() == to.port() && (to.ip().is_loopback() || to.ip() == own.ip())
            }
            _ => listener == address,
        });
        match (listener, address) {
            (Some((.., true)), _) => Destination::Worker,
            (Some((.., false)), _) => Destination::World,
            (None, Address::Internet(to)) if to.port() >= crate::model::FIRST_EPHEMERAL_PORT => {
                Destination::Elsewhere(format!("a port of {}", to.ip()))
            }
            (None, Address::Internet(to)) => Destination::Elsewhere(to.to_string()),
            (None, Address::Unix(path)) => {
                let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or(path);
                Destination::Elsewhere(format!("the socket `{}`", String::from_utf8_lossy(name)))
            }
        }
    }
}

pub(super) fn start(hearers: Hearers) {
    HEARERS.get_or_init(|| hearers);
}

pub(super) fn tell_failure(inode: u64, took_effect: bool) {
    HEARERS.get().inspect(|hearers| (hearers.on_failure)(inode, took_effect));
}

/// Whether a connection to another process is open that does not carry HTTP, and so may be a database's.
pub(super) fn has_session() -> bool {
    let is_open = |inode: u64, socket: &Socket| os::describe(socket.file) == os::Kind::Socket(inode);
    lock(&OUTSIDE).sockets.iter().any(|(inode, it)| it.leads_outside() && !it.is_http && is_open(*inode, it))
}

/// Whether a connection that a crash has closed was used again, as one in a static would be.
pub(crate) fn has_used_severed() -> bool {
    lock(&OUTSIDE).has_used_severed
}

/// Tells the engine that a message of these `parts` is sent through the socket with this inode.
pub(super) fn announce_send(inode: u64, parts: &[&[u8]]) -> Option<Mishap> {
    let start = *parts.first()?;
    let sent = inside(|| {
        let mut outside = lock(&OUTSIDE);
        outside.has_used_severed |= outside.sockets.get(&inode)?.is_severed;
        let socket = outside.sockets.get_mut(&inode)?;
        let (to, mut start) = (socket.to.clone()?, Cow::Borrowed(start));
        let has_begun = !socket.unfinished_line.is_empty();
        if has_begun {
            start = [&std::mem::take(&mut socket.unfinished_line), &*start].concat().into();
        }
        if http::is_unfinished(&start) {
            socket.unfinished_line = start.into_owned();
            return None;
        }
        let whole = start.iter().chain(parts[1..].iter().copied().flatten()).copied().take(http::LONGEST_LINE);
        let may_be_request = start.first().is_some_and(u8::is_ascii_uppercase);
        let request = may_be_request.then(|| http::request(&whole.collect::<Vec<_>>(), has_begun)).flatten();
        socket.is_http |= request.is_some();
        let (is_http, keeps_real_time) = (socket.is_http, socket.leads_to_stranger());
        let goes_by_clock = keeps_real_time && !is_http && goes_by_server_time(&start);
        let statements = if is_http { Vec::new() } else { socket.conversation.hear(&start) };
        socket.is_committing |= statements.contains(&Statement::Commit);
        Some(Sent { connection: inode, statements, to, request, is_http, keeps_real_time, goes_by_clock })
    });
    (HEARERS.get()?.on_send)(sent?)
}

/// Whether the next thing to come through the socket with this inode may be the answer to a `COMMIT`.
pub(super) fn is_committing(inode: u64) -> bool {
    inside(|| lock(&OUTSIDE).sockets.get(&inode).is_some_and(|socket| socket.is_committing))
}

/// Takes in what has come through such a socket. PostgreSQL ends a transaction that has failed with no error.
pub(super) fn hear_commit(inode: u64, answer: &[u8]) {
    let has = |part: &[u8]| answer.windows(part.len()).any(|window| window == part);
    let is_open = !has(b"Z\0\0\0\x05I");
    inside(|| lock(&OUTSIDE).sockets.get_mut(&inode).into_iter().for_each(|socket| socket.is_committing = is_open));
    if has(b"C\0\0\0\x0dROLLBACK\0") {
        HEARERS.get().inspect(|hearers| (hearers.on_rollback)(inode));
    }
}

/// How the child processes stand, while the scenario's threads rest.
pub(crate) fn look_at_children() -> Kin {
    let own = || lock(&OUTSIDE).listeners.iter().map(|(_, endpoint, _)| endpoint.clone()).collect();
    if children::has_any() { inside(|| children::look(own())) } else { Kin::default() }
}

/// Whether nothing can be on its way from another process.
pub(crate) fn is_calm() -> bool {
    !children::has_any() && standing(&Kin::default()).owed.is_empty()
}

/// Whether another process has been asked something, or runs an errand.
#[cfg(all(feature = "wire", unix))]
pub(crate) fn awaits_another_process() -> bool {
    standing(&Kin::default());
    inside(|| {
        lock(&OUTSIDE).sockets.values().any(|it| it.leads_outside() && it.request.is_some()) || children::has_errand()
    })
}

/// What is owed now, by the children as `kin` has them, and by others.
pub(crate) fn standing(kin: &Kin) -> Standing {
    if !is_in_use() {
        return Standing::default();
    }
    inside(|| {
        let outside = &mut *lock(&OUTSIDE);
        let piped = outside.piped_request.filter(|_| kin.has_unsupervised);
        let owed =
            kin.at_work.iter().copied().chain(piped).map(Owed::Child).chain(kin.unanswered.map(Owed::ChildsReply));
        let mut standing = Standing {
            owed: owed.collect(),
            is_connected: kin.is_unforeseeable,
            traffic: outside.traffic + kin.changes,
        };
        for (inode, socket) in outside.sockets.iter_mut().filter(|(_, it)| it.leads_outside() || it.request.is_some()) {
            let is_ready = |interest| !os::ready(vec![interest], Duration::ZERO).is_empty();
            if os::describe(socket.file) != os::Kind::Socket(*inode) {
                (socket.to, socket.request) = (None, None);
            }
            let (leads_outside, leads_to_stranger) = (socket.leads_outside(), socket.leads_to_stranger());
            standing.is_connected |= leads_to_stranger;
            socket.request = socket.request.filter(|request| match request {
                Unanswered::Connect(_) => !is_ready(os::Interest::output(socket.file)),
                Unanswered::Data(_) if leads_outside => !is_ready(os::Interest::input(socket.file)),
                // Within the process only the kernel can be late, as when it waits to fill a packet.
                Unanswered::Data(_) => os::has_unsent(socket.file),
            });
            // A supervised server that rests owes nothing before its clock moves.
            if let Some(Unanswered::Connect(number) | Unanswered::Data(number)) = socket.request
                && (leads_to_stranger || !leads_outside)
            {
                standing.owed.push(Owed::Reply(number));
            }
        }
        standing
    })
}

/// Whether there has been any socket or child process.
pub(super) fn is_in_use() -> bool {
    IS_IN_USE.load(Relaxed) || children::has_any()
}

pub(super) fn note_socket(file: i32, owner: &'static Process) {
    IS_IN_USE.store(true, Relaxed);
    if let os::Kind::Socket(inode) = os::describe(file) {
        lock(&OUTSIDE).sockets.insert(inode, Socket::new(file, owner));
    }
}

pub(super) fn note_listener(file: i32, (address, endpoint): (Address, Endpoint), owner: &Process) {
    let outside = &mut *lock(&OUTSIDE);
    outside.listeners.push((address, endpoint, owner.incarnation.is_some()));
    if let os::Kind::Socket(inode) = os::describe(file) {
        outside.sockets.entry(inode).and_modify(|socket| socket.is_listener = true);
    }
}

/// Notes that a stream connects. Its peer is told by its address, which works for one in a container too.
pub(super) fn note_connection(file: i32, (address, endpoint): (Address, Endpoint)) {
    let os::Kind::Socket(inode) = os::describe(file) else { return };
    let outside = &mut *lock(&OUTSIDE);
    let to = outside.destination(&address);
    let Some(socket) = outside.sockets.get_mut(&inode) else { return };
    socket.to = Some(to);
    if socket.leads_outside() {
        if children::listens_at(&endpoint, true) {
            os::set_no_delay(file)
        } else {
            clock::meet_other_process()
        }
        (socket.endpoint, outside.traffic) = (Some(endpoint), outside.traffic + 1);
    }
    socket.request = Some(Unanswered::Connect(if socket.leads_outside() { outside.traffic } else { 0 }));
}

/// Notes that something was sent through `file`, or received.
pub(super) fn note_traffic(file: i32, kind: os::Kind, is_sent: bool) {
    let outside = &mut *lock(&OUTSIDE);
    match kind {
        os::Kind::Socket(inode) => {
            let Some(socket) = outside.sockets.get_mut(&inode) else { return };
            outside.traffic += u64::from(socket.leads_outside());
            let number = if socket.leads_outside() { outside.traffic } else { 0 };
            (socket.file, socket.request) = (file, is_sent.then_some(Unanswered::Data(number)));
        }
        os::Kind::Pipe if children::has_any() => {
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
pub(super) fn close_sockets_of(process: &'static Process, spares_connections: bool) {
    let mut outside = lock(&OUTSIDE);
    let own = outside.sockets.iter().filter(|(_, socket)| socket.owner.is(process));
    let own = own.filter(|(_, socket)| socket.is_listener || !spares_connections);
    let inodes: Vec<u64> = own.map(|(inode, _)| *inode).collect();
    outside.sockets.retain(|inode, _| !inodes.contains(inode));
    if let Some(stand_in) = (!inodes.is_empty()).then(|| os::sever(&inodes)).flatten() {
        outside.sockets.insert(stand_in, Socket { is_severed: true, ..Socket::new(-1, process) });
    }
}
