//! Markers, spools and checkpoints on disk, which a kill leaves as they are.

use std::fs::{self, File, OpenOptions};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use retrial::{agent_target, write};
use tempfile::TempDir;

use crate::fakes::{Shop, key_for};

struct Disk {
    shop: Shop,
    folder: TempDir,
}

impl Disk {
    fn new() -> Result<Self> {
        Ok(Self { shop: Shop::default(), folder: tempfile::tempdir()? })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn charge(&self) -> Result<()> {
        self.shop.charge("o1", 100, &key_for("o1"))
    }

    fn text(&self) -> Option<String> {
        fs::read_to_string(self.path("report")).ok()
    }
}

/// A job's file is moved out of the inbox, and back on an error. The fix also looks for one that was left half done.
mod spool {
    use super::*;

    fn with_a_job() -> Result<Disk> {
        let disk = Disk::new()?;
        fs::write(disk.path("inbox"), "o1")?;
        Ok(disk)
    }

    #[agent_target(setup = with_a_job, skip_faults = [concurrent_delivery])]
    fn buggy(disk: &Disk) -> Result<()> {
        if fs::rename(disk.path("inbox"), disk.path("working")).is_ok() {
            let back = scopeguard::guard((), |()| _ = fs::rename(disk.path("working"), disk.path("inbox")));
            disk.charge()?;
            scopeguard::ScopeGuard::into_inner(back);
        }
        Ok(())
    }

    #[agent_target(setup = with_a_job, skip_faults = [concurrent_delivery])]
    fn fixed(disk: &Disk) -> Result<()> {
        if fs::rename(disk.path("inbox"), disk.path("working")).is_ok() || disk.path("working").exists() {
            disk.charge()?;
            fs::remove_file(disk.path("working"))?;
        }
        Ok(())
    }
}

/// A lock file that holds its owner's id. The fix lets it expire, by the time that is written in it.
mod pid_file {
    use std::time::UNIX_EPOCH;

    use super::*;

    #[agent_target(setup = Disk::new)]
    fn buggy(disk: &Disk) -> Result<()> {
        let (path, me) = (disk.path("pid"), std::process::id().to_string());
        ensure!(!fs::read_to_string(&path).is_ok_and(|owner| owner != me), "another process is running");
        fs::write(&path, me)?;
        disk.charge()?;
        Ok(fs::remove_file(path)?)
    }

    #[agent_target(setup = Disk::new)]
    fn fixed(disk: &Disk) -> Result<()> {
        let (path, now) = (disk.path("pid"), UNIX_EPOCH.elapsed()?.as_secs());
        let until = fs::read_to_string(&path).ok().and_then(|text| text.parse().ok()).unwrap_or(0);
        ensure!(until <= now, "another process is running");
        fs::write(&path, (now + 60).to_string())?;
        disk.charge()
    }
}

/// A lock file counts as stale by the time at which it was last changed.
mod lock_file_age {
    use super::*;

    fn lock(disk: &Disk, stale_after: Duration) -> Result<bool> {
        let path = disk.path("lock");
        let is_held = match fs::metadata(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => false,
            found => found?.modified()?.elapsed().unwrap_or_default() < stale_after,
        };
        if !is_held {
            fs::write(path, "locked")?;
        }
        Ok(!is_held)
    }

    /// The file is the only thing that stops a second mail, and it is stale when the message comes again.
    #[agent_target(setup = Disk::new)]
    fn buggy(disk: &Disk) -> Result<()> {
        if lock(disk, Duration::from_secs(60))? { disk.shop.notify("ann") } else { Ok(()) }
    }

    #[agent_target(setup = Disk::new)]
    fn fixed(disk: &Disk) -> Result<()> {
        ensure!(lock(disk, Duration::from_secs(60))?, "locked");
        disk.charge()
    }

    /// The file is written an hour into the scenario, and is younger than that when the message comes again.
    #[agent_target(setup = Disk::new, redeliver_after = "2m", latency = "2m")]
    fn safe_after_a_wait(disk: &Disk) -> Result<()> {
        if !disk.path("lock").exists() {
            std::thread::sleep(Duration::from_secs(3600));
        }
        if lock(disk, Duration::from_secs(1800))? { disk.shop.notify("ann") } else { Ok(()) }
    }
}

/// A report is made of two appends. The bug declares that it may repeat, and the fix begins the file anew.
mod appended {
    use super::*;

    #[write(identity = name, may_repeat)]
    fn export(disk: &Disk, name: &str, begins_anew: bool) -> Result<()> {
        let path = disk.path(name);
        let mut file =
            if begins_anew { File::create(path)? } else { OpenOptions::new().create(true).append(true).open(path)? };
        file.write_all(b"header\n")?;
        Ok(file.write_all(b"rows\n")?)
    }

    #[agent_target(setup = Disk::new, state = Disk::text)]
    fn buggy(disk: &Disk) -> Result<()> {
        export(disk, "report", false)
    }

    #[agent_target(setup = Disk::new, state = Disk::text, skip_faults = [concurrent_delivery])]
    fn fixed(disk: &Disk) -> Result<()> {
        export(disk, "report", true)
    }
}

/// The checkpoint is saved on tokio's blocking pool, as `tokio::fs` does. The bug's is torn by a kill, and then unreadable.
mod async_checkpoint {
    use super::*;

    #[write(may_repeat, may_skip)]
    async fn save(disk: &Disk, name: &str) -> Result<()> {
        let path = disk.path(name);
        Ok(tokio::task::spawn_blocking(|| fs::write(path, "1")).await??)
    }

    async fn run(disk: &Disk, is_atomic: bool) -> Result<()> {
        if let Ok(saved) = fs::read_to_string(disk.path("checkpoint")) {
            saved.parse::<u32>()?;
        } else if is_atomic {
            save(disk, "draft").await?;
            fs::rename(disk.path("draft"), disk.path("checkpoint"))?;
        } else {
            save(disk, "checkpoint").await?;
        }
        disk.charge()
    }

    #[agent_target(setup = Disk::new, faults = [crash])]
    async fn buggy(disk: &Disk) -> Result<()> {
        run(disk, false).await
    }

    #[agent_target(setup = Disk::new, faults = [crash])]
    async fn fixed(disk: &Disk) -> Result<()> {
        run(disk, true).await
    }
}
