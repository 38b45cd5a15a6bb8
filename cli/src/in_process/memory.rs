//! A worker's memory, which `shutdown` is given on another thread than the one that built it.
#![allow(unsafe_code)]

use std::any::Any;

/// What `boot` built.
pub(super) struct Memory(pub Box<dyn Any>);

// SAFETY: the memory need not be `Sync`, and only `shutdown` sees it from a second thread. That thread stands for a signal
// handler. It starts while the worker is held at a site, and the scheduler runs one thread at a time.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}
