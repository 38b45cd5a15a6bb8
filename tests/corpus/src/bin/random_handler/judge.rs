//! Finds every harm that a program can come to, with nothing of retrial's: no ledger, no simulation and no search.
//!
//! It walks all states of two processes and a queue, under the faults that the manual describes. Unlike in retrial,
//! each process truly has its own memory, a crash can also fall around a read, and workers swap without a limit.

use std::collections::{BTreeSet, HashSet};
use std::mem::{Discriminant, discriminant};

use crate::books::{Books, Call, Harm};
use crate::delivery::{Delivery, Memory, Next, Process, Reply};
use crate::program::{Order, Program};

/// The seconds between deliveries, and those of a stall.
const PAUSE: u64 = 120;
const REDELIVERIES: u8 = 5;

/// The books after a run with no fault, if that acknowledges each message at its first delivery.
pub fn baseline(program: &Program) -> Option<Books> {
    let (mut books, mut memory, mut random) = (Books::default(), Memory::EMPTY, 0);
    let process = &mut Model { memory: &mut memory, now: 0, random: &mut random };
    for message in 0..program.messages {
        let mut delivery = Delivery::of(message);
        let mut next = delivery.begin(program, process);
        while let Next::Call(call) = next {
            next = delivery.resume(Reply::Answer(books.apply(call, false)), program, process);
        }
        (next == Next::Acknowledge).then_some(())?;
    }
    Some(books)
}

/// The harms of all runs with up to this many faults, among which messages overlap and overtake if they `may_mix`.
pub fn harms(program: &Program, usual: &Books, faults: u8, may_mix: bool) -> BTreeSet<Harm> {
    let start = State {
        books: Books::default(),
        now: 0,
        random: 0,
        faults,
        queue: (0..program.messages).collect(),
        is_unordered: program.order == Order::Any,
        tries: [Tries::default(); 2],
        memories: [Memory::EMPTY; 2],
        jobs: [None; 2],
    };
    let mut walk = Walk { program, may_mix, seen: HashSet::new(), open: vec![start] };
    let mut harms = BTreeSet::new();
    while let Some(state) = walk.open.pop() {
        if state.jobs == [None; 2] && state.queue.is_empty() {
            harms.extend(state.books.harms(usual, program.declares_payload));
        }
        walk.expand(&state);
    }
    harms
}

struct Model<'a> {
    memory: &'a mut Memory,
    now: u64,
    random: &'a mut u64,
}

impl Process for Model<'_> {
    fn memory<R>(&mut self, access: impl FnOnce(&mut Memory) -> R) -> R {
        access(self.memory)
    }

    fn now(&self) -> u64 {
        self.now
    }

    fn random(&mut self) -> u64 {
        *self.random += 1;
        *self.random
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct State {
    books: Books,
    now: u64,
    random: u64,
    /// How many more faults may come.
    faults: u8,
    queue: Vec<u8>,
    /// Whether a message that fails goes behind those that wait.
    is_unordered: bool,
    tries: [Tries; 2],
    memories: [Memory; 2],
    jobs: [Option<Job>; 2],
}

/// How a message has fared.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Tries {
    has_arrived: bool,
    is_acknowledged: bool,
    /// At each worker.
    failures: [u8; 2],
}

/// A message at a worker.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Job {
    message: u8,
    delivery: Delivery,
    stage: Stage,
    /// The time at which it can go on.
    due: u64,
    outage: Option<Discriminant<Call>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Stage {
    /// It arrives at any time until the other worker's delivery ends.
    Expected,
    Sent,
    Calling(Call),
    /// The call has stalled on its way back.
    Answered(Reply),
}

struct Walk<'a> {
    program: &'a Program,
    may_mix: bool,
    seen: HashSet<State>,
    open: Vec<State>,
}

impl Walk<'_> {
    /// Notes the state that `change` leads to, if there are that many faults left.
    fn branch(&mut self, state: &State, faults: u8, change: impl FnOnce(&mut State)) {
        let Some(faults) = state.faults.checked_sub(faults) else { return };
        let mut next = State { faults, ..state.clone() };
        change(&mut next);
        if self.seen.insert(next.clone()) {
            self.open.push(next);
        }
    }

    fn expand(&mut self, state: &State) {
        let waiting = state.jobs.iter().flatten().filter(|job| job.stage != Stage::Expected);
        match waiting.map(|job| job.due).min() {
            None => self.send_next(state),
            Some(due) if due > state.now => self.branch(state, 0, |state| state.now = due),
            Some(_) => {}
        }
        let program = self.program;
        for (worker, job) in state.jobs.into_iter().enumerate() {
            let Some(job) = job.filter(|job| job.due <= state.now) else { continue };
            match job.stage {
                Stage::Expected | Stage::Sent => self.begin(state, worker, job.message),
                Stage::Calling(call) => self.call(state, worker, job, call),
                Stage::Answered(reply) => self.branch(state, 0, |state| state.run(program, worker, Some(reply))),
            }
        }
    }

    fn send_next(&mut self, state: &State) {
        if state.queue.is_empty() {
            for message in (0..self.program.messages).filter(|it| state.tries[usize::from(*it)].is_acknowledged) {
                self.branch(state, 1, |state| {
                    state.tries[usize::from(message)] = Tries { has_arrived: true, ..Tries::default() };
                    state.send(0, message, Stage::Sent);
                });
            }
            return;
        }
        self.branch(state, 0, |state| state.send_from_queue(0, Stage::Sent));
        if self.may_mix && state.queue.len() > 1 {
            self.branch(state, 1, |state| {
                state.queue.rotate_left(1);
                state.is_unordered = true;
            });
        }
    }

    fn begin(&mut self, state: &State, worker: usize, message: u8) {
        let program = self.program;
        self.branch(state, 0, |state| state.run(program, worker, None));
        if worker > 0 || state.jobs[1].is_some() {
            return;
        }
        self.branch(state, 1, |state| {
            state.send(1, message, Stage::Expected);
            state.run(program, 0, None);
        });
        if self.may_mix && !state.queue.is_empty() {
            self.branch(state, 1, |state| {
                state.is_unordered = true;
                state.send_from_queue(1, Stage::Expected);
                state.run(program, 0, None);
            });
        }
    }

    fn call(&mut self, state: &State, worker: usize, job: Job, call: Call) {
        let program = self.program;
        let reply = move |state: &mut State, reply| state.run(program, worker, Some(reply));
        if job.outage == Some(discriminant(&call)) {
            return self.branch(state, 0, |state| reply(state, Reply::Refused));
        }
        let crash = move |state: &mut State| {
            state.memories[worker] = Memory::EMPTY;
            state.end(worker, false);
        };
        let stall = move |state: &mut State, stage| {
            state.jobs[worker] = Some(Job { stage, due: state.now + PAUSE, ..job });
        };
        let is_cancellable = matches!(call, Call::Charge { .. });

        self.branch(state, 1, |state| reply(state, Reply::Refused));
        self.branch(state, 1, |state| {
            state.jobs[worker] = Some(Job { outage: Some(discriminant(&call)), ..job });
            reply(state, Reply::Refused);
        });
        self.branch(state, 1, crash);
        self.branch(state, 1, |state| stall(state, job.stage));
        if is_cancellable {
            self.branch(state, 1, |state| state.end(worker, false));
        }
        if !matches!(call, Call::IsDone(_)) {
            self.branch(state, 1, |state| reply(state, Reply::TimedOut));
        }

        for throttles in 0..=u8::from(matches!(call, Call::Batch(..))) {
            let mut after = state.clone();
            let answer = Reply::Answer(after.books.apply(call, throttles > 0));
            self.branch(&after, throttles, |state| reply(state, answer));
            self.branch(&after, throttles + 1, crash);
            self.branch(&after, throttles + 1, |state| stall(state, Stage::Answered(answer)));
            if is_cancellable {
                self.branch(&after, throttles + 1, |state| state.end(worker, false));
            }
            if !matches!(call, Call::IsDone(_)) {
                self.branch(&after, throttles + 1, |state| reply(state, Reply::TimedOut));
            }
        }
    }
}

impl State {
    fn send_from_queue(&mut self, worker: usize, stage: Stage) {
        let message = self.queue.remove(0);
        self.send(worker, message, stage);
    }

    fn send(&mut self, worker: usize, message: u8, stage: Stage) {
        let is_again = std::mem::replace(&mut self.tries[usize::from(message)].has_arrived, true);
        let due = self.now + if is_again && stage == Stage::Sent { PAUSE } else { 0 };
        self.jobs[worker] = Some(Job { message, delivery: Delivery::of(message), stage, due, outage: None });
    }

    /// Runs a worker up to its next call, from the start or from the reply to its latest.
    fn run(&mut self, program: &Program, worker: usize, reply: Option<Reply>) {
        let Some(job) = &mut self.jobs[worker] else { return };
        let process = &mut Model { memory: &mut self.memories[worker], now: self.now, random: &mut self.random };
        let next = match reply {
            None => job.delivery.begin(program, process),
            Some(reply) => job.delivery.resume(reply, program, process),
        };
        match next {
            Next::Call(call) => job.stage = Stage::Calling(call),
            Next::Acknowledge | Next::Fail => self.end(worker, next == Next::Acknowledge),
        }
    }

    fn end(&mut self, worker: usize, is_acknowledged: bool) {
        let Some(Job { message, .. }) = self.jobs[worker].take() else { return };
        let other = self.jobs[1 - worker];
        // A message that has come before an earlier one may have to wait for that, which costs it no redelivery.
        let is_early = self.queue.iter().copied().chain(other.map(|job| job.message)).any(|it| it < message);
        let tries = &mut self.tries[usize::from(message)];
        tries.is_acknowledged |= is_acknowledged;
        tries.failures[worker] += u8::from(!is_acknowledged && !is_early);
        let is_over = tries.is_acknowledged || tries.failures[worker] > REDELIVERIES;
        let twin = other.filter(|job| job.message == message);
        if tries.is_acknowledged && twin.is_some_and(|job| job.stage == Stage::Sent && job.due > self.now) {
            self.jobs[1 - worker] = None;
        } else if let Some(job) = self.jobs[1 - worker].as_mut().filter(|job| job.stage == Stage::Expected) {
            job.stage = Stage::Sent;
        }
        if !is_over && (!self.is_unordered || self.queue.is_empty()) {
            self.send(worker, message, Stage::Sent);
        } else if !is_over && twin.is_none() {
            self.queue.push(message);
        }
    }
}
