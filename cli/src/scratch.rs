//! What the processes of one run share: a temporary folder that is made when first needed, and a supervisor's name.

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

static CURRENT: OnceLock<Scratch> = OnceLock::new();

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Scratch {
    /// The id of the process with whose end the folder goes.
    pub owner: u32,
    folder: PathBuf,
    /// The name under which the supervisor of what `prepare` has left is shared.
    pub supervisor: String,
}

impl Scratch {
    /// One that belongs to this process.
    pub fn new() -> Self {
        let owner = std::process::id();
        let name = || format!("retrial-{owner}-{:016x}", RandomState::new().hash_one(()));
        Self { owner, folder: std::env::temp_dir().join(name()), supervisor: name() }
    }

    /// Has it be that of this process, which runs a scenario for its owner.
    pub fn make_current(self) {
        CURRENT.get_or_init(|| self);
    }

    pub fn current() -> &'static Self {
        CURRENT.get_or_init(Self::new)
    }

    /// The folder. Other users can pass through it, as a server that root has started is another's.
    #[cfg(all(feature = "wire", unix))]
    pub fn folder(&self) -> std::io::Result<&std::path::Path> {
        use std::os::unix::fs::PermissionsExt;
        use std::os::unix::process::CommandExt;
        use std::process::{Command, Stdio};

        // Nothing of ours runs after a SIGKILL, so this does. Its second round is for what was still being written.
        const WARDEN: &str = r#"while [ -d "$2" ] && kill -0 "$1"; do sleep 0.2; done
            [ -d "$2" ] && { rm -rf "$2"; sleep 3; rm -rf "$2"; }"#;
        match std::fs::create_dir(&self.folder) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => return Ok(&self.folder),
            made => made?,
        }
        std::fs::set_permissions(&self.folder, PermissionsExt::from_mode(0o711))?;
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = ["/usr/bin", "/bin"].map(PathBuf::from).into_iter().chain(std::env::split_paths(&path));
        let mut warden = Command::new("/bin/sh");
        warden.args(["-c", WARDEN, "retrial-warden", &self.owner.to_string()]).arg(&self.folder).process_group(0);
        warden.env("PATH", std::env::join_paths(folders).map_err(std::io::Error::other)?);
        warden.current_dir("/").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(&self.folder)
    }

    /// Removes the folder, if it has been made.
    pub fn remove(&self) {
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}
