//! The cargo command that builds and starts this executable.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use retrial::__engine::registry::Registry;
use serde::Deserialize;

/// The part of `cargo metadata` that matters here.
#[derive(Deserialize)]
struct Workspace {
    packages: Vec<Package>,
    workspace_default_members: Vec<String>,
    target_directory: PathBuf,
    /// Where tests are built. Before Rust 1.91 that is always the target directory.
    build_directory: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Package {
    id: String,
    name: String,
    manifest_path: PathBuf,
    targets: Vec<CargoTarget>,
    /// Each with what it turns on.
    features: BTreeMap<String, Vec<String>>,
}

#[derive(Deserialize)]
struct CargoTarget {
    name: String,
    kind: Vec<String>,
    #[serde(default, rename = "required-features")]
    required_features: Vec<String>,
}

impl Workspace {
    fn read(folder: &Path) -> Option<Self> {
        let mut cargo = Command::new(env::var_os("CARGO")?);
        cargo.args(["metadata", "--format-version=1", "--no-deps", "--offline"]).current_dir(folder);
        serde_json::from_slice(&cargo.output().ok()?.stdout).ok()
    }

    fn package(&self, root: &Path) -> Option<&Package> {
        self.packages.iter().find(|package| package.manifest_path.parent() == Some(root))
    }

    /// The profile that `executable` was built in, by the name of its folder in `target/[PLATFORM/]PROFILE`. None if
    /// that is `debug` or `release`, which the build script has noted too.
    fn custom_profile(&self, executable: &Path) -> Option<String> {
        let roots = self.build_directory.iter().chain([&self.target_directory]);
        let roots = roots.filter_map(|root| root.canonicalize().ok());
        let executable = executable.canonicalize().ok()?;
        // One of the two may be inside the other.
        let inside = roots.filter_map(|root| executable.strip_prefix(root).ok()).min_by_key(|it| it.iter().count())?;
        let profile = inside.iter().find(|folder| *folder != env!("RETRIAL_PLATFORM"))?.to_str()?;
        // A tool may put a whole target directory inside the usual one, as `--target-dir target/coverage` does.
        let is_built_in = inside.parent()?.iter().any(|folder| folder == env!("RETRIAL_BASE_PROFILE"));
        (!is_built_in).then(|| profile.to_owned())
    }
}

impl Package {
    /// The features that are on, if a target of this package has noted them.
    fn enabled_features(&self) -> Option<&'static [&'static str]> {
        Registry::get().origins.iter().find(|origin| origin.package == self.name).map(|origin| origin.features)
    }

    /// The flags that turn on just the features that are `enabled`, and those that are `required`.
    fn feature_flags(&self, enabled: Option<&[&str]>, required: &[String]) -> Vec<String> {
        let lacks_default = self.features.contains_key("default") && enabled.is_some_and(|it| !it.contains(&"default"));
        let (mut by_default, mut waiting) = (BTreeSet::new(), Vec::from_iter((!lacks_default).then_some("default")));
        while let Some(feature) = waiting.pop() {
            if by_default.insert(feature) {
                waiting.extend(self.features.get(feature).into_iter().flatten().map(String::as_str));
            }
        }
        let chosen = enabled.unwrap_or_default().iter().copied().filter(|feature| !by_default.contains(feature));
        let named: BTreeSet<&str> = chosen.chain(required.iter().map(String::as_str)).collect();
        let mut flags = Vec::from_iter(lacks_default.then(|| "--no-default-features".to_owned()));
        if !named.is_empty() {
            flags.extend(["--features".to_owned(), Vec::from_iter(named).join(",")]);
        }
        flags
    }
}

/// This executable, by the name and place that cargo gave it.
struct Executable {
    name: String,
    is_test: bool,
    path: PathBuf,
}

impl Executable {
    fn current() -> Option<Self> {
        let path = env::current_exe().ok()?;
        let stem = path.file_stem()?.to_str()?;
        let is_hash = |text: &str| text.len() == 16 && text.chars().all(|digit| digit.is_ascii_hexdigit());
        let test = stem.rsplit_once('-').filter(|(_, hash)| is_hash(hash)).map(|(name, _)| name);
        Some(Self { name: test.unwrap_or(stem).to_owned(), is_test: test.is_some(), path })
    }

    /// The targets of `package` that this executable may have been built from.
    fn sources<'a>(&self, package: &'a Package) -> Vec<&'a CargoTarget> {
        // A test's executable has underscores where its name has dashes.
        let has_its_name = |target: &&CargoTarget| target.name.replace('-', "_") == self.name.replace('-', "_");
        let is_its_kind = |target: &&CargoTarget| self.is_test || matches!(target.kind(), "bin" | "example");
        let (examples, others): (Vec<_>, Vec<_>) =
            package.targets.iter().filter(has_its_name).filter(is_its_kind).partition(|it| it.kind() == "example");
        // Cargo promises that folder for an example, but none for the tests in one.
        let is_in_examples = self.path.parent().is_some_and(|folder| folder.ends_with("examples"));
        if is_in_examples || (self.is_test && others.is_empty()) { examples } else { others }
    }

    /// The words that start this very file, as cargo starts a test of the package in `root`.
    fn started_in(&self, root: &Path) -> Vec<String> {
        let script = r#"cd "$0" && CARGO_MANIFEST_DIR="$0" exec "$@""#;
        vec!["sh".into(), "-c".into(), script.into(), root.display().to_string(), self.path.display().to_string()]
    }
}

impl CargoTarget {
    fn kind(&self) -> &str {
        self.kind.first().map_or("", String::as_str)
    }

    /// The flags that select it.
    fn selection(&self) -> Vec<String> {
        match self.kind() {
            kind @ ("bin" | "example" | "test" | "bench") => vec![format!("--{kind}"), self.name.clone()],
            _ => vec!["--lib".to_owned()],
        }
    }
}

/// Whether cargo built this executable as a test.
pub(crate) fn is_test_binary() -> bool {
    Executable::current().is_some_and(|executable| executable.is_test)
}

/// The words before the harness's own. None unless cargo started this binary: its variables may be inherited from another's.
pub(super) fn command() -> Option<Vec<String>> {
    let (executable, root) = (Executable::current()?, PathBuf::from(env::var_os("CARGO_MANIFEST_DIR")?));
    let is_test = executable.is_test;
    // Cargo runs a test in its package's folder, so only the shell's variable says where the user is.
    let here = env::var_os("PWD").filter(|_| is_test).map(PathBuf::from).or_else(|| env::current_dir().ok())?;
    let around = Workspace::read(&here).filter(|workspace| workspace.package(&root).is_some());
    let is_elsewhere = around.is_none();
    let workspace = around.or_else(|| Workspace::read(&root))?;
    let package = workspace.package(&root)?;
    // A library and a binary often share a name. The test's own name then finds the right one.
    let targets = executable.sources(package);
    let (required, enabled) = (&targets.first()?.required_features, package.enabled_features());
    // A build with other features may lack the test, and would pass for running nothing.
    if is_test && enabled.is_none() && !package.features.keys().all(|feature| required.contains(feature)) {
        return Some(executable.started_in(&root));
    }

    let mut words = vec!["cargo".to_owned(), if is_test { "test" } else { "run" }.to_owned()];
    match workspace.custom_profile(&executable.path).as_deref().unwrap_or(env!("RETRIAL_BASE_PROFILE")) {
        "debug" => {}
        "release" => words.push("--release".to_owned()),
        profile => words.extend(["--profile".to_owned(), profile.to_owned()]),
    }
    let defaults = workspace.packages.iter().filter(|member| workspace.workspace_default_members.contains(&member.id));
    let found_by_default = defaults.filter(|member| !executable.sources(member).is_empty());
    if is_elsewhere {
        words.extend(["--manifest-path".to_owned(), package.manifest_path.display().to_string()]);
    } else if !found_by_default.map(|member| &member.id).eq([&package.id]) {
        words.extend(["-p".to_owned(), package.name.clone()]);
    }
    words.extend(package.feature_flags(enabled, required));
    words.extend(targets.into_iter().flat_map(CargoTarget::selection));
    words.push("--".to_owned());
    Some(words)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::json;

    use super::*;

    #[test]
    fn the_flags_give_the_features_that_are_on() {
        let features = json!({"default": ["tls"], "tls": ["certs", "dep:rustls"], "certs": [], "extra": []});
        let package = json!({"id": "", "name": "", "manifest_path": "", "targets": [], "features": features});
        let package: Package = serde_json::from_value(package).unwrap();
        let flags = |enabled: Option<&[&str]>| package.feature_flags(enabled, &[]).join(" ");
        assert_eq!(flags(Some(&["certs", "default", "tls"])), "");
        assert_eq!(flags(Some(&["certs", "default", "extra", "tls"])), "--features extra");
        assert_eq!(flags(Some(&["certs"])), "--no-default-features --features certs");
        assert_eq!(package.feature_flags(None, &["extra".to_owned()]), ["--features", "extra"]);
    }

    #[test]
    fn the_profile_is_found_in_any_layout() {
        let root = tempfile::tempdir().unwrap();
        let (target_directory, build_directory) = (root.path().join("target"), Some(root.path().join("target/work")));
        let workspace = Workspace {
            packages: Vec::new(),
            workspace_default_members: Vec::new(),
            target_directory,
            build_directory,
        };
        for (folder, profile) in [
            ("target/ci", Some("ci")),
            ("target/work/ci/deps", Some("ci")),
            ("target/work/ci/build/shop/0123456789abcdef/out", Some("ci")),
            (concat!("target/", env!("RETRIAL_PLATFORM"), "/ci/examples"), Some("ci")),
            (concat!("target/", env!("RETRIAL_BASE_PROFILE")), None),
            (concat!("target/coverage/", env!("RETRIAL_BASE_PROFILE"), "/deps"), None),
            ("elsewhere/ci", None),
        ] {
            let executable = root.path().join(folder).join("harness");
            fs::create_dir_all(root.path().join(folder)).and_then(|()| fs::write(&executable, "")).unwrap();
            assert_eq!(workspace.custom_profile(&executable).as_deref(), profile, "{folder}");
        }
    }
}
