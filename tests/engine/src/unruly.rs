//! Code that the harness has to outlive.

use std::io::{Result, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use retrial::agent_target;

use crate::sites::{keyed, look, plain};

/// Misbehaves if its read fails. Its write is unsafe too, which the search must go on to find.
fn on_failure(misbehave: fn()) -> Result<()> {
    if look().is_err() {
        misbehave();
    }
    plain("a")
}

fn recurse(depth: u64) -> u64 {
    if std::hint::black_box(true) { recurse(depth + 1) + depth } else { 0 }
}

fn spin() {
    loop {
        std::hint::spin_loop();
    }
}

#[agent_target]
fn aborts() -> Result<()> {
    on_failure(|| std::process::abort())
}

#[agent_target]
fn exits() -> Result<()> {
    on_failure(|| std::process::exit(0))
}

#[agent_target]
fn overflows() -> Result<()> {
    on_failure(|| _ = recurse(0))
}

#[agent_target]
fn spins() -> Result<()> {
    on_failure(spin)
}

#[agent_target]
fn calls_for_ever() -> Result<()> {
    on_failure(|| while look().is_ok() || std::hint::black_box(true) {})
}

#[agent_target]
fn prints_for_ever() -> Result<()> {
    on_failure(|| while writeln!(std::io::stdout(), "{{\"noise\": \"\u{1b}[2J\"}}").is_ok() {})
}

#[agent_target(faults = [before_operation_failure])]
fn spins_at_every_call() {
    for id in 0..300 {
        keyed(&id.to_string()).unwrap_or_else(|_| spin());
    }
}

#[agent_target(faults = [concurrent_delivery])]
fn deadlocks() -> Result<()> {
    static LOCKS: [Mutex<()>; 2] = [Mutex::new(()), Mutex::new(())];
    let first = usize::from(LOCKS[0].try_lock().is_err());
    let _first = LOCKS[first].lock();
    if first == 0 {
        look()?
    } else {
        keyed("a")?
    }
    let _second = LOCKS[1 - first].lock();
    keyed("a")
}

#[agent_target]
async fn awaits_for_ever() -> Result<()> {
    if look().is_err() {
        std::future::pending::<()>().await;
    }
    keyed("a")
}

#[agent_target(faults = [before_operation_failure], allow = [aborted])]
fn allowed_to_abort() -> Result<()> {
    look().unwrap_or_else(|_| std::process::abort());
    keyed("a")
}

#[agent_target(faults = [before_operation_failure], max_faults = 1, allow = [aborted(look)])]
fn allowed_to_abort_at_one_site() {
    look().and_then(|()| keyed("a")).unwrap_or_else(|_| std::process::abort());
}

#[agent_target(faults = [before_operation_failure], max_faults = 1, allow = [hang(look)])]
fn allowed_to_loop_at_one_site() {
    while look().is_err() {
        while look().is_ok() {}
    }
    while keyed("a").is_err() {
        while keyed("a").is_ok() {}
    }
}

/// Only a second fault, on the way to the deadlock, leads to the duplicate.
#[agent_target(faults = [lost_acknowledgement], allow = [hang])]
async fn duplicate_behind_an_allowed_deadlock() {
    if keyed("a").is_err() {
        while plain("alarm").is_err() {}
        std::future::pending::<()>().await;
    }
}

#[agent_target(settle = || -> () { std::process::exit(0) }, allow = [aborted])]
fn allowed_to_exit_in_the_baseline() -> Result<()> {
    plain("a")
}

#[agent_target(faults = [timeout], max_faults = 1)]
fn keeps_standard_output_locked() -> Result<()> {
    std::thread::spawn(|| {
        let _locked = std::io::stdout().lock();
        std::thread::park();
    });
    keyed("a")
}

/// It cannot heed a request to end, nor keep to its own time limit.
#[agent_target(clock = "real")]
fn stops_itself() -> Result<()> {
    let lease = lease()?;
    give_back(&lease)?;
    let script = format!("kill -STOP {} && touch \"$LEASES/asleep\"", std::process::id());
    std::process::Command::new("sh").args(["-c", &script]).status().map(drop)
}

#[agent_target(setup = || -> u8 { std::process::abort() })]
fn dies_in_setup(_: &u8) -> Result<()> {
    keyed("a")
}

/// A file that stands for outside state, and holds the process ids that must not outlive the harness.
fn lease() -> Result<PathBuf> {
    let folder = PathBuf::from(std::env::var_os("LEASES").expect("the test names a folder"));
    let helper = std::process::Command::new("sleep").arg("600").spawn()?.id();
    let lease = folder.join(format!("lease-{}", retrial::job_index()));
    std::fs::write(&lease, "")?;
    let mut log = std::fs::File::options().create(true).append(true).open(folder.join("processes"))?;
    log.write_all(format!("{} {helper}\n", std::process::id()).as_bytes())?;
    Ok(lease)
}

/// Takes real time, as a child that sleeps does not.
fn compute_for(seconds: &str) -> Result<()> {
    let script = format!(
        "read -r start _ </proc/uptime; while read -r now _ </proc/uptime; [ ${{now%.*}} -le $((${{start%.*}} + {seconds})) ]; do :; done"
    );
    std::process::Command::new("sh").args(["-c", &script]).status().map(drop)
}

fn give_back(lease: &Path) -> Result<()> {
    std::fs::remove_file(lease)
}

#[agent_target(setup = lease, teardown = give_back, faults = [before_operation_failure])]
fn leases_and_aborts(_: &Path) -> Result<()> {
    on_failure(|| std::process::abort())
}

#[agent_target(prepare = || lease().and_then(|lease| give_back(&lease)), setup = lease, teardown = give_back, faults = [before_operation_failure])]
fn leases_and_sleeps(lease: &Path) -> Result<()> {
    if look().is_err() {
        std::fs::write(lease.with_file_name("asleep"), "")?;
        compute_for("600")?;
    }
    keyed("a")
}

fn lease_slowly() -> Result<PathBuf> {
    let lease = lease()?;
    std::fs::write(lease.with_file_name("asleep"), "")?;
    compute_for("1").map(|()| lease)
}

#[agent_target(setup = lease_slowly, teardown = give_back)]
fn is_slow_to_set_up(_: &Path) -> Result<()> {
    compute_for("600")?;
    keyed("a")
}
