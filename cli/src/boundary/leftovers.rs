//! Whether a scenario has left anything behind in its process, which can otherwise run the next one.
//!
//! What a scenario has put on the heap matters only if the next can reach it. With its threads gone, that takes a
//! static. So every byte of static memory is compared, but for a short list whose owners are known.

use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;

use super::os::{self, Descriptors, Memory};
use crate::model::Static;

/// A process retires when it has grown by this much since its first scenario, as the heap is never swept.
const GROWTH_BYTES: usize = 32 << 20;

/// What is done with a static whose owner is known.
#[derive(Clone, Copy, PartialEq)]
enum Treatment {
    /// It holds the state of one scenario, and gets its first bytes back.
    Reset,
    /// It is a cache or a counter on which nothing depends.
    Ignore,
    /// It is compared, but what it points to is known not to change.
    Trust,
}

/// The first prefix that fits a static's path counts. With it goes the most bytes that such a static has.
const KNOWN: &[(&str, usize, Treatment)] = &[
    ("retrial_cli::boundary::symbols::", usize::MAX, Treatment::Ignore),
    ("retrial_cli::boundary::", usize::MAX, Treatment::Reset),
    ("retrial_cli::in_process::", usize::MAX, Treatment::Reset),
    ("retrial::backend::", usize::MAX, Treatment::Reset),
    ("retrial::model::fault::", usize::MAX, Treatment::Reset),
    ("retrial::shim::outcome::", usize::MAX, Treatment::Reset),
    ("retrial_cli::", usize::MAX, Treatment::Trust),
    ("retrial::", usize::MAX, Treatment::Trust),
    // Their counters make the ids of tasks, and the seeds of `select!`.
    ("tokio::", 8, Treatment::Reset),
    ("mio::", 8, Treatment::Reset),
    ("tokio::", usize::MAX, Treatment::Trust),
    ("signal_hook_registry::", usize::MAX, Treatment::Trust),
    ("std::", usize::MAX, Treatment::Ignore),
    ("std_detect::", usize::MAX, Treatment::Ignore),
    ("parking_lot_core::", usize::MAX, Treatment::Ignore),
    ("getrandom::", usize::MAX, Treatment::Ignore),
    ("memchr::", usize::MAX, Treatment::Ignore),
];

fn treatment(found: &Static) -> Option<Treatment> {
    let path = found.name.trim_start_matches('<');
    KNOWN.iter().find(|(prefix, size, _)| path.starts_with(prefix) && found.size <= *size).map(|(.., it)| *it)
}

/// Those of `all` that [`Pristine::note`] needs.
pub(crate) fn known_statics(all: &[Static]) -> Vec<Static> {
    all.iter().filter(|found| treatment(found).is_some()).cloned().collect()
}

/// A process as it was before its first scenario.
pub(crate) struct Pristine {
    reset: Vec<(Memory, Vec<u8>)>,
    compared: Vec<(Memory, Vec<u8>)>,
    surroundings: Surroundings,
    descriptors: Descriptors,
    peak_memory: Option<usize>,
}

/// The environment and the working folder.
#[derive(PartialEq)]
struct Surroundings(Vec<(OsString, OsString)>, Option<PathBuf>);

impl Surroundings {
    fn now() -> Self {
        Self(std::env::vars_os().collect(), std::env::current_dir().ok())
    }
}

impl Pristine {
    /// Notes how this process is. `warm_up` may fill the caches of those that are `known`, which no scenario then changes.
    ///
    /// None if a change could go unseen, as when `main` has put something on the heap that a static leads to.
    pub fn note(known: &[Static], warm_up: impl FnOnce()) -> Option<Self> {
        let those = |is_meant: fn(Treatment) -> bool| {
            known.iter().filter(move |found| treatment(found).is_some_and(is_meant)).map(Memory::of)
        };
        let all_but = |is_meant| {
            let mut holes: Vec<_> = those(is_meant).map(|it| it.addresses()).collect();
            holes.sort_by_key(|hole| hole.start);
            os::static_memory().iter().flat_map(|memory| memory.without(&holes)).collect::<Vec<_>>()
        };
        let with_bytes = |memory: Memory| {
            let bytes = memory.read();
            (memory, bytes)
        };
        let reset: Vec<_> = those(|it| it == Treatment::Reset).map(with_bytes).collect();
        warm_up();
        reset.iter().for_each(|(memory, bytes)| memory.write(bytes));
        let (allocated, statics) = (os::allocated_memory()?, os::static_memory());
        let is_allocated = |address: usize| {
            let holds = |range: &Range<usize>| range.contains(&address);
            allocated.iter().any(holds) && !statics.iter().any(|memory| holds(&memory.addresses()))
        };
        if all_but(|_| true).iter().flat_map(words).any(is_allocated) {
            return None;
        }
        let compared = all_but(|it| it != Treatment::Trust).into_iter().map(with_bytes).collect();
        Some(Self {
            reset,
            compared,
            surroundings: Surroundings::now(),
            descriptors: Descriptors::now()?,
            peak_memory: None,
        })
    }

    /// Makes the process as it was, once all of a scenario's threads have ended. False if it cannot be.
    pub fn restore(&mut self) -> bool {
        let peak_memory = os::peak_memory();
        let is_untouched = self.compared.iter().all(|(memory, bytes)| memory.holds(bytes))
            && self.surroundings == Surroundings::now()
            && peak_memory < *self.peak_memory.get_or_insert(peak_memory) + GROWTH_BYTES;
        // A runtime whose threads never started cannot close its own descriptors.
        is_untouched && self.descriptors.close_later_ones() && {
            self.reset.iter().for_each(|(memory, bytes)| memory.write(bytes));
            true
        }
    }
}

/// All that could be a pointer in `memory`.
fn words(memory: &Memory) -> Vec<usize> {
    let (bytes, start) = (memory.read(), memory.addresses().start);
    let aligned = bytes.get(start.next_multiple_of(size_of::<usize>()) - start..).unwrap_or_default();
    aligned.as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word)).filter(|word| *word != 0).collect()
}
