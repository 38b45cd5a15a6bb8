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
use std::sync::mpsc::{self, Receiver, SyncSender};

use super::real;
use crate::boundary::scheduler::STACK_BYTES;
use crate::boundary::thread::{begin_unwinding, inside, is_dead, lock};

/// Where the panics come from, once a thread has been started to throw them.
static THROWN: Mutex<Option<Receiver<usize>>> = Mutex::new(None);

thread_local! {
    /// Set on the thread whose panics others are to catch.
    static CATCHERS: Cell<Option<&'static SyncSender<usize>>> = const { Cell::new(None) };
}

pub unsafe extern "C-unwind" fn _Unwind_RaiseException(exception: *mut c_void) -> c_int {
    if let Some(catchers) = CATCHERS.get() {
        // It gives its panic away, and so has nowhere to return to.
        let _ = catchers.send(exception as usize);
        throw();
    }
    if is_dead() && std::thread::panicking() && !begin_unwinding() {
        inside(|| catch_one());
    }
    real::_Unwind_RaiseException(exception)
}

fn throw() -> ! {
    panic::resume_unwind(Box::new(()))
}

unsafe fn catch_one() {
    let mut thrown = lock(&THROWN);
    let thrown = thrown.get_or_insert_with(|| {
        let (catchers, thrown) = mpsc::sync_channel(0);
        let throw_all = move || {
            CATCHERS.set(Some(Box::leak(Box::new(catchers))));
            inside(|| throw())
        };
        drop(std::thread::Builder::new().stack_size(STACK_BYTES).spawn::<_, ()>(throw_all));
        thrown
    });
    if let Ok(exception) = thrown.recv() {
        let _ = panic::catch_unwind(|| real::_Unwind_RaiseException(exception as *mut c_void));
    }
}
