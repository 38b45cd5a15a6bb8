//! The user's statics: which of them change outside all sites, and a copy of those for each worker.
//!
//! A static's bytes are its whole state, as far as this process can reach it. So a worker that is given the bytes from
//! before any code ran has the static as a new process would, and builds what is behind its pointers anew.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::os::Memory;
use super::thread::{Process, inside, lock};
use crate::model::{OwnStatics, Static};

/// A static beyond this size would cost too much to compare at every call, and so is compared only at the end.
const LARGE: usize = 64 << 10;

static STATICS: Mutex<Statics> = Mutex::new(Statics { all: Vec::new(), owner: None, stored: Vec::new() });
static IS_WATCHING: AtomicBool = AtomicBool::new(false);
static IS_SEPARATING: AtomicBool = AtomicBool::new(false);

struct Statics {
    all: Vec<Watched>,
    /// The incarnation whose copies are in place, and the copies of the others.
    owner: Option<usize>,
    stored: Vec<(usize, Vec<Vec<u8>>)>,
}

struct Watched {
    name: String,
    memory: Memory,
    /// Its bytes at the latest look. For a worker's own static: those that a new worker gets.
    bytes: Vec<u8>,
    has_changed_in_setup: bool,
    has_changed_outside: bool,
    has_changed_inside: bool,
}

impl Watched {
    fn has_changed(&self) -> bool {
        !self.memory.holds(&self.bytes)
    }
}

/// Those of `all` that belong to `crates`, under the names by which the user knows them.
pub(crate) fn of_crates(all: &[Static], crates: &[&str]) -> Vec<Static> {
    let own = |found: &Static| Some(Static { name: own_name(&found.name, crates)?, ..*found });
    let mut own: Vec<_> = all.iter().filter_map(own).collect();
    own.sort_by(|a, b| a.name.cmp(&b.name));
    own
}

/// The path by which the user knows a static, if it is one of `crates`' own, and not a macro's bookkeeping.
fn own_name(path: &str, crates: &[&str]) -> Option<String> {
    // `lazy_static!` keeps its value inside the `Deref` of a type that has the static's name.
    let lazy = path.strip_suffix(">::deref::__stability::LAZY").and_then(|header| header.split(" as ").next());
    let path = lazy.unwrap_or(path).trim_start_matches('<');
    let last = path.rsplit("::").next()?;
    // In a trait's method the path is `<Type as Trait>::..`, and either of the two may be the user's.
    let is_own = path.split(" as ").any(|part| part.split("::").next().is_some_and(|first| crates.contains(&first)));
    // The logging macros link their call sites into lists that other statics point into.
    let is_bookkeeping = last.starts_with("__") || last.contains("CALLSITE");
    let opening = if path.contains(" as ") { "<" } else { "" };
    (is_own && !is_bookkeeping).then(|| format!("{opening}{}", path.replace("::{{closure}}", "")))
}

/// Takes a copy of all of `table`, which serves every process that is forked afterwards. Call it before any of the
/// user's code runs.
pub(crate) fn copy(table: &[Static]) {
    let watch = |found: &Static| {
        let (name, memory) = (found.name.clone(), Memory::of(found));
        let (bytes, (has_changed_in_setup, has_changed_outside, has_changed_inside)) =
            (memory.read(), Default::default());
        Watched { name, bytes, memory, has_changed_in_setup, has_changed_outside, has_changed_inside }
    };
    lock(&STATICS).all = table.iter().map(watch).collect();
}

/// Leaves all statics but these alone.
pub(super) fn keep_to(own: &OwnStatics) {
    lock(&STATICS).all.retain(|watched| own.names.contains(&watched.name));
}

/// Notes that `setup` is over.
pub(crate) fn begin_deliveries(own: Option<&OwnStatics>) {
    let all = &mut lock(&STATICS).all;
    if own.is_none_or(|own| own.keeps_setup) {
        for watched in all.iter_mut().filter(|watched| watched.has_changed()) {
            (watched.bytes, watched.has_changed_in_setup) = (watched.memory.read(), true);
        }
    }
    if own.is_some() { &IS_SEPARATING } else { &IS_WATCHING }.store(!all.is_empty(), Relaxed);
}

/// Looks for what has changed since the last look, which was inside a site or else outside all.
pub(crate) fn look(was_inside: bool) {
    if IS_WATCHING.load(Relaxed) {
        for watched in lock(&STATICS).all.iter_mut().filter(|it| it.bytes.len() <= LARGE && it.has_changed()) {
            watched.bytes = watched.memory.read();
            *if was_inside { &mut watched.has_changed_inside } else { &mut watched.has_changed_outside } = true;
        }
    }
}

/// The names of the statics that have changed.
#[derive(Default)]
pub(crate) struct Changed {
    /// Only outside all sites, so they are a process's memory.
    pub outside: Vec<String>,
    /// Only in sites, so they are fakes of the world.
    pub inside: Vec<String>,
    /// Perhaps both outside and inside, or in `setup`, which may have put what changes later behind a pointer.
    pub doubtful: Vec<String>,
}

/// Stops watching.
pub(crate) fn finish() -> Changed {
    look(false);
    if !IS_WATCHING.swap(false, Relaxed) {
        return Changed::default();
    }
    for watched in lock(&STATICS).all.iter_mut().filter(|it| it.bytes.len() > LARGE && it.has_changed()) {
        (watched.has_changed_inside, watched.has_changed_outside) = (true, true);
    }
    let those = |is_meant: fn(&&Watched) -> bool| {
        inside(|| lock(&STATICS).all.iter().filter(is_meant).map(|watched| watched.name.clone()).collect())
    };
    Changed {
        outside: those(|it| it.has_changed_outside && !it.has_changed_inside),
        inside: those(|it| it.has_changed_inside && !it.has_changed_outside),
        doubtful: those(|it| if it.has_changed_inside { it.has_changed_outside } else { it.has_changed_in_setup }),
    }
}

/// Puts the copies of `process` in place, as one of its threads is about to run.
pub(super) fn switch_to(process: &Process) {
    let Some(next) = process.incarnation.filter(|_| IS_SEPARATING.load(Relaxed)) else { return };
    let Statics { all, owner, stored } = &mut *lock(&STATICS);
    // The first worker is the process in which `setup` has run.
    let Some(before) = owner.replace(next).filter(|before| *before != next) else { return };
    stored.push((before, all.iter().map(|watched| watched.memory.read()).collect()));
    let own = stored.iter().position(|(incarnation, _)| *incarnation == next).map(|found| stored.swap_remove(found).1);
    for (index, watched) in all.iter().enumerate() {
        watched.memory.write(own.as_ref().map_or(&watched.bytes, |own| &own[index]));
    }
}

#[cfg(test)]
mod tests {
    use super::own_name;

    #[test]
    fn only_what_the_user_wrote_is_the_users() {
        for (path, name) in [
            ("shop::orders::SEEN", Some("shop::orders::SEEN")),
            ("shop::run::{{closure}}::LOCK", Some("shop::run::LOCK")),
            ("<shop::SEEN as core::ops::deref::Deref>::deref::__stability::LAZY", Some("shop::SEEN")),
            ("<str as shop::Filter>::is_new::SEEN", Some("<str as shop::Filter>::is_new::SEEN")),
            ("shop::run::__CALLSITE", None),
            ("shop::_::__NODE", None),
            ("shopping::SEEN", None),
            ("tokio::runtime::NEXT_ID", None),
        ] {
            assert_eq!(own_name(path, &["shop"]).as_deref(), name, "{path}");
        }
    }
}
