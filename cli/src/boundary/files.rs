//! The scenario's files: who holds a lock, which are a database's, and what the dead were kept from removing.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

use super::os;
use super::thread::{BODY, Process, STARTED_FROM, Thread, lock};

static ON_CHANGE: OnceLock<fn(usize, bool)> = OnceLock::new();
static HAS_CHANGED_ANY: AtomicBool = AtomicBool::new(false);
static HAS_CHANGED_OUTSIDE_BODIES: AtomicBool = AtomicBool::new(false);
static FILES: Mutex<Files> = Mutex::new(Files { locks: Vec::new(), journals: Vec::new(), litter: Vec::new() });

struct Files {
    /// Each `flock`: its descriptor, what that was at the time, and who took it.
    locks: Vec<(i32, os::Kind, &'static Process)>,
    /// SQLite's journals.
    journals: Vec<os::Kind>,
    litter: Vec<PathBuf>,
}

pub(super) fn start(on_change: fn(usize, bool)) {
    ON_CHANGE.get_or_init(|| on_change);
}

/// Tells the engine that this thread is about to change a file, if it is in a body. That may kill its process.
pub(super) fn announce_change(is_database: bool) {
    HAS_CHANGED_ANY.store(true, Relaxed);
    if let (Some(on_change), Some(body)) = (ON_CHANGE.get(), BODY.get().or(STARTED_FROM.get())) {
        on_change(body, is_database);
    } else if Thread::current().is_some_and(|thread| thread.process().incarnation.is_some()) {
        HAS_CHANGED_OUTSIDE_BODIES.store(true, Relaxed);
    }
}

/// Whether a worker has changed a file outside all sites.
pub(crate) fn has_changed_outside_bodies() -> bool {
    HAS_CHANGED_OUTSIDE_BODIES.load(Relaxed)
}

pub(super) fn has_changed_any() -> bool {
    HAS_CHANGED_ANY.load(Relaxed)
}

/// Whether `path` is one of the files through which SQLite makes a transaction atomic.
pub(super) fn is_journal_path(path: &[u8]) -> bool {
    path.ends_with(b"-journal") || path.ends_with(b"-wal")
}

pub(super) fn is_journal(file: os::Kind) -> bool {
    lock(&FILES).journals.contains(&file)
}

/// Notes what a file was opened as. A new file may have the inode of a journal that is gone.
pub(super) fn note_opened(file: os::Kind, is_journal: bool) {
    let journals = &mut lock(&FILES).journals;
    journals.retain(|journal| *journal != file);
    journals.extend(is_journal.then_some(file));
}

/// Notes that `owner` has locked `file`, or with None that it has been unlocked.
pub(super) fn note_lock(file: i32, owner: Option<&'static Process>) {
    HAS_CHANGED_ANY.store(true, Relaxed);
    let locks = &mut lock(&FILES).locks;
    locks.retain(|(locked, ..)| *locked != file);
    locks.extend(owner.map(|owner| (file, os::describe(file), owner)));
}

pub(super) fn release_locks_of(process: &Process) {
    for (file, kind, _) in lock(&FILES).locks.extract_if(.., |(.., owner)| owner.is(process)) {
        if os::describe(file) == kind {
            os::unlock(file);
        }
    }
}

/// Notes that a dead worker would have removed `path`.
pub(super) fn note_litter(path: PathBuf) {
    lock(&FILES).litter.push(path);
}

/// Removes what the dead would have, such as their temporary files, once the scenario is over.
pub(crate) fn clear_litter() {
    let remove = |path: &Path| fs::remove_file(path).or_else(|_| fs::remove_dir(path));
    std::mem::take(&mut lock(&FILES).litter).iter().for_each(|path| drop(remove(path)));
}
