//! Unwinds a dead thread without making it a panicking one, so that it poisons no `Mutex`. A real kill poisons none.
//!
//! `std` counts a thread's panics: up when one is thrown, and down when one is caught. So a thread that has just thrown
//! its crash catches a panic that another thread threw, and is at zero again. The two meet in the function of the
//! Itanium ABI with which every unwind starts.
#![allow(non_snake_case)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::panic;
use std::sync::mpsc::{self, SyncSender};

use super::real;
use crate::boundary::scheduler::STACK_BYTES;
use crate::boundary::thread::{begin_unwinding, inside, is_dead};

thread_local! {
    /// Set on a thread whose panic another is to catch.
    static CATCHER: Cell<Option<&'static SyncSender<usize>>> = const { Cell::new(None) };
}

pub unsafe extern "C-unwind" fn _Unwind_RaiseException(exception: *mut c_void) -> c_int {
    if let Some(catcher) = CATCHER.take() {
        let _ = catcher.send(exception as usize);
        // It has given its panic away, and has nowhere to return to.
        loop {
            std::thread::park();
        }
    }
    if is_dead() && std::thread::panicking() && !begin_unwinding() {
        inside(|| catch_one());
    }
    real::_Unwind_RaiseException(exception)
}

unsafe fn catch_one() {
    let (catcher, thrown) = mpsc::sync_channel(1);
    let catcher: &'static _ = Box::leak(Box::new(catcher));
    let throw = move || {
        CATCHER.set(Some(catcher));
        panic::resume_unwind(Box::new(()))
    };
    if let Some(exception) =
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn::<_, ()>(throw).ok().and_then(|_| thrown.recv().ok())
    {
        let _ = panic::catch_unwind(|| real::_Unwind_RaiseException(exception as *mut c_void));
    }
}
