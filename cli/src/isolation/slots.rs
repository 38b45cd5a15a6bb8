//! Keeps apart the harnesses that run at once on one machine, through locks on empty files.
//!
//! The system lets go of a lock when its process ends, however it ends. The files stay.

use std::fs::{self, File, TryLockError};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// Numbers that are this process's own until they are dropped.
#[derive(Default)]
pub(crate) struct Slots {
    pub indices: Vec<usize>,
    _locks: Vec<File>,
}

impl Slots {
    /// The job indices of the command line, which never change. Tests that start later keep clear of them.
    pub(super) fn counted_from_zero(count: usize) -> Self {
        let locks = |folder: PathBuf| {
            let files = (0..count).filter_map(|index| open(&folder, "job", index).ok());
            files.filter(|file| file.try_lock_shared().is_ok()).collect()
        };
        Self { indices: (0..count).collect(), _locks: folder().map(locks).unwrap_or_default() }
    }

    /// The lowest `count` job indices that nobody else has.
    pub fn unused_jobs(count: usize) -> Result<Self> {
        folder().and_then(|folder| Self::free(&folder, "job", 0.., count)).map_err(cannot_lock)
    }

    /// From one to `limit` of the `limit` seats that this package's tests share, waiting for one if need be.
    ///
    /// They are not the target's own: targets that limit their jobs tend to do so for the same port or file.
    pub fn seats(limit: usize) -> Result<Self> {
        let mut package = DefaultHasher::new();
        std::env::var_os("CARGO_MANIFEST_DIR").hash(&mut package);
        let family = format!("seat-{:016x}", package.finish());
        let take = |folder: PathBuf| match Self::free(&folder, &family, 0..limit, limit)? {
            seats if seats.indices.is_empty() => {
                let first = open(&folder, &family, 0)?;
                first.lock().map(|()| Self { indices: vec![0], _locks: vec![first] })
            }
            seats => Ok(seats),
        };
        folder().and_then(take).map_err(cannot_lock)
    }

    fn free(folder: &Path, family: &str, among: impl Iterator<Item = usize>, count: usize) -> io::Result<Self> {
        let locked = among.filter_map(|index| {
            let attempt = open(folder, family, index).and_then(|file| match file.try_lock() {
                Ok(()) => Ok(Some((index, file))),
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(error)) => Err(error),
            });
            attempt.transpose()
        });
        let (indices, _locks) = locked.take(count).collect::<io::Result<_>>()?;
        Ok(Self { indices, _locks })
    }
}

fn open(folder: &Path, family: &str, index: usize) -> io::Result<File> {
    File::options().read(true).append(true).create(true).open(folder.join(format!("{family}-{index}")))
}

/// Each user has one, as nobody may write to another's.
fn folder() -> io::Result<PathBuf> {
    #[cfg(unix)]
    let name = format!("retrial-slots-{}", std::os::unix::fs::MetadataExt::uid(&tempfile::tempfile()?.metadata()?));
    #[cfg(not(unix))]
    let name = "retrial-slots";
    let folder = std::env::temp_dir().join(name);
    fs::create_dir_all(&folder).map(|()| folder)
}

fn cannot_lock(error: io::Error) -> Error {
    Error::new(
        format!("no file can be locked in `{}`: {error}", std::env::temp_dir().display()),
        "set TMPDIR to a folder on a local disk that you may write to",
    )
}
