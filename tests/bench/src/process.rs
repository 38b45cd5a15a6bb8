//! Runs and measures whole processes. `std` and rustix have neither `fork` nor a child's peak memory.
#![allow(unsafe_code)]

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, WaitOptions, waitpid};
use rustix::thread::{CpuSet, sched_setaffinity};

pub struct Measured {
    pub seconds: f64,
    /// The largest resident set of any one process in the tree.
    pub peak_mib: f64,
    pub output: Vec<u8>,
}

/// The run with the median time, out of `runs`. Exit codes 0 and 1 are both verdicts.
pub fn measure(runs: usize, command: &mut Command) -> Result<Measured> {
    let mut all: Vec<Measured> = (0..runs).map(|_| measure_once(command)).collect::<Result<_>>()?;
    all.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    Ok(all.swap_remove(runs / 2))
}

fn measure_once(command: &mut Command) -> Result<Measured> {
    // A child's peak starts out as its parent's, so this process frees what it can and resets its own.
    #[cfg(target_env = "gnu")]
    // SAFETY: malloc_trim has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
    std::fs::write("/proc/self/clear_refs", "5")?;
    // A harness that cargo started asks cargo how to word its rerun lines. Here it is started directly.
    command.env_remove("CARGO_MANIFEST_DIR");
    let started = Instant::now();
    let mut child = command.stdout(Stdio::piped()).spawn().with_context(|| format!("starting {command:?}"))?;
    let mut output = Vec::new();
    child.stdout.take().context("its output is piped")?.read_to_end(&mut output)?;
    let mut status = 0;
    // SAFETY: zeros are a valid rusage, and both pointers are to live values.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage);
        usage
    };
    ensure!(libc::WIFEXITED(status) && libc::WEXITSTATUS(status) <= 1, "{command:?} ended with status {status:#x}");
    Ok(Measured { seconds: started.elapsed().as_secs_f64(), peak_mib: usage.ru_maxrss as f64 / 1024.0, output })
}

pub fn succeed(command: &mut Command) -> Result<()> {
    let output = command.output().with_context(|| format!("starting {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

/// This binary in `role`, on the cores that `cores` lists.
pub fn myself(role: &str, cores: &str) -> Result<Command> {
    let mut command = Command::new("taskset");
    command.args(["-c", cores]).arg(std::env::current_exe()?).env(crate::ROLE, role);
    Ok(command)
}

/// Forks `times` processes that run `child` and exit, one after the other.
pub fn fork_and_wait(times: u32, child: fn()) {
    for _ in 0..times {
        wait(fork(child));
    }
}

/// The same number of bare forks, from two processes that have a core each.
pub fn fork_on_two_cores(times: u32) {
    let half = |core| {
        fork(|| {
            let mut cores = CpuSet::new();
            cores.set(core);
            sched_setaffinity(None, &cores).expect("the benchmark needs two cores");
            fork_and_wait(times / 2, || {});
        })
    };
    [0, 1].map(half).into_iter().for_each(wait);
}

fn fork(child: impl FnOnce()) -> libc::pid_t {
    // SAFETY: this process has one thread, and the child never returns from here.
    unsafe {
        let forked = libc::fork();
        if forked == 0 {
            child();
            libc::_exit(0);
        }
        forked
    }
}

fn wait(child: libc::pid_t) {
    waitpid(Pid::from_raw(child), WaitOptions::empty()).expect("the child has not been reaped");
}
