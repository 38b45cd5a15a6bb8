//! Works out how this process was started, so that a rerun command starts it the same way.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use retrial::__engine::Scenario;

use crate::arguments::DEFAULT_TIMEOUT;

/// The words that start the harness again.
#[derive(Clone, Debug)]
pub(crate) struct Launch {
    words: Vec<String>,
}

impl Launch {
    pub fn detect() -> Self {
        let direct = || vec![env::args_os().next().unwrap_or_default().to_string_lossy().into_owned()];
        Self { words: Binary::current().and_then(|binary| binary.cargo_words()).unwrap_or_else(direct) }
    }

    /// A command that runs `scenario` of `target`, quoted for a POSIX shell.
    pub fn rerun(&self, target: &str, scenario: &Scenario, time_limit: Duration) -> String {
        let words: Vec<String> = self.words.iter().map(|word| quoted(word)).collect();
        let mut command = format!("{} test {} --scenario '{scenario}'", words.join(" "), quoted(target));
        if time_limit != DEFAULT_TIMEOUT {
            command += &format!(" --timeout {}", quoted(&humantime::format_duration(time_limit).to_string()));
        }
        command
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Bin,
    Example,
    Test,
}

/// This executable, as cargo knows it.
struct Binary {
    kind: Kind,
    name: String,
    is_release: bool,
}

impl Binary {
    fn current() -> Option<Self> {
        let path = env::current_exe().ok()?;
        let (stem, folder) = (path.file_stem()?.to_str()?, path.parent()?);
        let unhashed = stem
            .rsplit_once('-')
            .filter(|(_, hash)| hash.len() == 16 && hash.chars().all(|digit| digit.is_ascii_hexdigit()));
        let (kind, name) = match unhashed {
            Some((name, _)) => (Kind::Test, name),
            None if folder.ends_with("examples") => (Kind::Example, stem),
            None => (Kind::Bin, stem),
        };
        let is_release = folder.ancestors().take(2).any(|folder| folder.ends_with("release"));
        Some(Self { kind, name: name.to_owned(), is_release })
    }

    /// None unless cargo started this binary. Its variables may also be inherited from another package's.
    fn cargo_words(&self) -> Option<Vec<String>> {
        let (package, root) = (env::var("CARGO_PKG_NAME").ok()?, PathBuf::from(env::var_os("CARGO_MANIFEST_DIR")?));
        let (verb, flag, folder) = match self.kind {
            Kind::Bin => ("run", "--bin", "src/bin"),
            Kind::Example => ("run", "--example", "examples"),
            Kind::Test => ("test", "--test", "tests"),
        };
        let manifest = fs::read_to_string(root.join("Cargo.toml")).ok()?;
        let is_declared = |name: &String| {
            let source = root.join(folder).join(name);
            source.with_extension("rs").exists() || source.is_dir() || manifest.contains(&format!("name = \"{name}\""))
        };
        // A test's executable has underscores where its name has dashes.
        let name = [self.name.clone(), self.name.replace('_', "-")].into_iter().find(is_declared)?;

        let mut words = vec!["cargo".to_owned(), verb.to_owned()];
        words.extend(self.is_release.then(|| "--release".to_owned()));
        // Cargo runs a test in its package's folder, which says nothing about where the user is.
        match if self.kind == Kind::Test { Reach::ByName } else { reach(&root) } {
            Reach::ByDefault => {}
            Reach::ByName => words.extend(["-p".to_owned(), package]),
            Reach::ByPath => {
                words.extend(["--manifest-path".to_owned(), root.join("Cargo.toml").display().to_string()])
            }
        }
        words.extend([flag.to_owned(), name, "--".to_owned()]);
        Some(words)
    }
}

/// What cargo needs to be told, in the current folder, to find a package.
enum Reach {
    ByDefault,
    ByName,
    ByPath,
}

fn reach(package: &Path) -> Reach {
    let here = env::current_dir().unwrap_or_default();
    let manifest_in = |folder: &Path| fs::read_to_string(folder.join("Cargo.toml")).ok();
    let Some((nearest, manifest)) = here.ancestors().find_map(|folder| Some((folder, manifest_in(folder)?))) else {
        return Reach::ByPath;
    };
    let Ok(member) = package.strip_prefix(nearest) else { return Reach::ByPath };
    let is_default = match manifest.split_once("default-members") {
        Some((_, list)) => {
            list.split(']').next().is_some_and(|list| list.contains(&format!("\"{}\"", member.display())))
        }
        None => !manifest.contains("[package]"),
    };
    match () {
        () if nearest == package || is_default => Reach::ByDefault,
        () if manifest.contains("[workspace") => Reach::ByName,
        () => Reach::ByPath,
    }
}

fn quoted(word: &str) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "_-./:".contains(character);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
