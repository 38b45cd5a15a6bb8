//! What the supervisor does when a traced thread stops or ends.

use std::io;

use libc::c_long;
use rustix::process::{Pid, Signal, kill_process};

use super::capture::Treatment;
use super::os::{self, Order, Registers};
use super::probe::Probe;
use super::process::{Process, SYSTEM_CALL_STOP};
use super::timers::Arming;
use super::waits::{self, Wait};
use super::{Thread, Tracer};
use crate::supervisor::Family;

/// What is to be told of the thread that starts a family, and of the threads in one.
pub const GUEST_OPTIONS: i32 = libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK;
const OPTIONS: i32 = GUEST_OPTIONS
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACESECCOMP
    | libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_EXITKILL;

impl Tracer {
    /// Deals with one change of the thread `id`.
    pub(super) fn attend(&mut self, id: i32, status: i32) {
        self.has_changed = true;
        let (signal, event) = (libc::WSTOPSIG(status), status >> 16);
        // An error means that the thread has been killed meanwhile, which is the next thing to hear of it.
        let _ = match event {
            _ if !libc::WIFSTOPPED(status) => return self.bury(id),
            _ if self.guest == Some(id) => self.attend_guest(id, signal, event),
            // A child may stop before its parent has said whose it is.
            _ if !self.threads.contains_key(&id) => return self.unclaimed.push((id, status)),
            libc::PTRACE_EVENT_SECCOMP => self.begin_call(id),
            libc::PTRACE_EVENT_STOP => self.attend_pause(id, signal),
            libc::PTRACE_EVENT_EXEC => self.attend_exec(id),
            0 if signal == SYSTEM_CALL_STOP => self.end_call(id),
            0 => os::order(id, Order::Continue, signal),
            _ => os::subject_of_event(id).and_then(|child| {
                self.add_child(self.threads[&id].process, child);
                os::order(id, Order::Continue, 0)
            }),
        };
    }

    /// The guest is the caller's own thread, which is let go as soon as it has its child.
    fn attend_guest(&mut self, id: i32, signal: i32, event: i32) -> io::Result<()> {
        if event == 0 {
            return os::order(id, Order::Continue, signal);
        } else if event != libc::PTRACE_EVENT_STOP {
            let child = os::subject_of_event(id)?;
            self.processes.insert(child, Process::new(child, child, None));
            self.captures.found(child);
            // After a `vfork` the memory is still the parent's, and must stay as it is until `exec`.
            self.add_thread(child, child, event == libc::PTRACE_EVENT_FORK);
        }
        self.guest = None;
        os::order(id, Order::Detach, 0)
    }

    fn add_child(&mut self, parent: i32, child: i32) {
        let is_thread = std::fs::exists(format!("/proc/{parent}/task/{child}")).unwrap_or(false);
        let Process { family, stub, .. } = self.processes[&parent];
        if !is_thread {
            let process = Process::new(child, family, stub);
            self.note_escape(&process, process.set_dial(self.clock.dial));
            self.processes.insert(child, process);
        }
        self.add_thread(if is_thread { parent } else { child }, child, false);
    }

    fn add_thread(&mut self, process: i32, id: i32, needs_equipment: bool) {
        let (wait, interrupted, call, disguises, is_stopped) = Default::default();
        let (probe, is_new) = (Probe::of(process, id), true);
        let thread = Thread { process, probe, wait, interrupted, call, disguises, is_stopped, is_new, needs_equipment };
        self.threads.insert(id, thread);
        if let Some(position) = self.unclaimed.iter().position(|(own, _)| *own == id) {
            let (_, status) = self.unclaimed.remove(position);
            self.attend(id, status);
        } else if !std::fs::exists(format!("/proc/{id}")).unwrap_or(true) {
            self.bury(id);
        }
    }

    fn bury(&mut self, id: i32) {
        self.guest = self.guest.filter(|guest| *guest != id);
        self.unclaimed.retain(|(own, _)| *own != id);
        self.threads.remove(&id);
        if let Some(family) = self.processes.remove(&id).map(|it| it.family).filter(|it| !self.is_alive(*it)) {
            self.sockets.forget(family);
            self.captures.forget(family);
        }
    }

    fn note_escape(&mut self, process: &Process, result: io::Result<()>) {
        // One that is being killed has no memory any more.
        let is_dying = |error: &io::Error| {
            error.raw_os_error() == Some(libc::ESRCH)
                || [io::ErrorKind::WriteZero, io::ErrorKind::NotFound].contains(&error.kind())
        };
        if let Some(error) = result.err().filter(|error| !is_dying(error)) {
            self.escape.get_or_insert(format!("`{}` cannot be given the clock: {error}", process.name()));
        }
    }

    fn equip(&mut self, id: i32) {
        let (Some(mut process), Ok(equipment)) = (self.processes.remove(&id), &self.equipment) else { return };
        let result = process.equip(equipment, self.clock.dial).or_else(|error| os::registers(id).and(Err(error)));
        self.note_escape(&process, result);
        self.processes.insert(id, process);
    }

    fn attend_exec(&mut self, id: i32) -> io::Result<()> {
        // Whichever thread has called it now has the first one's id, and the others are gone.
        self.threads.retain(|_, thread| thread.process != id);
        self.add_thread(id, id, false);
        self.threads.entry(id).and_modify(|thread| thread.is_new = false);
        self.processes.entry(id).and_modify(|process| process.timers.retain(|timer| timer.name.is_none()));
        self.equip(id);
        os::order(id, Order::Continue, 0)
    }

    /// A thread pauses when it is new, when it has been interrupted, and when a signal stops it.
    fn attend_pause(&mut self, id: i32, signal: i32) -> io::Result<()> {
        let thread = self.threads.get_mut(&id).ok_or(io::ErrorKind::NotFound)?;
        thread.is_stopped = signal != libc::SIGTRAP;
        if std::mem::take(&mut thread.is_new) {
            os::order(id, Order::SetOptions, OPTIONS)?;
        }
        if thread.is_stopped {
            return os::order(id, Order::Listen, 0);
        } else if std::mem::take(&mut thread.needs_equipment) {
            self.equip(id);
        }
        self.end_call(id)
    }

    /// The filter has stopped a thread at the start of a system call.
    fn begin_call(&mut self, id: i32) -> io::Result<()> {
        let thread = self.threads.get_mut(&id).ok_or(io::ErrorKind::NotFound)?;
        let process = self.processes.get_mut(&thread.process).ok_or(io::ErrorKind::NotFound)?;
        let (mut registers, clock) = (os::registers(id)?, &self.clock);
        let (number, interrupted) = (registers.orig_rax as c_long, thread.interrupted.take());
        match self.captures.treat(process, id, &registers, &self.sockets) {
            None => {}
            Some(Treatment::Answered(result)) => {
                (thread.wait, thread.call) = (None, None);
                os::set_registers(id, Registers { orig_rax: u64::MAX, rax: result as u64, ..registers })?;
                return self.end_call(id);
            }
            Some(Treatment::Disguised(disguises)) => {
                (thread.wait, thread.call, thread.disguises) = (None, None, disguises);
                return os::order(id, Order::Step, 0);
            }
        }
        let resumed = interrupted.filter(|wait| number == libc::SYS_restart_syscall && wait.is_resumed_by(&registers));
        (thread.wait, thread.call) = (resumed.or_else(|| Wait::of(registers, process, clock)), None);
        let arming = || waits::read_clock(&registers, process, clock).map(Arming::Answered);
        match (&thread.wait, arming().or_else(|| process.arm(&registers, clock))) {
            (Some(wait), _) => wait.begin(&mut registers),
            (_, Some(Arming::Answered(result))) => (registers.orig_rax, registers.rax) = (u64::MAX, result as u64),
            (_, Some(Arming::Changed(changed))) => thread.call = Some(std::mem::replace(&mut registers, *changed)),
            _ if matches!(number, libc::SYS_listen | libc::SYS_connect) => thread.call = Some(registers),
            _ if number == libc::SYS_setsockopt && registers.rsi as i32 == libc::SOL_SOCKET => {
                let file = registers.rdi as i32;
                let limit = process.describe(file).zip(process.read_time(registers.r10, 1_000));
                process.receive_limits.extend(limit.map(|limit| (file, limit)));
            }
            _ => {}
        }
        os::set_registers(id, registers)?;
        os::order(id, if thread.wait.is_some() || thread.call.is_some() { Order::Step } else { Order::Continue }, 0)
    }

    /// A thread has stopped on its way back from the kernel.
    fn end_call(&mut self, id: i32) -> io::Result<()> {
        let thread = self.threads.get_mut(&id).ok_or(io::ErrorKind::NotFound)?;
        let process = self.processes.get_mut(&thread.process).ok_or(io::ErrorKind::NotFound)?;
        let mut registers = os::registers(id)?;
        thread.disguises.drain(..).for_each(|disguise| disguise.lift(process));
        if let Some(wait) = thread.wait.take() {
            thread.interrupted = wait.end(&mut registers, process, &self.clock).then_some(wait);
            os::set_registers(id, registers)?;
        } else if let Some(call) = thread.call.take() {
            let call = Registers { rax: registers.rax, ..call };
            os::set_registers(id, call)?;
            if matches!(call.orig_rax as c_long, libc::SYS_listen | libc::SYS_connect) {
                self.sockets.note(process, id, &call);
            }
        }
        if !process.due.is_empty() {
            process.fire_due(id);
            // Only on its way through a pause does the kernel take up again the call that was interrupted for this.
            os::order(id, Order::Interrupt, 0)?;
        }
        os::order(id, Order::Continue, 0)
    }

    pub(super) fn is_alive(&self, family: Family) -> bool {
        self.processes.values().any(|process| process.family == family)
    }

    /// Kills the families that `is_meant` picks, and waits for their ends. An id is never reused before that wait.
    pub(super) fn kill(&mut self, is_meant: impl Fn(Family) -> bool) {
        let mut killed = Vec::new();
        loop {
            let left: Vec<i32> = self.processes.values().filter(|it| is_meant(it.family)).map(|it| it.id).collect();
            for id in left.iter().filter(|id| !killed.contains(*id)).filter_map(|id| Pid::from_raw(*id)) {
                let _ = kill_process(id, Signal::KILL);
            }
            killed = left;
            match (!killed.is_empty()).then(|| os::next_change(-1, true)).flatten() {
                Some((id, status)) => self.attend(id, status),
                None => return,
            }
        }
    }
}
