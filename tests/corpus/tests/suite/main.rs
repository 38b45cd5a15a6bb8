//! Runs the corpus and the random handlers through the real harness.
//!
//! | Variable | Effect |
//! |---|---|
//! | `RETRIAL_ISOLATION=exec` | The same tests, with a new program for each scenario instead of a fork. |
//! | `CORPUS_FULL=1` | Every target gets the default budget, a replay, an exhaustive search and one in fresh processes, and every random handler all faults, two at a time. |
//! | `CORPUS_REPEATS=100` | How often a concurrent search is repeated. |
//! | `CORPUS_SEEDS=500` | How many random handlers are tried. `--nocapture` shows the tally. |
//! | `CORPUS_FIRST_SEED=500` | The first of them. |

mod expected;
mod harness;
mod pruning;
mod random_handlers;
mod repeats;
mod reuse;
mod verdicts;
