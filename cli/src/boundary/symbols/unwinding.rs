//! Unwinds a dead thread without making it a panicking one, so that it poisons no `Mutex`. A real kill poisons none.
//!
//! `std` counts a thread's panics: up when one is thrown, and down when one is caught. So a thread that has just thrown
//! its crash catches a panic that another thread threw, and is at zero again. The two meet in the function of the
//! Itanium ABI with which every unwind starts.
#![allow(non_snake_case)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::panic;
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};

use super::real;
use crate::boundary::scheduler::STACK_BYTES;
use crate::boundary::thread::{begin_unwinding, inside, is_dead, lock};

/// Where to ask for a panic, once a thread has been started to throw them. Each request says where to send it.
static THROWER: Mutex<Option<Sender<Catcher>>> = Mutex::new(None);

type Catcher = SyncSender<usize>;

thread_local! {
    /// Set on the thread whose panic another is to catch.
    static THROWING: Cell<Option<(&'static Receiver<Catcher>, &'static Catcher)>> = const { Cell::new(None) };
}

pub unsafe extern "C-unwind" fn _Unwind_RaiseException(exception: *mut c_void) -> c_int {
    if let Some((requests, catcher)) = THROWING.take() {
        // It gives its panic away, and so has nowhere to return to.
        let _ = catcher.send(exception as usize);
        throw_on_request(requests);
    }
    if is_dead() && std::thread::panicking() && !begin_unwinding() {
        inside(|| catch_one());
    }
    real::_Unwind_RaiseException(exception)
}

/// No panic is thrown ahead: a thread that has caught both has a count below zero, which shows while any other is on.
fn throw_on_request(requests: &'static Receiver<Catcher>) -> ! {
    let catcher = requests.recv().expect("a static has the other end");
    THROWING.set(Some((requests, Box::leak(Box::new(catcher)))));
    panic::resume_unwind(Box::new(()))
}

unsafe fn catch_one() {
    let start = || {
        let (thrower, requests) = mpsc::channel();
        let throw_all = move || inside(|| throw_on_request(Box::leak(Box::new(requests))));
        drop(std::thread::Builder::new().stack_size(STACK_BYTES).spawn::<_, ()>(throw_all));
        thrower
    };
    let (catcher, thrown) = mpsc::sync_channel(1);
    let _ = lock(&THROWER).get_or_insert_with(start).send(catcher);
    if let Ok(exception) = thrown.recv() {
        let _ = panic::catch_unwind(|| real::_Unwind_RaiseException(exception as *mut c_void));
    }
}
