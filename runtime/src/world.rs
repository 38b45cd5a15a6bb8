//! What fakes and set-up code can ask of the harness.

use std::fmt::{Debug, Display};

/// Lets a fake, such as a model or an approver, answer in several ways.
///
/// The first option is the default, and the only one outside a scenario. The search tries each
/// other one as a fault. A scenario names an option by its `Debug` text: `choose@approver#1=deny`.
///
/// ```
/// let answer = retrial::choose("approver", ["grant", "deny"]);
/// assert_eq!(answer, "grant");
/// ```
///
/// # Panics
///
/// If there are no options.
#[track_caller]
pub fn choose<T: Debug>(name: &str, options: impl IntoIterator<Item = T>) -> T {
    let mut options: Vec<T> = options.into_iter().collect();
    assert!(!options.is_empty(), "`choose({name:?}, ..)` needs at least one option");
    #[cfg(feature = "harness")]
    if let Some(backend) = crate::backend::installed() {
        let labels = options.iter().map(|option| format!("{option:?}").trim_matches('"').to_owned());
        return options.swap_remove(backend.choose(name, labels.collect()));
    }
    options.swap_remove(0)
}

/// Which of the harness's parallel jobs runs this scenario, from 0. Outside a scenario it is 0.
///
/// No two scenarios of one harness run at the same time with the same index, so it can name a
/// database or a folder.
#[must_use]
pub fn job_index() -> usize {
    #[cfg(feature = "harness")]
    if let Some(backend) = crate::backend::installed() {
        return backend.job_index();
    }
    0
}

/// Has the target reported as skipped, for `reason`. For a `prepare` or `setup` that finds something
/// missing on this machine.
///
/// # Panics
///
/// Outside a scenario, with `reason`.
#[track_caller]
pub fn skip(reason: impl Display) -> ! {
    #[cfg(feature = "harness")]
    if let Some(backend) = crate::backend::installed() {
        backend.skip(reason.to_string());
    }
    panic!("skipped: {reason}");
}
