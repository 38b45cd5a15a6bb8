//! The supervisor's own process. It has one thread, which answers requests and attends to the threads that it traces.
//!
//! A process reads the clock through its vDSO, where it gets functions of ours. A seccomp filter stops it at each wait
//! with a time limit, which the supervisor takes over. None of this needs root or a namespace.

mod address;
mod capture;
mod clock;
mod filter;
pub(super) mod launch;
pub(super) mod os;
mod probe;
mod process;
mod sockets;
mod stops;
mod timers;
mod waits;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Resource, Rlimit, Signal, geteuid, getrlimit, kill_process, setrlimit};

use self::capture::{Captures, Disguise};
use self::clock::{Clock, MILLISECOND, nanoseconds, real};
use self::os::{Order, Registers};
use self::probe::{Probe, Seen};
use self::process::{Equipment, Process};
use self::sockets::Sockets;
use self::waits::{RECEIVES, Wait};
use super::messages::{Capture, Endpoint, Family, Request, Sight, encode};

pub(super) type Channel = std::os::unix::net::UnixStream;

/// A wait of up to this length also ends after that much real time, if another thread of its process runs. CPython
/// and Go take the processor from a thread by such waits.
const TIME_SLICE: i64 = 20 * MILLISECOND;
/// A timer that is set for later than this stands for no limit.
const NEVER: Duration = Duration::from_secs(10 * 365 * 86_400);
/// The first and the longest pause between two looks at threads that run.
const PAUSES: [i64; 2] = [30_000, MILLISECOND];

struct Thread {
    process: i32,
    probe: Probe,
    wait: Option<Wait>,
    /// The wait that a signal has cut short, and that the kernel may have it take up again.
    interrupted: Option<Wait>,
    /// Another call at whose end it is to stop, as it was made.
    call: Option<Registers>,
    /// The addresses in its memory that are to be put right when its call ends.
    disguises: Vec<Disguise>,
    /// Whether a signal has stopped it.
    is_stopped: bool,
    is_new: bool,
    /// Whether it is a fork of the caller, which may never call `exec`.
    needs_equipment: bool,
}

struct Tracer {
    clock: Clock,
    equipment: Result<Equipment, String>,
    threads: BTreeMap<i32, Thread>,
    processes: BTreeMap<i32, Process>,
    sockets: Sockets,
    captures: Captures,
    /// The caller's thread that is about to start a family.
    guest: Option<i32>,
    /// The first stops of threads whose parents have yet to name them.
    unclaimed: Vec<(i32, i32)>,
    /// Whether anything has happened since the last look that found every thread asleep.
    has_changed: bool,
    escape: Option<String>,
    notices: OwnedFd,
    /// The real time at which to look for short waits again.
    slice_ends: i64,
    /// Where further callers come, and the families that outlive each of them.
    shared: Option<(UnixListener, Vec<Family>)>,
}

/// Something that ends a wait or fires a timer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Alarm {
    Wait { thread: i32 },
    Timer { process: i32, position: usize },
}

fn serve(mut channel: Channel) {
    let Ok(notices) = os::child_notices() else { return };
    // Each thread takes three descriptors.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let (clock, equipment) = (Clock::new(), Equipment::new().map_err(|error| error.to_string()));
    let (threads, processes, sockets, guest, unclaimed, has_changed, escape, slice_ends, shared) = Default::default();
    let mut tracer = Tracer {
        clock,
        equipment,
        threads,
        processes,
        sockets,
        captures: Captures::default(),
        guest,
        unclaimed,
        has_changed,
        escape,
        notices,
        slice_ends,
        shared,
    };
    loop {
        tracer.converse(&channel);
        let kept = tracer.shared.as_ref().map(|(_, kept)| kept.clone()).unwrap_or_default();
        tracer.kill(|family| !kept.contains(&family));
        let _ = (&channel).write_all(&encode(&tracer.shared.is_none()));
        let Some(next) = tracer.await_caller() else { return };
        channel = next;
    }
}

impl Tracer {
    /// Answers requests until the caller leaves.
    fn converse(&mut self, mut channel: &Channel) {
        let (mut requests, mut line) = (BufReader::new(channel), Vec::new());
        loop {
            while !self.work(Some(channel.as_fd()), TIME_SLICE) {}
            line.clear();
            let request = requests.read_until(b'\n', &mut line).ok().and_then(|_| serde_json::from_slice(&line).ok());
            if request.and_then(|request| self.answer(request)).is_none_or(|answer| channel.write_all(&answer).is_err())
            {
                return;
            }
        }
    }

    fn await_caller(&mut self) -> Option<Channel> {
        let listener = self.shared.as_ref()?.0.try_clone().ok()?;
        self.turn_dial(Clock::flow);
        loop {
            while !self.work(Some(listener.as_fd()), TIME_SLICE) {}
            let (caller, _) = listener.accept().ok()?;
            if rustix::net::sockopt::socket_peercred(&caller).is_ok_and(|peer| peer.uid == geteuid()) {
                return Some(caller);
            }
        }
    }

    /// None if the caller leaves.
    fn answer(&mut self, request: Request) -> Option<Vec<u8>> {
        let is_inhabited = !self.processes.is_empty();
        Some(match request {
            Request::Check => encode(&self.equipment.as_ref().map(drop)),
            Request::Follow(thread, capture) => encode(&self.follow(thread, capture)),
            Request::Origin(port, caller) => encode(&self.captures.take_origin(port, caller)),
            Request::Unfollow => encode(&self.unfollow()),
            Request::SetWallClock(start) => self.turn_dial(|clock| clock.start_wall(start, is_inhabited)),
            Request::Hold(now) => self.turn_dial(|clock| clock.hold(now)),
            Request::Advance { now, leap } => self.turn_dial(|clock| clock.advance(now, leap)),
            Request::Flow => encode(&drop(self.turn_dial(Clock::flow))),
            Request::Fire => encode(&self.fire_next()),
            Request::Look { limit, own } => encode(&self.look(real() + nanoseconds(limit), &own)),
            Request::Listeners => {
                self.attend_all();
                encode(&self.sockets.listeners())
            }
            Request::IsAlive(family) => {
                self.attend_all();
                encode(&self.is_alive(family))
            }
            Request::Kill(family) => encode(&self.kill(|own| own == family)),
            Request::Release => encode(&self.release()),
            Request::Share(name) => {
                let listener = SocketAddr::from_abstract_name(name).and_then(|name| UnixListener::bind_addr(&name));
                let listener = self.shared.take().map(|(earlier, _)| earlier).or(listener.ok());
                self.shared = listener.map(|it| (it, self.processes.values().map(|it| it.family).collect()));
                encode(&())
            }
            Request::Leave => return None,
        })
    }

    fn follow(&mut self, thread: i32, capture: Option<Capture>) -> Result<(), String> {
        os::order(thread, Order::Seize, stops::GUEST_OPTIONS).map_err(|error| {
            format!("ptrace is refused, as under a debugger or in a strict sandbox: {}", error.kind())
        })?;
        (self.guest, self.captures.next) = (Some(thread), capture);
        Ok(())
    }

    /// Lets the guest go, if it has started nothing.
    fn unfollow(&mut self) {
        self.guest = self.guest.filter(|guest| os::order(*guest, Order::Interrupt, 0).is_ok());
        while let Some((id, status)) = self.guest.and_then(|guest| os::next_change(guest, true)) {
            self.attend(id, status);
        }
    }

    fn release(&mut self) -> bool {
        self.attend_all();
        let is_alone = self.threads.len() == 1 && self.alarms().next().is_none();
        if is_alone {
            self.guest = self.threads.pop_first().map(|(id, _)| id);
            self.processes.clear();
            self.unfollow();
        }
        is_alone
    }

    /// Changes the clock for every process, and gives the answer that says how it stands.
    fn turn_dial(&mut self, change: impl FnOnce(&mut Clock)) -> Vec<u8> {
        change(&mut self.clock);
        self.processes.values().for_each(|process| drop(process.set_dial(self.clock.dial)));
        encode(&self.clock.dial)
    }

    /// Waits up to `limit` for something to do, and does it. True if `caller` can be read.
    fn work(&mut self, caller: Option<BorrowedFd<'_>>, limit: i64) -> bool {
        let next_timer = self.alarms().map(|(deadline, _)| deadline - self.clock.now()).min();
        let limit = next_timer.filter(|_| !self.clock.is_held()).map_or(limit, |next| next.clamp(0, limit));
        let files = [Some(self.notices.as_fd()), caller].into_iter().flatten();
        let mut files: Vec<_> = files.map(|file| PollFd::from_borrowed_fd(file, PollFlags::IN)).collect();
        let _ = poll(&mut files, Duration::from_nanos(limit as u64).try_into().ok().as_ref());
        let [has_notice, is_called] = [0, 1].map(|at| files.get(at).is_some_and(|file| !file.revents().is_empty()));
        if has_notice {
            let _ = rustix::io::read(&self.notices, &mut [0; 128]);
            self.attend_all();
        }
        while !self.clock.is_held() && self.fire_next() {}
        if real() >= self.slice_ends {
            self.slice_ends = real() + TIME_SLICE;
            self.end_short_waits();
        }
        is_called
    }

    fn attend_all(&mut self) {
        // Threads that keep stopping must not keep a request from its answer.
        for _ in 0..256 {
            let Some((id, status)) = os::next_change(-1, false) else { return };
            self.attend(id, status);
        }
        let _ = kill_process(rustix::process::getpid(), Signal::CHILD);
    }

    /// Each with its deadline.
    fn alarms(&self) -> impl Iterator<Item = (i64, Alarm)> {
        let waits = self.threads.iter().filter_map(|(thread, it)| {
            it.wait.as_ref().filter(|wait| !wait.is_over).map(|wait| (wait.deadline, Alarm::Wait { thread: *thread }))
        });
        waits.chain(self.processes.values().flat_map(|it| {
            let alarm = |position| Alarm::Timer { process: it.id, position };
            it.timers.iter().enumerate().map(move |(position, timer)| (timer.deadline, alarm(position)))
        }))
    }

    /// False if nothing is due.
    fn fire_next(&mut self) -> bool {
        let Some((_, alarm)) = self.alarms().min().filter(|(deadline, _)| *deadline <= self.clock.now()) else {
            return false;
        };
        self.has_changed = true;
        match alarm {
            Alarm::Wait { thread } => self.end_wait(thread),
            Alarm::Timer { process: id, position } => {
                let process = self.processes.get_mut(&id).expect("a timer has its process");
                let timer = process.expire(position, &self.clock);
                if timer.name.is_none() {
                    let _ = Pid::from_raw(id).map(|id| kill_process(id, Signal::ALARM));
                } else {
                    process.due.push(timer);
                    let mut threads = self.threads.iter().rev().filter(|(_, thread)| thread.process == id);
                    threads.any(|(thread, _)| os::order(*thread, Order::Interrupt, 0).is_ok());
                }
            }
        }
        true
    }

    fn end_wait(&mut self, thread: i32) {
        self.threads.get_mut(&thread).and_then(|it| it.wait.as_mut()).into_iter().for_each(|wait| wait.is_over = true);
        let _ = os::order(thread, Order::Interrupt, 0);
    }

    fn end_short_waits(&mut self) {
        let has_lasted = |wait: &Wait| wait.length <= TIME_SLICE && !wait.is_over && real() - wait.began >= TIME_SLICE;
        let runs = |process| self.threads.values().any(|other| other.process == process && other.probe.is_running());
        let starved =
            self.threads.iter().filter(|(_, it)| it.wait.as_ref().is_some_and(has_lasted) && runs(it.process));
        starved.map(|(id, _)| *id).collect::<Vec<_>>().into_iter().for_each(|thread| self.end_wait(thread));
    }

    /// Waits for every thread to sleep, until the real time `end` at the latest.
    fn look(&mut self, end: i64, own: &[Endpoint]) -> Sight {
        let mut pause = PAUSES[0];
        let is_asleep = loop {
            self.attend_all();
            if self.are_all_asleep() {
                break true;
            } else if real() >= end {
                break false;
            }
            self.work(None, pause);
            pause = (2 * pause).min(PAUSES[1]);
        };
        let is_at_rest = is_asleep && !std::mem::take(&mut self.has_changed);
        let mut families: BTreeMap<Family, Option<i64>> = self.processes.values().map(|it| (it.family, None)).collect();
        for (deadline, alarm) in self.alarms().filter(|(deadline, _)| self.clock.count(*deadline) < NEVER) {
            let process = match alarm {
                Alarm::Wait { thread } => self.threads[&thread].process,
                Alarm::Timer { process, .. } => process,
            };
            let next = families.entry(self.processes[&process].family).or_default();
            *next = Some(next.map_or(deadline, |next| next.min(deadline)));
        }
        Sight {
            is_asleep,
            is_at_rest,
            families: families
                .into_iter()
                .map(|(family, next)| (family, next.map(|it| self.clock.count(it))))
                .collect(),
            listeners: self.sockets.listeners(),
            outside: if is_at_rest { self.sockets.outside(own, |id| self.processes.get(&id)) } else { Vec::new() },
            visited: if is_at_rest { self.sockets.take_visited(own) } else { Vec::new() },
            escape: self.escape.clone(),
            refused: self.captures.refused,
        }
    }

    /// One pass over all threads. One may be woken by another that is looked at later, so it takes two to be sure.
    fn are_all_asleep(&mut self) -> bool {
        self.threads.values_mut().rev().all(|thread| {
            let call = match thread.probe.look(thread.is_stopped) {
                Seen::StillAsleep => return true,
                Seen::FallenAsleep(call) => call,
                Seen::Running => return false,
            };
            self.has_changed = true;
            if thread.wait.as_ref().is_none_or(|wait| !wait.is_traced()) {
                let process = &self.processes[&thread.process];
                let limit = call.filter(|(number, _)| RECEIVES.contains(number)).and_then(|(_, file)| {
                    let (socket, limit) = process.receive_limits.get(&file)?;
                    (*limit > 0 && process.describe(file).as_ref() == Some(socket)).then_some(*limit)
                });
                thread.wait = limit.map(|limit| Wait::to_receive(limit, &self.clock));
            }
            true
        })
    }
}
