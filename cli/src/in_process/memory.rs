//! A worker's memory, which `shutdown` is given on another thread than the one that built it.
#![allow(unsafe_code)]

use std::any::Any;

/// What `boot` built.
pub(super) struct Memory(pub Box<dyn Any>);

// SAFETY: memory that is not `Send` and `Sync` is seen from a second thread only by `shutdown`. That thread stands for a
// signal handler. It starts while the worker is held at a site, and the scheduler runs one thread at a time.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}
