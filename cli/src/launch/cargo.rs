//! The cargo command that builds and starts this executable.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde::Deserialize;

/// The part of `cargo metadata` that matters here.
#[derive(Deserialize)]
struct Workspace {
    packages: Vec<Package>,
    workspace_default_members: Vec<String>,
}

#[derive(Deserialize)]
struct Package {
    id: String,
    name: String,
    manifest_path: PathBuf,
    targets: Vec<CargoTarget>,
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
}

/// This executable, by the name and place that cargo gave it.
struct Executable {
    name: String,
    /// Only a test has one.
    hash: Option<String>,
    folder: PathBuf,
}

impl Executable {
    fn current() -> Option<Self> {
        let path = env::current_exe().ok()?;
        let stem = path.file_stem()?.to_str()?;
        let is_hash = |text: &str| text.len() == 16 && text.chars().all(|digit| digit.is_ascii_hexdigit());
        let (name, hash) = match stem.rsplit_once('-') {
            Some((name, hash)) if is_hash(hash) => (name, Some(hash.to_owned())),
            _ => (stem, None),
        };
        Some(Self { name: name.to_owned(), hash, folder: path.parent()?.to_owned() })
    }

    /// The flags that select `target`, if this executable may have been built from it.
    fn selection(&self, target: &CargoTarget) -> Option<Vec<String>> {
        let kind = target.kind.first()?.as_str();
        let is_its_kind = (kind == "example") == self.folder.ends_with("examples")
            && (self.hash.is_some() || matches!(kind, "bin" | "example"));
        // A test's executable has underscores where its name has dashes.
        (is_its_kind && target.name.replace('-', "_") == self.name.replace('-', "_")).then(|| match kind {
            "bin" | "example" | "test" | "bench" => vec![format!("--{kind}"), target.name.clone()],
            _ => vec!["--lib".to_owned()],
        })
    }

    /// Such as `target/debug`.
    fn profile_folder(&self) -> Option<&Path> {
        self.folder.ancestors().take(2).find(|folder| folder.join("deps").is_dir())
    }

    /// The features that a test was built with. Only cargo's own notes tell, and it may stop keeping them.
    fn features(&self, package: &str) -> Option<Vec<String>> {
        #[derive(Deserialize)]
        struct Fingerprint {
            features: String,
        }

        let folder = self.profile_folder()?.join(format!(".fingerprint/{package}-{}", self.hash.as_ref()?));
        let mut files = fs::read_dir(folder).ok()?.filter_map(|file| fs::read(file.ok()?.path()).ok());
        let fingerprint: Fingerprint = files.find_map(|file| serde_json::from_slice(&file).ok())?;
        serde_json::from_str(&fingerprint.features).ok()
    }
}

/// Whether cargo built this executable as a test.
pub(crate) fn is_test_binary() -> bool {
    Executable::current().is_some_and(|executable| executable.hash.is_some())
}

/// The words up to `--`. None unless cargo started this binary: its variables may be inherited from another's.
pub(super) fn command() -> Option<Vec<String>> {
    let (executable, root) = (Executable::current()?, PathBuf::from(env::var_os("CARGO_MANIFEST_DIR")?));
    let is_test = executable.hash.is_some();
    // Cargo runs a test in its package's folder, so only the shell's variable says where the user is.
    let here = env::var_os("PWD").filter(|_| is_test).map(PathBuf::from).or_else(|| env::current_dir().ok())?;
    let around = Workspace::read(&here).filter(|workspace| workspace.package(&root).is_some());
    let is_elsewhere = around.is_none();
    let workspace = around.or_else(|| Workspace::read(&root))?;
    let package = workspace.package(&root)?;
    let is_source = |target: &&CargoTarget| executable.selection(target).is_some();
    // A library and a binary often share a name. The test's own name then finds the right one.
    let targets: Vec<&CargoTarget> = package.targets.iter().filter(is_source).collect();
    let mut features: BTreeSet<String> = targets.first()?.required_features.iter().cloned().collect();
    features.extend(executable.features(&package.name).into_iter().flatten().filter(|feature| feature != "default"));

    let mut words = vec!["cargo".to_owned(), if is_test { "test" } else { "run" }.to_owned()];
    match executable.profile_folder().and_then(|folder| folder.file_name()?.to_str()) {
        None | Some("debug") => {}
        Some("release") => words.push("--release".to_owned()),
        Some(profile) => words.extend(["--profile".to_owned(), profile.to_owned()]),
    }
    let defaults = workspace.packages.iter().filter(|member| workspace.workspace_default_members.contains(&member.id));
    let found_by_default = defaults.filter(|member| member.targets.iter().any(|target| is_source(&target)));
    if is_elsewhere {
        words.extend(["--manifest-path".to_owned(), package.manifest_path.display().to_string()]);
    } else if !found_by_default.map(|member| &member.id).eq([&package.id]) {
        words.extend(["-p".to_owned(), package.name.clone()]);
    }
    if !features.is_empty() {
        words.extend(["--features".to_owned(), Vec::from_iter(features).join(",")]);
    }
    words.extend(targets.into_iter().filter_map(|target| executable.selection(target)).flatten());
    words.push("--".to_owned());
    Some(words)
}
