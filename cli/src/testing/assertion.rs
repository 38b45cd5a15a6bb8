//! `assert_safe`: a search from inside a plain `#[test]`.
//!
//! A test's process has threads, so it cannot fork. Each scenario starts the test binary again,
//! runs the same test up to the same call, and is taken over there.

use std::cell::RefCell;
use std::ffi::OsString;
use std::io::{self, Write as _};
use std::{env, thread};

use super::Case;
use crate::boundary::scheduler::STACK_BYTES;
use crate::error::{Error, Exit, Result};
use crate::isolation::{self, Pool, Slots};
use crate::launch::Launch;
use crate::report::{Status, terminal};
use crate::{console, select};

/// How one call ended: with the report to print, or with the one to panic with.
type Ending = std::result::Result<String, String>;

thread_local! {
    /// How this test's calls have ended so far.
    static ENDINGS: RefCell<Vec<Ending>> = const { RefCell::new(Vec::new()) };
}

/// Searches a target from a plain `#[test]`, and panics with the report unless it is safe.
///
/// `target` is a full path, a unique end of one, or a module. `retrial-cli` need only be a dev-dependency, so the
/// target can be private, or exist only under `#[cfg(test)]`.
///
/// ```
/// #[retrial::write(identity = order, key = order)]
/// fn ship(order: &str) -> std::io::Result<()> {
///     Ok(())
/// }
///
/// #[retrial::agent_target]
/// fn fulfil() -> std::io::Result<()> {
///     ship("order-1")
/// }
///
/// # fn main() {
/// // In any test:
/// retrial_cli::assert_safe("fulfil");
/// # }
/// ```
///
/// Every scenario starts the test again in a process of its own, so **whatever the test does before this call
/// happens once for each scenario**, and is not cleaned up. Build the world in the target's `setup`.
///
/// A target that is safe only on a condition fails. With `strict = false` it passes, and its report goes to standard
/// error.
///
/// The variable `RETRIAL_ARGS` takes the flags of a search, such as `--max-faults 3`.
///
/// # Panics
///
/// If the target is unsafe, has a condition, has no verdict, is skipped or does not exist. With `xfail`, being unsafe passes and being
/// safe panics. It also panics on any thread but the test's own.
#[track_caller]
pub fn assert_safe(target: &str) {
    let briefing = isolation::briefing();
    let ending = match &briefing {
        Some(earlier) => retrace(earlier),
        None => search(target).unwrap_or_else(|error| Err(console::printable_error(&error))),
    };
    ENDINGS.with_borrow_mut(|endings| endings.push(ending.clone()));
    match ending {
        Ok(report) => print!("{report}"),
        // Without the panic hook, as a backtrace for every scenario would take longer than the scenario.
        Err(report) if briefing.is_some() => std::panic::resume_unwind(Box::new(report)),
        Err(report) => panic!("{report}"),
    }
}

/// In a scenario's process, ends each earlier call as it ended in the test, and takes over at the one that is due.
/// So a scenario sees whatever the test changed between two calls.
fn retrace(earlier: &[u8]) -> Ending {
    let earlier: Vec<Ending> = serde_json::from_slice(earlier).unwrap_or_default();
    earlier.into_iter().nth(ENDINGS.with_borrow(Vec::len)).unwrap_or_else(|| {
        // The test's own thread may be inside an async runtime.
        let _ = thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn(|| isolation::serve_if_child(isolation::unwrapped))
            .map(|own| own.join());
        Err("the scenario could not be started".to_owned())
    })
}

fn search(pattern: &str) -> Result<Ending> {
    let cases: Vec<Case> = select::matching(pattern)?.into_iter().map(Case::new).collect::<Result<_>>()?;
    let (arguments, launch) = way_here()?;
    let earlier = ENDINGS.with_borrow(serde_json::to_vec).unwrap_or_default();
    let slots = Slots::unused_jobs(cases.iter().map(|case| case.jobs).max().unwrap_or(1))?;
    let mut pool = Pool::start_as_guest(slots, &arguments, &earlier)?;
    let (mut passed, mut failed) = (String::new(), String::new());
    for case in cases {
        let entry = case.search(&mut pool)?;
        if entry.status() == Status::SafeIf {
            // libtest hides what a passing test prints with `print!`, and a condition must be seen.
            let _ = write!(io::stderr(), "\n{}", console::plain(&terminal::entry(&entry, &launch)));
            continue;
        }
        let report = if entry.status().exit() == Some(Exit::Safe) { &mut passed } else { &mut failed };
        report.push_str(&console::plain(&terminal::entry(&entry, &launch)));
    }
    Ok(if failed.is_empty() { Ok(passed) } else { Err(failed.trim_end().to_owned()) })
}

/// The arguments with which this binary comes to this test: for a scenario, and for a rerun command.
fn way_here() -> Result<(Vec<OsString>, Launch)> {
    match thread::current().name() {
        // A doctest, or a test with a `main` of its own.
        Some("main") => Ok((env::args_os().skip(1).collect(), Launch::of_assertion(Vec::new()))),
        Some(test) => {
            let mut words = vec![test, "--exact"];
            // Most tests are not ignored, and their rerun line is shorter without the flag.
            let ignoring = env::args_os().any(|argument| argument == "--ignored" || argument == "--include-ignored");
            words.extend(ignoring.then_some("--include-ignored"));
            let launch = Launch::of_assertion(words.iter().map(ToString::to_string).collect());
            Ok((words.into_iter().chain(["--nocapture", "--test-threads=1"]).map(OsString::from).collect(), launch))
        }
        None => Err(Error::new(
            "`assert_safe` was called on a thread that the test started",
            "call it on the test's own thread, whose name tells which test it is",
        )),
    }
}
