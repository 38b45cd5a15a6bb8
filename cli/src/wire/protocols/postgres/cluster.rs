//! A throwaway PostgreSQL. `initdb` takes a second, so it runs once, and each server starts on a copy of its files.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::boundary::thread::inside;
use crate::scratch::Scratch;
use crate::wire::protocols::address::Address;
use crate::wire::protocols::throwaway::{
    Recipe, Throwaway, hand_over, installed, last_lines, new_folder, unprivileged,
};

const MISSING: &str = "PostgreSQL's `initdb` is neither on PATH nor where its packages put it. Install the server, as \
    with `apt install postgresql` or `brew install postgresql`";
/// Packages keep each version in one of these folders, under a name that starts so.
const VERSIONS: [(&str, &str); 4] = [
    ("/usr/lib/postgresql", ""),
    ("/usr", "pgsql-"),
    ("/opt/homebrew/opt", "postgresql"),
    ("/usr/local/opt", "postgresql"),
];
/// These make it start sooner and tick less, and keep all that it makes in its folder. No query can tell.
const SETTINGS: [&str; 11] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "dynamic_shared_memory_type=mmap",
    "shared_buffers=16MB",
    "fsync=off",
    "full_page_writes=off",
    "autovacuum=off",
    "checkpoint_timeout=1d",
    "bgwriter_delay=10s",
    "wal_writer_delay=10s",
    "max_logical_replication_workers=0",
];
const USER: &str = "postgres";
/// The names in a server's folder.
const DATA: &str = "data";
const PASSWORD: &str = "password";

/// The folder of a server that does not run.
#[derive(Clone)]
pub(crate) struct Cluster(PathBuf);

fn program(name: &str) -> io::Result<PathBuf> {
    let versions = VERSIONS.iter().flat_map(|(folder, start)| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries
            .filter(move |entry| entry.file_name().to_string_lossy().starts_with(start))
            .map(|it| it.path().join("bin"))
    });
    let mut versions: Vec<PathBuf> = versions.collect();
    versions.sort_by_key(|folder| std::cmp::Reverse((folder.as_os_str().len(), folder.clone())));
    let initdb = installed(&["initdb"], versions).ok_or_else(|| io::Error::other(MISSING))?;
    Ok(initdb.canonicalize()?.with_file_name(name))
}

impl Cluster {
    /// The one that `initdb` makes. All the processes of a run share it.
    pub fn blank() -> io::Result<Self> {
        inside(|| {
            let (initdb, scratch) = (program("initdb")?, Scratch::current().folder()?);
            let (blank, turn) = (scratch.join("postgres"), File::create(scratch.join("postgres.lock"))?);
            turn.lock()?;
            if blank.exists() {
                return Ok(Self(blank));
            }
            let (folder, mut secret) = (new_folder()?, [0; 16]);
            File::open("/dev/urandom")?.read_exact(&mut secret)?;
            fs::write(folder.path().join(PASSWORD), format!("{:032x}", u128::from_ne_bytes(secret)))?;
            hand_over(&folder.path().join(PASSWORD))?;
            // SCRAM would add thousands of hashes to each of a scenario's logins.
            let mut command = unprivileged(initdb);
            command.args(["--pgdata", DATA, "--username", USER, "--pwfile", PASSWORD, "--auth=md5", "--encoding=UTF8"]);
            let output = command.args(["--no-sync", "--wal-segsize=1"]).current_dir(&folder).output()?;
            if !output.status.success() {
                return Err(io::Error::other(format!("`initdb` failed: {}", last_lines(&output.stderr))));
            }
            fs::rename(&folder, &blank).map(|()| Self(blank))
        })
    }

    /// Starts a server on a copy.
    pub fn start(&self) -> io::Result<Throwaway> {
        let (folder, password) = inside(|| {
            let folder = new_folder()?;
            fs::copy(self.0.join(PASSWORD), folder.path().join(PASSWORD))?;
            copy(&self.0.join(DATA), &folder.path().join(DATA))?;
            io::Result::Ok((folder, fs::read_to_string(self.0.join(PASSWORD))?))
        })?;
        let arguments = |port: u16| {
            let settings = SETTINGS.iter().flat_map(|setting| ["-c", setting]);
            settings.chain(["-D", DATA, "-p"]).map(str::to_owned).chain([port.to_string()]).collect()
        };
        let (scheme, user, path) = ("postgres".to_owned(), USER.to_owned(), format!("/{USER}"));
        let address =
            Address { scheme, user, password, path, query: "sslmode=disable".to_owned(), ..Address::local(0) };
        let recipe = Recipe { name: "PostgreSQL", program: &program("postgres")?, arguments, signal: "QUIT" };
        let lock_file = folder.path().join(DATA).join("postmaster.pid");
        let server = Throwaway::start(&recipe, folder, address)?;
        forget_shared_memory(&fs::read_to_string(lock_file)?);
        Ok(server)
    }

    /// Shuts `server` down in good order, and keeps its files until the run ends.
    pub fn of(mut server: Throwaway) -> Self {
        server.stop("INT");
        Self(server.folder.take().expect("a server that has started has its folder").keep())
    }
}

/// A supervisor may end the server with SIGKILL, which would leave the segment that the seventh line of its lock file names.
#[cfg(has_supervisor)]
fn forget_shared_memory(lock_file: &str) {
    let id = lock_file.lines().nth(6).and_then(|line| line.split_whitespace().nth(1)?.parse().ok());
    id.into_iter().for_each(crate::supervisor::unlink_shared_memory);
}

#[cfg(not(has_supervisor))]
fn forget_shared_memory(_: &str) {}

/// Copies a data folder. Two thirds of it are the two templates, which nothing changes, so those are only linked to.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    fs::set_permissions(to, fs::metadata(from)?.permissions())?;
    hand_over(to)?;
    let mut entries = fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(|entry| (entry.file_name().len(), entry.file_name()));
    for (position, entry) in entries.iter().enumerate() {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if position < 2 && from.parent().is_some_and(|folder| folder.ends_with("base")) {
            std::os::unix::fs::symlink(from, to)?;
        } else if entry.file_type()?.is_dir() {
            copy(&from, &to)?;
        } else {
            fs::copy(from, &to).and_then(|_| hand_over(&to))?;
        }
    }
    Ok(())
}
