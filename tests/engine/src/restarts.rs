//! What a worker sees before its crash, and after its restart.

use std::collections::HashSet;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::Result;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};
use std::thread;

use retrial::{Trace, agent_target};
use tempfile::TempDir;
use uuid::Uuid;

use crate::sites::{keyed, keyed_async};

type Seen = Mutex<Vec<[String; 3]>>;

fn note_what_is_its_own(seen: &Seen) {
    let hash = RandomState::new().hash_one(0);
    seen.lock().unwrap().push([Uuid::new_v4().to_string(), hash.to_string(), std::process::id().to_string()]);
}

fn nothing_repeats(seen: &Seen, _: &Trace) {
    let seen = seen.lock().unwrap();
    assert_eq!(seen.iter().flatten().collect::<HashSet<_>>().len(), seen.len() * 3, "{seen:?}");
}

#[agent_target(
    setup = Seen::default, boot = note_what_is_its_own, faults = [crash, concurrent_delivery],
    invariants = [nothing_repeats],
)]
fn every_boot_is_a_new_process(_: &Seen, _: &()) -> Result<()> {
    keyed("a")
}

/// What the handler finds amiss. A panic would only have the message delivered again.
#[derive(Default)]
struct Watched {
    lock: Mutex<()>,
    complaints: Mutex<Vec<&'static str>>,
}

impl Watched {
    fn write_under_the_lock(&self) -> Result<()> {
        self.complain_if(thread::panicking(), "panicking before the crash");
        let held = self.lock.lock();
        self.complain_if(held.is_err(), "poisoned");
        keyed("a")
    }

    fn complain_if(&self, is_amiss: bool, complaint: &'static str) {
        self.complaints.lock().unwrap().extend(is_amiss.then_some(complaint));
    }
}

fn nothing_is_amiss(watched: &Watched, _: &Trace) {
    assert_eq!(*watched.complaints.lock().unwrap(), [""; 0]);
    assert!(!watched.lock.is_poisoned());
}

#[agent_target(setup = Watched::default, faults = [crash], invariants = [nothing_is_amiss])]
fn lock_held_by_the_handler(watched: &Watched) -> Result<()> {
    watched.write_under_the_lock()
}

#[agent_target(setup = Watched::default, faults = [crash], invariants = [nothing_is_amiss])]
async fn lock_held_by_an_async_handler(watched: &Watched) -> Result<()> {
    watched.write_under_the_lock()?;
    keyed_async("b").await
}

#[agent_target(setup = Watched::default, faults = [crash], invariants = [nothing_is_amiss])]
fn lock_held_by_a_scoped_thread(watched: &Watched) -> Result<()> {
    thread::scope(|scope| scope.spawn(|| watched.write_under_the_lock()).join().unwrap())
}

#[agent_target(setup = Watched::default, faults = [crash], invariants = [nothing_is_amiss])]
fn lock_held_around_a_joined_thread(watched: &Watched) -> Result<()> {
    let _held = watched.lock.lock();
    thread::scope(|scope| scope.spawn(|| keyed("a")).join().unwrap())
}

#[agent_target(setup = Watched::default, faults = [crash], invariants = [nothing_is_amiss])]
fn lock_held_around_a_scope(watched: &Watched) {
    let _held = watched.lock.lock();
    thread::scope(|scope| drop(scope.spawn(|| keyed("a"))));
}

#[agent_target(faults = [crash])]
fn crash_while_a_static_is_made() -> Result<()> {
    static REGISTERED: LazyLock<bool> = LazyLock::new(|| keyed("registration").is_ok());
    assert!(*REGISTERED);
    keyed("a")
}

struct LockFile(PathBuf);

impl LockFile {
    fn take(folder: &TempDir) -> Result<Self> {
        let path = folder.path().join("worker.lock");
        File::create_new(&path).map(|_| Self(path))
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

#[agent_target(setup = TempDir::new, boot = LockFile::take, faults = [crash])]
fn stale_lock_file(_: &TempDir, _: &LockFile) -> Result<()> {
    keyed("a")
}

fn lock_in_the_kernel(folder: &TempDir) -> Result<File> {
    let file = File::create(folder.path().join("worker.lock"))?;
    file.try_lock()?;
    Ok(file)
}

#[agent_target(setup = TempDir::new, boot = lock_in_the_kernel, faults = [crash])]
fn lock_that_dies_with_its_holder(_: &TempDir, _: &File) -> Result<()> {
    keyed("a")
}
