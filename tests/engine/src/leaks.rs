//! Targets that leave something behind in their process, late in a search, and tell if a later scenario finds it.
//!
//! They tell by a file in the folder `MARKS`, as a finding would only have the search start again in fresh processes.

use std::cell::Cell;
use std::io::Result;
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, mpsc};
use std::time::Duration;
use std::{env, fs, thread};

use retrial::{agent_target, write};

#[write(identity = step, key = key)]
fn pay(step: u32, key: u32) -> Result<()> {
    Ok(())
}

fn path(name: &str) -> PathBuf {
    PathBuf::from(env::var_os("MARKS").expect("MARKS names a folder")).join(name)
}

fn mark(name: &str, if_so: bool) {
    if if_so && !path(name).exists() {
        fs::write(path(name), "").unwrap();
    }
}

/// `std` numbers threads, and nothing resets that.
fn is_process_old() -> bool {
    let id = format!("{:?}", thread::current().id());
    id.trim_matches(|it: char| !it.is_ascii_digit()).parse::<u32>().unwrap() > 24
}

/// Leaks only if the last payment fails, so that there are clean scenarios before and after.
fn pay_all(leak: impl Fn()) -> Result<()> {
    (0..3).try_for_each(|step| pay(step, step))?;
    pay(3, 3).inspect_err(|_| leak())
}

#[agent_target(setup = || mark("reused", is_process_old()))]
fn leaks_nothing(_: &()) -> Result<()> {
    pay_all(|| {})
}

static FAILURES: AtomicU32 = AtomicU32::new(0);

#[agent_target(setup = || mark("found", FAILURES.load(SeqCst) > 0))]
fn leaks_a_static(_: &()) -> Result<()> {
    pay_all(|| _ = FAILURES.fetch_add(1, SeqCst))
}

thread_local! {
    static HAS_FAILED: Cell<bool> = const { Cell::new(false) };
}

/// The flag says whether this is the scenario's first delivery.
#[agent_target(setup = || AtomicBool::new(true))]
fn leaks_a_thread_local(is_first: &AtomicBool) -> Result<()> {
    mark("found", is_first.swap(false, SeqCst) && HAS_FAILED.get());
    pay_all(|| HAS_FAILED.set(true))
}

static LAZY: LazyLock<Arc<Mutex<u32>>> = LazyLock::new(Arc::default);

#[agent_target(setup = || mark("found", *LAZY.lock().unwrap() > 0))]
fn leaks_behind_a_lazy_lock(_: &()) -> Result<()> {
    pay_all(|| *LAZY.lock().unwrap() += 1)
}

/// `main` fills it, so no scenario changes its bytes.
pub static EARLY: OnceLock<Arc<AtomicU32>> = OnceLock::new();

#[agent_target(setup = || mark("found", EARLY.get().is_some_and(|count| count.load(SeqCst) > 0)))]
fn leaks_behind_what_main_has_made(_: &()) -> Result<()> {
    pay_all(|| _ = EARLY.get().map(|count| count.fetch_add(1, SeqCst)))
}

#[agent_target(setup = || mark("found", env::var_os("HAS_FAILED").is_some()))]
#[expect(unsafe_code, reason = "there is no other way to set a variable")]
fn leaks_a_variable(_: &()) -> Result<()> {
    // SAFETY: a scenario's threads run one at a time.
    pay_all(|| unsafe { env::set_var("HAS_FAILED", "1") })
}

#[agent_target(setup = || mark("found", env::current_dir().unwrap() == path("")))]
fn leaks_its_folder(_: &()) -> Result<()> {
    pay_all(|| env::set_current_dir(path("")).unwrap())
}

/// A file that only this process knows of.
fn own_file() -> PathBuf {
    path(&format!("own-{}", fs::read_link("/proc/self").unwrap().display()))
}

#[agent_target(setup = || mark("found", own_file().exists()))]
fn leaks_a_file(_: &()) -> Result<()> {
    pay_all(|| fs::write(own_file(), "").unwrap())
}

fn has_stray_thread() -> bool {
    let name = |task: fs::DirEntry| fs::read_to_string(task.path().join("comm")).unwrap_or_default();
    fs::read_dir("/proc/self/task").unwrap().flatten().any(|task| name(task).starts_with("stray"))
}

#[agent_target(setup = || mark("found", has_stray_thread()))]
fn leaks_a_thread(_: &()) -> Result<()> {
    let wait_for_ever = || {
        let (_sender, never) = mpsc::channel::<()>();
        _ = never.recv_timeout(Duration::MAX);
    };
    pay_all(|| drop(thread::Builder::new().name("stray".to_owned()).spawn(wait_for_ever)))
}

/// Whether the process is old, which this makes it the sooner.
fn age() -> bool {
    let is_old = is_process_old();
    (0..12).for_each(|_| thread::spawn(|| {}).join().unwrap());
    is_old
}

/// In an old process it takes another way, which nothing that is watched shows. Its bug needs two faults.
#[agent_target(setup = age, faults = [before_operation_failure, lost_acknowledgement])]
fn hides_in_an_old_process(is_old: &bool) -> Result<()> {
    is_old.then(crate::sites::look);
    (1..8).try_for_each(|step| pay(step, step))?;
    if *is_old { pay(0, 0) } else { pay(0, 0).or_else(|_| pay(0, 0)).or_else(|_| pay(0, 100)) }
}
