//! Which crates are the user's own, so that their statics are watched. The binary alone decides it.

use std::collections::BTreeSet;

use retrial::__engine::registry::Registry;

/// Those that have sites or targets, and the other libraries of the workspaces that the targets were built in.
pub(super) fn names() -> Vec<&'static str> {
    let registry = Registry::get();
    let neighbours = registry.origins.iter().flat_map(|origin| origin.crates.split_whitespace());
    Vec::from_iter(registry.crates.iter().copied().chain(neighbours).collect::<BTreeSet<_>>())
}

/// Whether [`names`] has them all. It may not in a binary that another tool than cargo has built.
pub(super) fn are_all_known() -> bool {
    Registry::get().origins.iter().all(|origin| origin.has_all_crates)
}
