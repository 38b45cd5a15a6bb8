//! Runs a program on one message, from call to call. The target and the judge both drive this.

use crate::books::{COMMON_ITEM, Call};
use crate::program::{Item, Key, MemoryUse, OnError, OnRejected, Otherwise, Program, Step};

/// What a process remembers from one delivery to the next.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Memory {
    handled: u8,
    seen: [bool; 2],
    instance: Option<u64>,
}

impl Memory {
    pub const EMPTY: Self = Self { handled: 0, seen: [false; 2], instance: None };
}

/// What the process that runs a delivery gives it.
pub trait Process {
    fn memory<R>(&mut self, access: impl FnOnce(&mut Memory) -> R) -> R;
    /// In seconds.
    fn now(&self) -> u64;
    fn random(&mut self) -> u64;
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reply {
    Answer(bool),
    Refused,
    TimedOut,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Next {
    Call(Call),
    Acknowledge,
    Fail,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Delivery {
    message: u8,
    step: usize,
    has_retried: bool,
    has_resent: bool,
    has_coupon: bool,
}

impl Delivery {
    pub fn of(message: u8) -> Self {
        Self { message, step: 0, has_retried: false, has_resent: false, has_coupon: false }
    }

    pub fn begin(&mut self, program: &Program, process: &mut impl Process) -> Next {
        let message = usize::from(self.message);
        let is_seen = process.memory(|memory| {
            memory.handled += u8::from(program.memory == MemoryUse::Counter);
            let is_seen = memory.seen[message];
            memory.seen[message] |= program.memory == MemoryUse::Begun;
            is_seen
        });
        if is_seen { Next::Acknowledge } else { self.go_on(0, program, process) }
    }

    /// Takes the reply to the latest call.
    pub fn resume(&mut self, reply: Reply, program: &Program, process: &mut impl Process) -> Next {
        let (step, on_error) = program.steps[self.step];
        let answer = match (reply, on_error) {
            (Reply::Answer(answer), _) => answer,
            (_, OnError::Ignore) => return self.go_on(1, program, process),
            (_, OnError::Retry) | (Reply::Refused, OnError::RetryRefusal) if !self.has_retried => {
                self.has_retried = true;
                return Next::Call(self.call(step, process));
            }
            _ => return Next::Fail,
        };
        match (step, answer) {
            (Step::SkipIfDone(_), true) => return self.go_on(2, program, process),
            (Step::Coupon { .. }, _) => self.has_coupon = answer,
            (Step::Claim, false) => return Next::Acknowledge,
            (Step::Lease(_, otherwise) | Step::NeedFirst(otherwise), false) => {
                return if otherwise == Otherwise::Fail { Next::Fail } else { Next::Acknowledge };
            }
            (Step::Batch(_, OnRejected::Ignore), _) => {}
            (Step::Batch(_, on_rejected), false) => {
                if on_rejected == OnRejected::Fail || std::mem::replace(&mut self.has_resent, true) {
                    return Next::Fail;
                }
                return Next::Call(self.call(step, process));
            }
            _ => {}
        }
        self.go_on(1, program, process)
    }

    fn go_on(&mut self, steps: usize, program: &Program, process: &mut impl Process) -> Next {
        (self.step, self.has_retried, self.has_resent) = (self.step + steps, false, false);
        match program.steps.get(self.step) {
            Some((Step::NeedFirst(_), _)) if self.message == 0 => self.go_on(1, program, process),
            Some((step, _)) => Next::Call(self.call(*step, process)),
            None => {
                let message = usize::from(self.message);
                process.memory(|memory| memory.seen[message] |= program.memory == MemoryUse::Finished);
                Next::Acknowledge
            }
        }
    }

    fn call(&self, step: Step, process: &mut impl Process) -> Call {
        let message = self.message;
        let number = |item| if item == Item::OfMessage { message } else { COMMON_ITEM };
        match step {
            Step::Charge(item, kind) => {
                let item = number(item);
                let key = match kind {
                    Key::None => None,
                    Key::Item => Some((kind, item, 0)),
                    Key::Message => Some((kind, message, 0)),
                    Key::Random => Some((kind, item, process.random())),
                    Key::Clock => Some((kind, item, process.now())),
                    Key::Process => {
                        let instance = process.memory(|memory| memory.instance).unwrap_or_else(|| process.random());
                        process.memory(|memory| memory.instance = Some(instance));
                        Some((kind, item, instance))
                    }
                };
                Call::Charge { item, cents: if self.has_coupon { 80 } else { 100 }, key }
            }
            Step::Insert(item) => Call::Insert(number(item)),
            Step::Delete(item) => Call::Delete(number(item)),
            Step::Notify(item) => Call::Notify(number(item)),
            Step::Batch(kind, on_rejected) => {
                let taken = u8::from(self.has_resent && on_rejected == OnRejected::ResendThose);
                Call::Batch(kind, 2 * message + taken, 2 * message + 2)
            }
            Step::SkipIfDone(item) => Call::IsDone(number(item)),
            Step::NeedFirst(_) => Call::IsDone(0),
            Step::Claim => Call::Claim(message),
            Step::Lease(seconds, _) => Call::Lease { message, now: process.now(), seconds },
            Step::Coupon { is_used_up } => Call::Coupon { message, is_used_up },
        }
    }
}
