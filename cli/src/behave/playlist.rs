//! Canned results for agents that run in sequence.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use super::Result;

/// A static is fresh in each scenario and survives a simulated crash, wherever the playlist itself is kept.
static CURSORS: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());

/// Serves one canned result for each invocation, in place of a model.
///
/// Its cursor belongs to its name and to the scenario's process. So it survives a crash, even if `boot` builds the
/// playlist again.
///
/// ```
/// use retrial_cli::behave::Playlist;
///
/// let reviews = Playlist::new("reviews", ["request changes", "approve"]);
/// assert_eq!(reviews.play()?, "request changes");
/// assert_eq!(reviews.play()?, "approve");
/// assert!(reviews.play().is_err());
/// # retrial_cli::behave::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Playlist<T> {
    name: String,
    results: Vec<T>,
}

impl<T: Clone> Playlist<T> {
    /// A playlist of these results, in this order.
    pub fn new(name: &str, results: impl IntoIterator<Item = T>) -> Self {
        Self { name: name.to_owned(), results: results.into_iter().collect() }
    }

    /// The next result.
    ///
    /// # Errors
    /// If all have been played.
    pub fn play(&self) -> Result<T> {
        let mut cursors = CURSORS.lock().unwrap_or_else(PoisonError::into_inner);
        let cursor = cursors.entry(self.name.clone()).or_default();
        *cursor += 1;
        let (name, length) = (&self.name, self.results.len());
        let run_out =
            || format!("the playlist `{name}` has run out: this is invocation {cursor}, and it holds {length}");
        Ok(self.results.get(*cursor - 1).cloned().ok_or_else(run_out)?)
    }
}
