//! Changes to files, which a crash may come between and which the dead cannot make.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;

use libc::{AT_FDCWD, mode_t};

use super::real::{self, Path, aside, fail, timespec_of};
use crate::boundary::os::{self, Kind};
use crate::boundary::scheduler::{self, Wait};
use crate::boundary::thread::{Thread, is_dying};
use crate::boundary::{clock, files};

/// What a dead thread gets for a change that it may not make.
///
/// A guard that is being dropped is told that all went well, as it must not panic. Other code gets an error, which
/// brings it soonest to a site, where it can be unwound.
pub fn refuse<T: From<i8>>(success: T) -> T {
    if is_dying() { success } else { fail(libc::EIO) }
}

/// Whether the calling thread may make a change. A crash may come first, and then it may not.
fn may_change(is_database: impl FnOnce() -> bool) -> bool {
    Thread::intercepted().is_none_or(|thread| {
        if !thread.is_dead() {
            files::announce_change(aside(is_database));
        }
        !thread.is_dead()
    })
}

unsafe fn bytes_of<'a>(path: Path) -> &'a [u8] {
    if path.is_null() { b"" } else { CStr::from_ptr(path).to_bytes() }
}

/// Has `touch` put the scenario's time on what has just been changed, so that its age is the same by either clock.
fn stamp(touch: impl FnOnce(*const libc::timespec) -> c_int) {
    if Thread::intercepted().is_some() {
        aside(|| clock::file_time().map(|time| touch([timespec_of(time); 2].as_ptr())));
    }
}

/// Makes a change to an open file.
pub fn change_open<T: From<i8>>(file: c_int, kind: Kind, success: T, call: impl FnOnce() -> T) -> T {
    if !may_change(|| files::is_journal(kind)) {
        return refuse(success);
    }
    let outcome = call();
    stamp(|times| unsafe { libc::futimens(file, times) });
    outcome
}

/// Makes a change to the name `path`.
unsafe fn change(path: Path, call: impl FnOnce() -> c_int) -> c_int {
    if may_change(|| files::is_journal_path(bytes_of(path))) { call() } else { refuse(0) }
}

pub unsafe extern "C" fn openat(folder: c_int, path: Path, flags: c_int, mode: mode_t) -> c_int {
    if flags & (libc::O_CREAT | libc::O_TRUNC) == 0 || Thread::intercepted().is_none() {
        return real::openat(folder, path, flags, mode);
    }
    let is_journal = files::is_journal_path(bytes_of(path));
    if !may_change(|| is_journal) {
        let nowhere = || real::openat(AT_FDCWD, c"/dev/null".as_ptr(), libc::O_RDWR | libc::O_CLOEXEC, 0);
        return if is_dying() && !is_journal { nowhere() } else { fail(libc::EIO) };
    }
    let file = real::openat(folder, path, flags, mode);
    if let kind @ Kind::File(..) = aside(|| os::describe(file)) {
        aside(|| files::note_opened(kind, is_journal));
        if flags & (libc::O_EXCL | libc::O_TRUNC) != 0 {
            stamp(|times| libc::futimens(file, times));
        }
    }
    file
}

pub unsafe extern "C" fn open(path: Path, flags: c_int, mode: mode_t) -> c_int {
    openat(AT_FDCWD, path, flags, mode)
}

// Offsets have 64 bits on these platforms, so these are other names for the same calls.
pub use self::{ftruncate as ftruncate64, open as open64, openat as openat64, pwrite as pwrite64};

pub unsafe extern "C" fn pwrite(file: c_int, bytes: *const c_void, length: usize, offset: i64) -> isize {
    let write = || real::pwrite(file, bytes, length, offset);
    match Thread::intercepted() {
        None => write(),
        // Storage engines write so. One that believed it would go on to mark its log as no longer needed.
        Some(thread) if thread.is_dead() => fail(libc::EIO),
        Some(_) => change_open(file, os::describe(file), length as isize, write),
    }
}

pub unsafe extern "C" fn ftruncate(file: c_int, length: i64) -> c_int {
    change_open(file, os::describe(file), 0, || real::ftruncate(file, length))
}

pub unsafe extern "C" fn fchmod(file: c_int, mode: mode_t) -> c_int {
    change(std::ptr::null(), || real::fchmod(file, mode))
}

pub unsafe extern "C" fn chmod(path: Path, mode: mode_t) -> c_int {
    change(path, || real::chmod(path, mode))
}

pub unsafe extern "C" fn flock(file: c_int, operation: c_int) -> c_int {
    let Some(thread) = Thread::intercepted() else { return real::flock(file, operation) };
    if operation & libc::LOCK_NB == 0 && !thread.is_dead() && !os::try_lock(file, operation) {
        scheduler::wait(thread, Wait::FileLock(file, operation), None);
    }
    if thread.is_dead() {
        return refuse(0);
    }
    let status = real::flock(file, operation | libc::LOCK_NB);
    if status == 0 {
        aside(|| files::note_lock(file, (operation & libc::LOCK_UN == 0).then(|| thread.process())));
    }
    status
}

pub unsafe extern "C" fn unlinkat(folder: c_int, path: Path, flags: c_int) -> c_int {
    if may_change(|| files::is_journal_path(bytes_of(path))) {
        return real::unlinkat(folder, path, flags);
    }
    // A database that outlives the scenario needs its journal.
    if is_dying() && !files::is_journal_path(bytes_of(path)) {
        let link = if folder == AT_FDCWD { "/proc/self/cwd".to_owned() } else { format!("/proc/self/fd/{folder}") };
        let litter = std::fs::read_link(link).map(|folder| folder.join(OsStr::from_bytes(bytes_of(path))));
        aside(|| litter.map(files::note_litter).ok());
    }
    refuse(0)
}

pub unsafe extern "C" fn unlink(path: Path) -> c_int {
    unlinkat(AT_FDCWD, path, 0)
}

pub unsafe extern "C" fn rmdir(path: Path) -> c_int {
    unlinkat(AT_FDCWD, path, libc::AT_REMOVEDIR)
}

pub unsafe extern "C" fn mkdir(path: Path, mode: mode_t) -> c_int {
    change(path, || {
        let status = real::mkdir(path, mode);
        if status == 0 {
            stamp(|times| libc::utimensat(AT_FDCWD, path, times, 0));
        }
        status
    })
}

pub unsafe extern "C" fn renameat(folder: c_int, path: Path, new_folder: c_int, new_path: Path) -> c_int {
    change(path, || real::renameat(folder, path, new_folder, new_path))
}

pub unsafe extern "C" fn rename(path: Path, new_path: Path) -> c_int {
    renameat(AT_FDCWD, path, AT_FDCWD, new_path)
}

pub unsafe extern "C" fn linkat(folder: c_int, path: Path, new_folder: c_int, new_path: Path, flags: c_int) -> c_int {
    change(path, || real::linkat(folder, path, new_folder, new_path, flags))
}

pub unsafe extern "C" fn link(path: Path, new_path: Path) -> c_int {
    linkat(AT_FDCWD, path, AT_FDCWD, new_path, 0)
}

pub unsafe extern "C" fn symlink(target: Path, path: Path) -> c_int {
    change(path, || real::symlink(target, path))
}
