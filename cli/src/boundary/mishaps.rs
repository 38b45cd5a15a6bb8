//! Faults on the socket of an HTTP request: the reply is kept from the client, which gets a reset or a bad status.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::thread::{inside, lock};
use super::{http, os, outside};
use crate::model::Mishap;

/// By the inodes of their sockets.
static MISHAPS: Mutex<BTreeMap<u64, State>> = Mutex::new(BTreeMap::new());
static HAS_ANY: AtomicBool = AtomicBool::new(false);

enum State {
    /// The request is on its way, and then this is to happen.
    Awaited(Mishap),
    /// The connection has ended, and the client has yet to read this. With none, it is reset.
    Ended(Option<Vec<u8>>),
}

/// What a read gets in place of what its server has sent.
pub(super) enum Reading {
    /// Nothing yet.
    WouldBlock,
    Reset,
    Bytes(Vec<u8>),
}

/// Has `mishap` happen to the request that is about to be written to `file`, a socket with this inode.
pub(super) fn begin(file: i32, inode: u64, mishap: Mishap) {
    HAS_ANY.store(true, Relaxed);
    match mishap.arrives {
        true => drop(inside(|| lock(&MISHAPS).insert(inode, State::Awaited(mishap)))),
        false => end(file, inode, mishap, false),
    }
}

/// Shutting the socket down makes it readable for good, so whatever waits for it comes to read.
fn end(file: i32, inode: u64, mishap: Mishap, took_effect: bool) {
    inside(|| lock(&MISHAPS).insert(inode, State::Ended(mishap.status.map(http::failure))));
    os::shut_down(file);
    outside::tell_failure(inode, took_effect);
}

/// Whether what is written to the socket with this inode is to go nowhere.
pub(super) fn has_ended(inode: u64) -> bool {
    HAS_ANY.load(Relaxed) && inside(|| matches!(lock(&MISHAPS).get(&inode), Some(State::Ended(_))))
}

/// What a read of up to `room` bytes gets from `file`, if that is not what has really come. A peek leaves it there.
pub(super) fn read(file: i32, inode: u64, room: usize, is_peek: bool) -> Option<Reading> {
    let awaited = HAS_ANY.load(Relaxed).then(|| {
        inside(|| lock(&MISHAPS).get(&inode).map(|state| if let State::Awaited(it) = state { Some(*it) } else { None }))
    })??;
    if let Some(mishap) = awaited {
        let Some(start) = os::peek(file) else { return Some(Reading::WouldBlock) };
        match http::status(&start) {
            // The client waits for this before it sends its body.
            Some(100..200) => return None,
            status => end(file, inode, mishap, status.is_some_and(crate::model::is_applied_status)),
        }
    }
    inside(|| match lock(&MISHAPS).get_mut(&inode)? {
        State::Ended(Some(bytes)) if is_peek => Some(Reading::Bytes(bytes.iter().copied().take(room).collect())),
        State::Ended(Some(bytes)) => Some(Reading::Bytes(bytes.drain(..room.min(bytes.len())).collect())),
        _ => Some(Reading::Reset),
    })
}
