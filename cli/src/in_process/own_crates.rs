//! Which crates are the user's own, so that their statics are watched.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use retrial::__engine::registry::Registry;

/// Those that have sites or targets, and the other packages of the workspace that this binary was built in.
pub(super) fn names() -> BTreeSet<String> {
    let starts = [std::env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from), std::env::current_exe().ok()];
    let read = |folder: &Path| std::fs::read_to_string(folder.join("Cargo.lock")).ok();
    let lock_file = starts.iter().flatten().flat_map(|start| start.ancestors()).find_map(read).unwrap_or_default();
    Registry::get().crates.iter().map(|name| (*name).to_owned()).chain(local_packages(&lock_file)).collect()
}

/// The crates in a lock file that come from no registry or repository, less retrial's own.
fn local_packages(lock_file: &str) -> impl Iterator<Item = String> {
    let local = lock_file.split("[[package]]").filter(|package| !package.contains("\nsource = "));
    let names = local.filter_map(|package| package.split_once("\nname = \"")?.1.split('"').next());
    names.filter(|name| !["retrial", "retrial-cli"].contains(name)).map(|name| name.replace('-', "_"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_package_with_no_source_is_the_users() {
        let packages = ["name = \"shop-cache\"", "name = \"retrial\"", "name = \"tokio\"\r\nsource = \"registry+\""];
        let lock_file = packages.map(|package| format!("[[package]]\r\n{package}\r\n")).concat();
        assert_eq!(super::local_packages(&lock_file).collect::<Vec<_>>(), ["shop_cache"]);
    }
}
