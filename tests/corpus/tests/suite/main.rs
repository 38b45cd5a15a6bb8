//! Runs the corpus and the random handlers through the real harness.
//!
//! | Variable | Effect |
//! |---|---|
//! | `RETRIAL_ISOLATION=exec` | The same tests, with a new program for each scenario instead of a fork. |
//! | `CORPUS_FULL=1` | Every target gets the default budget. Without it, those with no error get a small one. |
//! | `CORPUS_REPEATS=100` | How often a concurrent search is repeated. |
//! | `CORPUS_SEEDS=500` | How many random handlers are tried. |

mod expected;
mod harness;
mod random_handlers;
mod repeats;
mod verdicts;
