//! Reads this process's threads and connections from `/proc`.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Read;
use std::net::SocketAddr;
use std::os::fd::RawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::OnceLock;
use std::time::Duration;

use super::syscalls::{addresses, read_clock, socket_option, thread_id};
use super::{Connections, ThreadId, Wait, Waiting};

/// What was open before any scenario began, such as the pipes to the harness. None if `/proc` is
/// of no use here, as in some sandboxes.
static INHERITED: OnceLock<Option<Vec<String>>> = OnceLock::new();

/// Notes what is open now as none of the scenario's business. Before a fork, that is done only once.
pub(crate) fn note_inherited_files() {
    INHERITED.get_or_init(|| {
        File::open(format!("/proc/self/task/{}/syscall", thread_id())).ok()?;
        // Lets the fallback for other platforms be tested on Linux.
        std::env::var_os("RETRIAL_NO_PROC").is_none().then(|| open_files().map(|(_, name)| name).collect())
    });
}

pub(crate) struct Inspector {
    tasks: File,
    inherited: &'static [String],
    /// Handles of child processes that are part of the world, and owe nothing by merely running.
    adopted: Vec<RawFd>,
    /// Each TCP socket as it was last seen.
    seen: HashMap<String, Tcp>,
}

#[derive(Clone, Copy)]
struct Tcp {
    state: u8,
    local: Option<SocketAddr>,
    peer: Option<SocketAddr>,
    segments_in: u32,
    segments_out: u32,
    /// Some data has not left yet.
    unsent: bool,
    /// We were the last to speak.
    awaits_reply: bool,
}

impl Inspector {
    pub fn open() -> Option<Self> {
        note_inherited_files();
        let inherited = INHERITED.get()?.as_deref()?;
        Some(Self { tasks: File::open("/proc/self/task").ok()?, inherited, adopted: Vec::new(), seen: HashMap::new() })
    }

    pub fn thread_count(&self) -> usize {
        // A directory has two links, and one more for each directory in it.
        self.tasks.metadata().map_or(0, |tasks| tasks.nlink().saturating_sub(2) as usize)
    }

    pub fn threads(&self) -> Vec<ThreadId> {
        numbered_entries("/proc/self/task").collect()
    }

    /// What each of `threads` waits for, if there was an instant at which none of them ran.
    ///
    /// One look is not enough: a thread seen waiting may be woken by one that is looked at later and
    /// has blocked by then. So every thread must be seen twice, without having run in between.
    pub fn all_waiting(&self, threads: &[ThreadId]) -> Option<Vec<Waiting>> {
        let look = |&thread| Some(Waiting { thread, blocks: blocks_of(thread)?, wait: wait_of(thread)? });
        let waiting: Vec<Waiting> = threads.iter().map(look).collect::<Option<_>>()?;
        (waiting.len() == 1 || self.still_wait(&waiting)).then_some(waiting)
    }

    /// Whether none of these threads has run since it was seen waiting.
    pub fn still_wait(&self, seen: &[Waiting]) -> bool {
        seen.iter().all(|seen| blocks_of(seen.thread) == Some(seen.blocks))
    }

    /// Roughly how many times slower than usual this machine is, from how many threads want each core.
    pub fn crowding(&self) -> u32 {
        let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
        let runnable = load.split([' ', '/']).nth(3).and_then(|runnable| runnable.parse().ok()).unwrap_or(0_u32);
        (runnable / std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32)).clamp(1, 10)
    }

    /// The processor time that all other threads have used.
    pub fn processor_time(&self) -> Duration {
        read_clock(libc::CLOCK_PROCESS_CPUTIME_ID).saturating_sub(read_clock(libc::CLOCK_THREAD_CPUTIME_ID))
    }

    /// Takes the child processes that run now for part of the world.
    pub fn adopt_children(&mut self) {
        self.adopted = open_files().filter(|(_, name)| name.contains("pidfd")).map(|(file, _)| file).collect();
    }

    pub fn connections(&mut self) -> Connections {
        let mut found = Connections::default();
        let (mut sockets, mut lone_pipes) = (HashMap::new(), Vec::new());
        for (file, name) in open_files().filter(|(_, name)| !self.inherited.contains(name)) {
            if name.starts_with("socket:") {
                match tcp(file, self.seen.get(&name)) {
                    Some(socket) => drop(sockets.insert(name, socket)),
                    None => found.opaque |= leads_outside(file),
                }
            } else if name.starts_with("pipe:") {
                match lone_pipes.iter().position(|other_end| *other_end == name) {
                    Some(other_end) => drop(lone_pipes.swap_remove(other_end)),
                    None => lone_pipes.push(name),
                }
            } else if name.contains("pidfd") {
                found.owed |= !self.adopted.contains(&file);
            }
        }
        found.opaque |= !lone_pipes.is_empty();

        let is_served_here = |address: Option<SocketAddr>| {
            let mut listening =
                sockets.values().filter(|socket| socket.state == LISTEN).filter_map(|socket| socket.local);
            listening.any(|own| {
                address.is_some_and(|to| to.port() == own.port() && (to.ip().is_loopback() || to.ip() == own.ip()))
            })
        };
        for socket in sockets.values().filter(|socket| LIVE.contains(&socket.state)) {
            found.traffic += u64::from(socket.segments_in) + u64::from(socket.segments_out);
            found.owed |= socket.unsent || socket.state == SYN_SENT;
            if is_served_here(socket.peer) {
                found.owed_within |= socket.awaits_reply;
            } else if !sockets.values().any(|other| other.local == socket.peer) {
                let is_client = !is_served_here(socket.local);
                found.open |= is_client;
                found.owed |= is_client && socket.awaits_reply;
            }
        }
        self.seen = sockets;
        found
    }
}

const SYN_SENT: u8 = 2;
const LISTEN: u8 = 10;
/// Established, connecting, or closed for writing only.
const LIVE: [u8; 4] = [1, SYN_SENT, 4, 5];

fn tcp(socket: RawFd, before: Option<&Tcp>) -> Option<Tcp> {
    // The offsets are those of the kernel's `struct tcp_info`, which only ever grows at its end.
    let info = socket_option::<160>(socket, libc::IPPROTO_TCP, libc::TCP_INFO)?;
    let field =
        |offset: usize| u32::from_ne_bytes([info[offset], info[offset + 1], info[offset + 2], info[offset + 3]]);
    let (unacknowledged, unsent) = (field(24), field(144));
    let (since_sent, since_received, since_acknowledged) = (field(44), field(52), field(56));
    let (segments_in, segments_out) = (field(152), field(156));
    let awaits_reply = match before {
        Some(before) if before.segments_in == segments_in => before.awaits_reply || before.segments_out != segments_out,
        // The times are coarse, and often tie on loopback. But a reply acknowledges its request.
        _ => {
            segments_out > 0
                && (unacknowledged > 0 || segments_in == 0 || since_sent.min(since_acknowledged) < since_received)
        }
    };
    let (local, peer) = addresses(socket);
    Some(Tcp { state: info[0], local, peer, segments_in, segments_out, unsent: unsent > 0, awaits_reply })
}

/// Whether a socket that is not TCP is connected to another process.
fn leads_outside(socket: RawFd) -> bool {
    let peer_process = socket_option::<4>(socket, libc::SOL_SOCKET, libc::SO_PEERCRED).map(u32::from_ne_bytes);
    peer_process.is_some_and(|peer| peer != 0 && peer != std::process::id()) || addresses(socket).1.is_some()
}

fn numbered_entries<T: std::str::FromStr>(directory: &str) -> impl Iterator<Item = T> + use<T> {
    fs::read_dir(directory).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

fn open_files() -> impl Iterator<Item = (RawFd, String)> {
    numbered_entries::<RawFd>("/proc/self/fd").filter(|file| *file > 2).filter_map(|file| {
        Some((file, fs::read_link(format!("/proc/self/fd/{file}")).ok()?.to_string_lossy().into_owned()))
    })
}

fn read_task_file<'a>(thread: ThreadId, name: &str, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let length = File::open(format!("/proc/self/task/{thread}/{name}")).ok()?.read(buffer).ok()?;
    Some(&buffer[..length])
}

/// How often a thread has blocked. None if it runs, is about to, waits for the disk, or is gone.
fn blocks_of(thread: ThreadId) -> Option<u64> {
    let mut buffer = [0; 4096];
    // The state is on the third line and the count near the end, with much between that is slow to scan.
    let mut lines = read_task_file(thread, "status", &mut buffer)?.split(|byte| *byte == b'\n');
    lines.find_map(|line| line.strip_prefix(b"State:\t"))?.strip_prefix(b"S")?;
    // A long list of groups can push the count past the buffer. The two looks then see only the state.
    let count = lines.rev().take(6).find_map(|line| line.strip_prefix(b"voluntary_ctxt_switches:\t"));
    Some(count.and_then(|count| str::from_utf8(count).ok()?.parse().ok()).unwrap_or(0))
}

fn wait_of(thread: ThreadId) -> Option<Wait> {
    let mut buffer = [0; 256];
    let mut words = str::from_utf8(read_task_file(thread, "syscall", &mut buffer)?).ok()?.split_ascii_whitespace();
    let number: libc::c_long = words.next()?.parse().ok().filter(|number| *number >= 0)?;
    let mut arguments = [0; 6];
    for (argument, word) in arguments.iter_mut().zip(words) {
        *argument = u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()?;
    }
    let milliseconds = |timeout: u64| u64::try_from(timeout as i32).ok().map(Duration::from_millis);
    let timeout = match number {
        libc::SYS_futex => {
            let limit = timespec_at(arguments[3]).map(|time| futex_timeout(arguments[1] as i32, time));
            return Some(Wait::Lock(arguments[0] as usize, limit));
        }
        libc::SYS_epoll_pwait => milliseconds(arguments[3]),
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        libc::SYS_epoll_wait => milliseconds(arguments[3]),
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        libc::SYS_poll => milliseconds(arguments[2]),
        libc::SYS_epoll_pwait2 => timespec_at(arguments[3]),
        libc::SYS_ppoll => timespec_at(arguments[2]),
        libc::SYS_pselect6 => timespec_at(arguments[4]),
        libc::SYS_nanosleep => return timespec_at(arguments[0]).map(Wait::Sleep),
        libc::SYS_clock_nanosleep => {
            let is_absolute = arguments[1] as i32 & libc::TIMER_ABSTIME != 0;
            let start = if is_absolute { read_clock(arguments[0] as libc::clockid_t) } else { Duration::ZERO };
            return timespec_at(arguments[2]).map(|time| Wait::Sleep(time.saturating_sub(start)));
        }
        libc::SYS_restart_syscall => return Some(Wait::Sleep(Duration::ZERO)),
        libc::SYS_wait4 | libc::SYS_waitid | libc::SYS_flock | libc::SYS_fcntl => return Some(Wait::Process),
        _ => return Some(Wait::Input),
    };
    Some(Wait::Events(timeout))
}

fn futex_timeout(operation: i32, time: Duration) -> Duration {
    if operation & libc::FUTEX_CMD_MASK != libc::FUTEX_WAIT_BITSET {
        return time;
    }
    let is_realtime = operation & libc::FUTEX_CLOCK_REALTIME != 0;
    time.saturating_sub(read_clock(if is_realtime { libc::CLOCK_REALTIME } else { libc::CLOCK_MONOTONIC }))
}

/// Reads a `timespec` from another thread's stack. Going through the kernel keeps a stale pointer harmless.
fn timespec_at(address: u64) -> Option<Duration> {
    const WORD: usize = size_of::<usize>();
    if address == 0 {
        return None;
    }
    let mut words = [[0; WORD]; 2];
    let _ = File::open("/proc/self/mem").and_then(|memory| memory.read_exact_at(words.as_flattened_mut(), address));
    let [seconds, nanoseconds] = words.map(|word| usize::from_ne_bytes(word) as u64);
    Some(Duration::from_secs(seconds).saturating_add(Duration::from_nanos(nanoseconds)))
}
