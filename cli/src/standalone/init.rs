//! `retrial init`: sets a crate up with a harness, or any other folder with a `retrial.toml`.

mod lock_file;

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;

use self::lock_file::{LockFile, Locked, cargo};
use super::run::Run;
use crate::console;
use crate::error::{Error, Exit, Result};
use crate::wire::config::FILE_NAME;

const MANIFEST: &str = "Cargo.toml";
const HARNESS: &str = "tests/harness.rs";
const TEST_ENTRY: &str = "\n[[test]]\nname = \"harness\"\nharness = false\n";

/// Set up a crate with a harness and a sample target, or another folder with a retrial.toml
#[derive(Debug, Args)]
pub(crate) struct Init {
    /// Take the crates from this checkout of retrial [default: the one that this command was built from]
    #[arg(long, value_name = "CHECKOUT", conflicts_with = "git")]
    path: Option<PathBuf>,
    /// Take the crates from this repository
    #[arg(long, value_name = "URL")]
    git: Option<String>,
    /// A program to run with no fault, so that the retrial.toml has what it connects to
    #[arg(value_name = "COMMAND", last = true, conflicts_with_all = ["path", "git"])]
    command: Vec<String>,
}

impl Init {
    pub fn run(&self) -> Result<Exit> {
        if !self.command.is_empty() {
            return Run::to_save(&self.command)
                .run()
                .map(|exit| if exit == Exit::NoVerdict { exit } else { Exit::Safe });
        }
        let summary = if Path::new(MANIFEST).exists() {
            let moved: Vec<_> = self.set_up_crate()?.iter().map(|it| format!("{} {}", it.name, it.version)).collect();
            if !moved.is_empty() {
                console::warn(&format!("these had to move in Cargo.lock: {}", moved.join(", ")));
            }
            format!("Added retrial to {MANIFEST}, and wrote {HARNESS}. Next: cargo test --test harness\n")
        } else {
            create(FILE_NAME, include_str!("init/retrial.toml.in"))?;
            format!("Wrote {FILE_NAME}, with a sample. Name your program there. Next: retrial test\n")
        };
        console::print(&summary).map(|_| Exit::Safe)
    }

    /// Gives the locked crates that had to move.
    fn set_up_crate(&self) -> Result<BTreeSet<Locked>> {
        let unreadable =
            |cause: String| Error::new(format!("`{MANIFEST}` cannot be read: {cause}"), "correct it first");
        let before = fs::read_to_string(MANIFEST).map_err(|error| unreadable(error.to_string()))?;
        let manifest: toml::Table = toml::from_str(&before).map_err(|error| unreadable(error.message().to_owned()))?;
        let name_of = |table: Option<&toml::Value>| Some(table?.get("name")?.as_str()?.replace('-', "_"));
        let package = name_of(manifest.get("package")).ok_or_else(|| {
            Error::new(format!("`{MANIFEST}` is that of a workspace, with no package"), "run this in one of its crates")
        })?;
        let tests = manifest.get("test").and_then(toml::Value::as_array).into_iter().flatten();
        if tests.map(Some).any(|test| name_of(test).is_some_and(|name| name == "harness"))
            || Path::new("tests/harness").exists()
        {
            return Err(Error::new(
                "the crate already has a test called `harness`",
                "nothing was changed: rename it first",
            ));
        }
        let has_library = manifest.contains_key("lib") || Path::new("src/lib.rs").exists();
        let link = match name_of(manifest.get("lib")).unwrap_or(package) {
            library if has_library => format!("use {library} as _; // links the crate, so that its own targets register too\n"),
            _ => "// A harness sees only a library's targets: move your handlers to src/lib.rs, and `use` that crate here.\n".to_owned(),
        };
        let sources = self.sources()?;
        let lock_error = |error: std::io::Error| {
            Error::new(
                format!("`Cargo.lock` cannot be updated: {error}"),
                "nothing was changed: see that `cargo check` works",
            )
        };
        let lock_file = LockFile::read().map_err(lock_error)?;
        let had_tests = Path::new("tests").exists();
        create(HARNESS, &include_str!("init/harness.rs.in").replace("// LINK\n", &link))?;
        let added = add_dependencies(&manifest, sources).and_then(|()| lock_file.keep_versions().map_err(lock_error));
        if added.is_err() {
            let _ = (fs::write(MANIFEST, before), lock_file.restore());
            let _ = (fs::remove_file(HARNESS), had_tests || fs::remove_dir("tests").is_ok());
        }
        added
    }

    /// The flags of `cargo add` that lead to `retrial`, and to `retrial-cli`.
    fn sources(&self) -> Result<[[String; 2]; 2]> {
        if let Some(url) = &self.git {
            return Ok([(); 2].map(|()| ["--git".to_owned(), url.clone()]));
        }
        let checkout = self.path.clone().unwrap_or_else(|| Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(""));
        let folders = ["runtime", "cli"].map(|folder| checkout.join(folder));
        if !folders.iter().all(|folder| folder.join(MANIFEST).exists()) {
            let remedy = "say where retrial is, with `--path CHECKOUT` or `--git URL`";
            return Err(Error::new(format!("`{}` is no checkout of retrial", checkout.display()), remedy));
        }
        Ok(folders.map(|folder| ["--path".to_owned(), folder.display().to_string()]))
    }
}

/// Adds what `manifest` lacks. Cargo does the editing, which keeps the file's comments and order.
fn add_dependencies(manifest: &toml::Table, [runtime, cli]: [[String; 2]; 2]) -> Result<()> {
    let cli_flags = ["--dev", "--no-default-features", "--features", "behave"];
    for (name, table, source, flags) in
        [("retrial", "dependencies", runtime, &[][..]), ("retrial-cli", "dev-dependencies", cli, &cli_flags)]
    {
        if manifest.get(table).is_some_and(|table| table.get(name).is_some()) {
            continue;
        }
        let status = cargo().args(["add", "--quiet", name]).args(source).args(flags).status();
        let cause = status.map_or_else(|error| Some(error.to_string()), |it| (!it.success()).then(|| it.to_string()));
        if let Some(cause) = cause {
            return Err(Error::new(
                format!("`cargo add {name}` failed: {cause}"),
                "nothing was changed: check `--path` or `--git`",
            ));
        }
    }
    let appended =
        fs::File::options().append(true).open(MANIFEST).and_then(|mut it| it.write_all(TEST_ENTRY.as_bytes()));
    appended.map_err(|error| Error::new(format!("`{MANIFEST}` cannot be written: {error}"), "check its permissions"))
}

/// Writes a file that must not exist yet.
pub(super) fn create(path: &str, content: &str) -> Result<()> {
    let folder = Path::new(path).parent().unwrap_or(Path::new(""));
    let written = fs::create_dir_all(folder).and_then(|()| fs::File::create_new(path)?.write_all(content.as_bytes()));
    written.map_err(|error| match error.kind() {
        std::io::ErrorKind::AlreadyExists => already_exists(path),
        _ => Error::new(format!("`{path}` cannot be written: {error}"), "check the folder's permissions"),
    })
}

pub(super) fn already_exists(path: &str) -> Error {
    Error::new(format!("`{path}` already exists"), "nothing was changed: move it away first")
}
