//! The edge of a scenario's process: its threads, clocks, randomness, files and sockets.
//!
//! The harness binary defines some of the C library's symbols itself, so the code under test passes through here
//! whenever it waits, reads a clock or changes a file. Outside a scenario the symbols pass straight through. This
//! module decides no fault.
//!
//! Where the symbols cannot be replaced, the scheduler sees only the waits that it is told of.
#![cfg_attr(not(has_boundary), allow(dead_code))]

pub(crate) mod children;
pub(crate) mod clock;
pub(crate) mod dormant;
mod files;
mod http;
#[cfg(has_boundary)]
pub(crate) mod leftovers;
mod mishaps;
pub(crate) mod outside;
mod random;
pub(crate) mod remote;
pub(crate) mod scheduler;
pub(crate) mod statics;
mod store_talk;
pub(crate) mod thread;
pub(crate) mod watch;

#[cfg_attr(has_boundary, path = "os/linux/mod.rs")]
#[cfg_attr(not(has_boundary), path = "os/unsupported.rs")]
mod os;
#[cfg(has_boundary)]
mod symbols;

use std::sync::LazyLock;

pub(crate) use self::files::{clear_litter, has_changed_outside_bodies};
pub(crate) use self::os::find_statics;
use self::thread::Process;
use crate::model::Variant;

/// Whether the code under test passes through this module's symbols.
pub(crate) fn is_owned() -> bool {
    // The variable lets the fallback be tested on Linux.
    #[cfg(has_boundary)]
    static IS_OWNED: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("RETRIAL_NO_PROC").is_none() && symbols::are_ours());
    #[cfg(not(has_boundary))]
    static IS_OWNED: LazyLock<bool> = LazyLock::new(|| false);
    *IS_OWNED
}

/// Makes the look-ups that each scenario would otherwise make for itself.
pub(crate) fn warm_up() {
    is_owned();
    os::Inspector::open();
    os::uptime();
}

/// What the boundary needs to know of a scenario.
pub(crate) struct Settings<'a> {
    /// Decides every random number.
    pub seed: u64,
    pub clock: clock::Mode,
    /// Hears that the thread in this body is about to change a file, and whether that is a database's.
    pub on_file_change: fn(usize, bool),
    pub on_traffic: outside::Hearers,
    /// Hears of a host on the internet that has been refused. With none, they are all allowed.
    pub on_refusal: Option<fn(String)>,
    pub variant: &'a Variant,
    /// If the target has a `prepare`: the name under which the supervisor of what that starts is shared.
    pub shared_supervisor: Option<&'a str>,
}

/// Makes this process a scenario's. The calling thread stays outside it, on the real clock.
pub(crate) fn start(settings: &Settings<'_>) {
    clock::start(settings.clock, settings.seed);
    settings.shared_supervisor.into_iter().for_each(children::join);
    files::start(settings.on_file_change);
    outside::start(settings.on_traffic);
    settings.on_refusal.into_iter().for_each(remote::guard);
    settings.variant.own_statics.iter().for_each(statics::keep_to);
    thread::start(settings.seed, settings.variant.crash_is_panic, is_owned());
}

/// Says whether the workers are at work, rather than the functions that build and clear away the world.
pub(crate) fn set_delivering(is_delivering: bool) {
    // The world names its databases and folders at random, and scenarios that run at once must not share them.
    Process::world().random.set_unique(!is_delivering);
    clock::set_delivering(is_delivering);
}

/// Ends a process as `kill -9` would, as far as the outside can tell. Its threads have yet to be unwound.
pub(crate) fn kill(process: &'static Process, spares_connections: bool) {
    process.kill();
    thread::inside(|| {
        outside::close_sockets_of(process, spares_connections);
        files::release_locks_of(process);
    });
    scheduler::cut_sleeps_short();
}

/// Closes what a process that has ended by itself has left open, such as its connections in the world's pool.
pub(crate) fn close_sockets_of(process: &'static Process) {
    thread::inside(|| outside::close_sockets_of(process, false));
}

/// Whether a transaction may be open now: in SQLite, which then holds a lock on its file, or in a server.
pub(crate) fn may_be_in_transaction() -> bool {
    thread::inside(|| outside::has_session() || (files::has_changed_any() && os::holds_record_lock()))
}

/// Whether the scenario has changed a file, opened a socket or started a process. True if that cannot be seen.
pub(crate) fn has_reached_outside() -> bool {
    !is_owned() || outside::is_in_use() || files::has_changed_any()
}
