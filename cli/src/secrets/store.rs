//! Files that only the user can read, in `$XDG_STATE_HOME/retrial` or else `~/.local/state/retrial`.
//!
//! These go straight to the system. In a harness the C library's files and random numbers follow the scenario.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

pub fn random() -> Option<[u8; 16]> {
    read(Path::new("/dev/urandom"), 16).ok()?.try_into().ok()
}

/// Makes the file `name` with `content`, unless there is one. Gives its path and what it holds.
pub fn keep(name: &str, content: &[u8]) -> io::Result<(PathBuf, Vec<u8>)> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let folder = variable("XDG_STATE_HOME").or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    let path = folder.ok_or(io::ErrorKind::NotFound)?.join("retrial").join(name);
    let kept = read(&path, content.len()).or_else(|_| create(&path, content).and_then(|()| read(&path, content.len())));
    Ok((path, kept?))
}

fn read(path: &Path, length: usize) -> io::Result<Vec<u8>> {
    let (file, mut bytes) = (rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?, vec![0; length]);
    let length = rustix::io::read(&file, &mut bytes[..])?;
    bytes.truncate(length);
    Ok(bytes)
}

/// The file appears whole, and of two processes that make it at once the first wins.
fn create(path: &Path, content: &[u8]) -> io::Result<()> {
    for folder in path.ancestors().skip(1).collect::<Vec<_>>().into_iter().rev() {
        let _ = rustix::fs::mkdir(folder, Mode::RWXU);
    }
    let draft = path.with_extension(format!("{:x}", u128::from_le_bytes(random().ok_or(io::ErrorKind::NotFound)?)));
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let file = rustix::fs::open(&draft, flags, Mode::RUSR | Mode::WUSR)?;
    if rustix::io::write(&file, content) == Ok(content.len()) && rustix::fs::fsync(&file).is_ok() {
        let _ = rustix::fs::link(&draft, path);
    }
    Ok(rustix::fs::unlink(&draft)?)
}
