//! Code that is killed while it holds something, and what an onlooker then sees. It knows nothing of retrial.

use std::fs::{self, File};
use std::io::{BufWriter, Read, Result, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use tempfile::{Builder, TempDir};

/// What outlives the victim: a folder, and the other ends of its connections.
pub struct Scene {
    pub folder: TempDir,
    tcp: TcpListener,
    unix: UnixListener,
    sockets: TempDir,
}

struct Guard<F: FnMut()>(F);

impl<F: FnMut()> Drop for Guard<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl Scene {
    pub fn new() -> Result<Self> {
        let (folder, sockets) = (TempDir::new()?, TempDir::new()?);
        let (tcp, unix) = (TcpListener::bind("127.0.0.1:0")?, UnixListener::bind(sockets.path().join("peer"))?);
        Ok(Self { folder, tcp, unix, sockets })
    }

    /// Where the victim of `case` finds its peer.
    pub fn peer(&self, case: &str) -> Result<String> {
        Ok(match case {
            "unix_connection" => self.sockets.path().join("peer").display().to_string(),
            _ => self.tcp.local_addr()?.to_string(),
        })
    }

    /// What the victim of `case` has left.
    pub fn observe(&self, case: &str) -> Result<String> {
        let folder = self.folder.path();
        let state = |is_free| if is_free { "free" } else { "held" }.to_owned();
        let patience = Some(Duration::from_secs(30));
        match case {
            "file_lock" | "file_lock_of_a_stuck_thread" => {
                Ok(state(File::open(folder.join("lock"))?.try_lock().is_ok()))
            }
            "port_of_a_stuck_thread" => Ok(state(TcpListener::bind(fs::read_to_string(folder.join("port"))?).is_ok())),
            "connection" | "connection_of_a_stuck_thread" => {
                let stream = self.tcp.accept()?.0;
                stream.set_read_timeout(patience).map(|()| listen(stream))
            }
            "unix_connection" => {
                let stream = self.unix.accept()?.0;
                stream.set_read_timeout(patience).map(|()| listen(stream))
            }
            "guard_that_ends_a_child" => end_orphan(&fs::read_to_string(folder.join("child"))?),
            _ => list(folder),
        }
    }
}

fn listen(mut stream: impl Read) -> String {
    let mut heard = Vec::new();
    let ending = if stream.read_to_end(&mut heard).is_ok() { "closed" } else { "open" };
    format!("{}, {ending}", String::from_utf8_lossy(&heard))
}

fn end_orphan(id: &str) -> Result<String> {
    if !fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| stat.contains("(sleep)")) {
        return Ok("ended".to_owned());
    }
    Command::new("sh").args(["-c", r#"kill "$0""#, id]).status().map(|_| "running".to_owned())
}

fn list(folder: &Path) -> Result<String> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        files.push(format!("{}={}", entry.file_name().display(), fs::read_to_string(entry.path())?));
    }
    files.sort();
    Ok(files.join(" "))
}

/// Takes what `case` names, and calls `pause` while it holds it.
pub fn hold(case: &str, folder: &Path, peer: &str, pause: impl FnOnce() -> Result<()>) -> Result<()> {
    let path = |name| folder.join(name);
    match case {
        "buffered_writer" => {
            let mut log = BufWriter::new(File::create(path("log"))?);
            log.write_all(b"flushed")?;
            log.flush()?;
            log.write_all(b"+buffered")?;
            pause()
        }
        "temporary_file" => {
            let mut file = Builder::new().prefix("scratch").rand_bytes(0).tempfile_in(folder)?;
            file.write_all(b"half")?;
            pause()
        }
        "guard_that_removes" => {
            fs::write(path("lock"), "mine")?;
            let _guard = Guard(|| fs::remove_file(path("lock")).unwrap());
            pause()
        }
        "guard_that_renames" => {
            fs::write(path("final"), "old")?;
            fs::write(path("draft"), "new")?;
            let _guard = Guard(|| fs::rename(path("draft"), path("final")).unwrap());
            pause()
        }
        "guard_that_overwrites" => {
            fs::write(path("state"), "running")?;
            let _guard = Guard(|| fs::write(path("state"), "stopped").unwrap());
            pause()
        }
        "guard_that_ends_a_child" => {
            let mut child = Command::new("sleep").arg("60").stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
            fs::write(path("child"), child.id().to_string())?;
            let _guard = Guard(|| drop(child.kill().and_then(|()| child.wait())));
            pause()
        }
        "file_lock" => {
            let file = File::create(path("lock"))?;
            file.lock()?;
            // No destructor frees it, so only the end of the process can.
            std::mem::forget(file);
            pause()
        }
        "file_lock_of_a_stuck_thread" => {
            let lock = path("lock");
            get_stuck_with(|| File::create(lock).and_then(|file| file.lock().map(|()| file)))?;
            pause()
        }
        "connection" => converse(TcpStream::connect(peer)?, pause),
        "unix_connection" => converse(UnixStream::connect(peer)?, pause),
        "connection_of_a_stuck_thread" => {
            let mut stream = TcpStream::connect(peer)?;
            get_stuck_with(|| stream.write_all(b"hello").map(|()| stream))?;
            pause()
        }
        "port_of_a_stuck_thread" => {
            let port = path("port");
            get_stuck_with(|| {
                let listener = TcpListener::bind("127.0.0.1:0")?;
                fs::write(port, listener.local_addr()?.to_string()).map(|()| listener)
            })?;
            pause()
        }
        _ => panic!("no such case: {case}"),
    }
}

fn converse(mut stream: impl Write, pause: impl FnOnce() -> Result<()>) -> Result<()> {
    stream.write_all(b"hello")?;
    let _guard = Guard(|| stream.write_all(b" goodbye").unwrap());
    pause()
}

/// Returns once another thread has made something that it never lets go.
fn get_stuck_with<T>(make: impl FnOnce() -> Result<T> + Send + 'static) -> Result<()> {
    let (sender, made) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let _held = make().unwrap();
        sender.send(()).unwrap();
        loop {
            std::thread::park();
        }
    });
    made.recv().map_err(std::io::Error::other)
}
