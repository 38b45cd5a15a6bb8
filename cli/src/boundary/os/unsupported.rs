//! A platform whose symbols are not replaced, where no socket, lock or child process is ever noted.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Socket(u64),
    Pipe,
    Other,
}

pub fn describe(_: i32) -> Kind {
    Kind::Other
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interest;

impl Interest {
    pub fn input(_: i32) -> Self {
        Self
    }

    pub fn output(_: i32) -> Self {
        Self
    }
}

pub fn ready(_: Vec<Interest>, limit: Duration) -> Vec<Interest> {
    std::thread::sleep(limit);
    Vec::new()
}

pub fn has_unsent(_: i32) -> bool {
    false
}

pub fn try_lock(_: i32, _: i32) -> bool {
    true
}

pub fn unlock(_: i32) {}

pub fn sever(_: &[u64]) -> Option<u64> {
    None
}

pub fn is_running(_: i32) -> bool {
    false
}

pub fn has_unread_output() -> bool {
    false
}

pub fn set_no_delay(_: i32) {}

pub fn holds_record_lock() -> bool {
    false
}

pub fn uptime() -> Duration {
    Duration::ZERO
}

pub fn thread_id() -> u32 {
    0
}

pub fn thread_name(_: u32) -> Option<String> {
    None
}

pub enum Inspector {}

impl Inspector {
    pub fn open() -> Option<Self> {
        None
    }

    pub fn blocks(&self, _: u32) -> Option<u64> {
        match *self {}
    }

    pub fn are_all_blocked(&self) -> bool {
        match *self {}
    }

    pub fn waits_only_for_threads(&self, _: u32) -> bool {
        match *self {}
    }

    pub fn processor_time(&self) -> Duration {
        match *self {}
    }

    pub fn crowding(&self) -> u32 {
        match *self {}
    }
}

pub fn find_statics() -> Option<Vec<crate::model::Static>> {
    None
}

pub struct Memory;

impl Memory {
    pub fn of(_: &crate::model::Static) -> Self {
        Self
    }

    pub fn holds(&self, _: &[u8]) -> bool {
        true
    }

    pub fn read(&self) -> Vec<u8> {
        Vec::new()
    }

    pub fn write(&self, _: &[u8]) {}
}

pub fn peek(_: i32) -> Option<Vec<u8>> {
    None
}

pub fn shut_down(_: i32) {}
