//! Replays a folder of fixtures against a policy's gate, to show whether it still decides as it did.
//!
//! A fixture is a `.json` file with an `input`, the `verdict` that is expected for it, and that verdict's `reason` if
//! it has one. A fixture for a transform may also have the `value` that should go on.
//!
//! ```json
//! { "input": "rm -r notes", "verdict": "deny", "reason": "destructive_command" }
//! ```
//!
//! [`inputs`] makes a message of each, and [`replay`] compares the verdicts:
//!
//! ```
//! use retrial::{Verdict, agent_target, gate};
//! use retrial_cli::policy;
//!
//! #[gate(verdict = |ok| if *ok { Verdict::allow() } else { Verdict::deny("destructive_command") })]
//! fn may_run(command: &str) -> bool {
//!     !command.starts_with("rm ")
//! }
//!
//! const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures");
//!
//! #[agent_target(
//!     messages = policy::inputs::<String>(FIXTURES),
//!     invariants = [policy::replay(FIXTURES)],
//!     max_faults = 0,
//! )]
//! fn decides_as_before(command: &str) {
//!     may_run(command);
//! }
//! ```

mod fixture;

use std::path::{Path, PathBuf};

use retrial::Trace;
use retrial::contracts::{Contract, Judgement};
use retrial::query::Call;
use serde::de::DeserializeOwned;

use self::fixture::Fixture;

/// The input of each fixture in `folder` and its subfolders, in the order of their paths. It is for `messages = ..`.
///
/// # Panics
/// If there is no fixture, one cannot be read, or an input is no `T`. The target then has no verdict.
#[must_use]
#[track_caller]
pub fn inputs<T: DeserializeOwned>(folder: impl AsRef<Path>) -> Vec<T> {
    match Fixture::all_in(folder.as_ref()).and_then(|fixtures| fixtures.iter().map(Fixture::input).collect()) {
        Ok(inputs) => inputs,
        Err(error) => panic!("{error}"),
    }
}

/// The contract that each fixture in `folder` gets its verdict. The target's messages must be its [`inputs`].
///
/// Each fixture is a clause, named by its path in the folder. Its verdict is that of the last gate to answer while its
/// message is handled. Only the run with no fault is judged.
#[must_use]
pub fn replay(folder: impl Into<PathBuf>) -> impl Contract {
    Replay(folder.into())
}

struct Replay(PathBuf);

impl Contract for Replay {
    fn name(&self) -> &str {
        "replay"
    }

    fn check(&self, trace: &Trace) -> Judgement {
        if !trace.is_baseline() {
            return Judgement::default();
        }
        Judgement::of(|judgement| {
            let fixtures = Fixture::all_in(&self.0)?;
            let messages = trace.deliveries().map(|delivery| delivery.message()).max().unwrap_or(0);
            if messages as usize != fixtures.len() {
                let counts = format!("{messages} message(s) came for {} fixture(s)", fixtures.len());
                return Err(
                    format!("{counts}; give the target `messages = policy::inputs(..)` for the same folder").into()
                );
            }
            for (message, fixture) in (1..).zip(&fixtures) {
                let gate = last_gate(trace, message);
                match fixture.difference(gate.and_then(Call::verdict)) {
                    Some(difference) => judgement.fail(&fixture.name, gate, difference),
                    None => judgement.pass(&fixture.name),
                }
            }
            Ok(())
        })
    }
}

fn last_gate(trace: &Trace, message: u32) -> Option<Call<'_>> {
    let delivery = trace.deliveries().rfind(|delivery| delivery.message() == message)?;
    delivery.calls().filter(Call::is_gate).into_iter().max_by_key(|gate| gate.ended())
}
