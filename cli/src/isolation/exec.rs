//! Lanes that execute this binary again: slower than a fork, but portable, and safe with threads.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::child::Assignment;
use super::lane::{Lane, read_frames};
use super::wire::{Context, Death, Frame, Order, Tail, send};
use super::{catch_interrupts, is_interrupted};

/// Names the folder with a child's files. Only the harness's entry points look at it.
const FOLDER_VARIABLE: &str = "RETRIAL_CHILD";
const CONTEXT: &str = "context.json";
const ORDER: &str = "order.json";
const BRIEFING: &str = "briefing";
const FRAMES: &str = "frames.json";
/// Parts a test runner's own output from the scenario's.
const OUTPUT_STARTS: &str = "\u{1e}retrial\u{1e}\n";
const POLL: Duration = Duration::from_millis(20);

/// Lanes whose children get these arguments, which must lead them to [`serve_if_child`].
/// On the way there they can read `briefing`.
pub(super) fn lanes(count: usize, arguments: &[OsString], briefing: &[u8]) -> io::Result<Vec<Box<dyn Lane>>> {
    let lane = |_| {
        let (program, folder) = (std::env::current_exe()?, tempfile::Builder::new().prefix("retrial-").tempdir()?);
        fs::write(folder.path().join(BRIEFING), briefing)?;
        Ok(Box::new(ExecLane { program, arguments: arguments.to_vec(), folder, context: None, spared: Vec::new() })
            as _)
    };
    (0..count).map(lane).collect()
}

/// What the parent left for this process, if that was started to run a scenario and has not yet begun.
pub(crate) fn briefing() -> Option<Vec<u8>> {
    let folder = PathBuf::from(std::env::var_os(FOLDER_VARIABLE)?);
    folder.join(ORDER).exists().then(|| fs::read(folder.join(BRIEFING)).ok())?
}

/// If this process was started to run a scenario, runs it and exits.
pub(crate) fn serve_if_child() {
    let Some(folder) = std::env::var_os(FOLDER_VARIABLE).map(PathBuf::from) else { return };
    // Taking the order away keeps a harness that the scenario itself starts from carrying it out too.
    let Ok(order) = fs::read(folder.join(ORDER)).and_then(|order| fs::remove_file(folder.join(ORDER)).map(|()| order))
    else {
        return;
    };
    print!("{OUTPUT_STARTS}");
    if let Err(error) = serve(&folder, &order) {
        eprintln!("the scenario could not be started: {error}");
    }
    #[cfg(unix)]
    super::unix::exit_now();
    #[cfg(not(unix))]
    std::process::exit(0);
}

fn serve(folder: &Path, order: &[u8]) -> io::Result<()> {
    catch_interrupts();
    #[cfg(unix)]
    super::unix::forbid_core_dumps();
    let frames = Arc::new(File::options().append(true).open(folder.join(FRAMES))?);
    let assignment =
        Assignment::new(serde_json::from_slice(&fs::read(folder.join(CONTEXT))?)?).ok_or(io::ErrorKind::NotFound)?;
    assignment.serve(&serde_json::from_slice(order)?, &frames);
    Ok(())
}

struct ExecLane {
    program: PathBuf,
    arguments: Vec<OsString>,
    folder: TempDir,
    /// What the context file holds.
    context: Option<Arc<Context>>,
    /// The processes whose children live until the harness ends.
    spared: Vec<Child>,
}

impl Lane for ExecLane {
    fn run(&mut self, context: &Arc<Context>, order: &Order) -> io::Result<Vec<Frame>> {
        let folder = self.folder.path();
        if !self.context.replace(context.clone()).is_some_and(|told| Arc::ptr_eq(&told, context)) {
            send(File::create(folder.join(CONTEXT))?, context)?;
        }
        send(File::create(folder.join(ORDER))?, order)?;
        File::create(folder.join(FRAMES))?;

        let (output, printed) = io::pipe()?;
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).env(FOLDER_VARIABLE, folder);
        command.stdin(Stdio::null()).stdout(printed.try_clone()?).stderr(printed);
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.spawn()?;
        drop(command);
        let gone = watch(&mut child, output, order.custody.kill_after)?;
        if order.custody.spares_children {
            self.spared.push(child)
        } else {
            kill_all(&mut child)
        }

        if folder.join(ORDER).exists() {
            return Err(io::Error::other(
                "this binary, started again, did not come to the same call into `retrial_cli`",
            ));
        }
        let mut frames = read_frames(&mut BufReader::new(File::open(folder.join(FRAMES))?))?;
        frames.push(gone);
        Ok(frames)
    }
}

impl Drop for ExecLane {
    fn drop(&mut self) {
        self.spared.iter_mut().for_each(kill_all);
    }
}

fn watch(child: &mut Child, mut output: io::PipeReader, kill_after: Duration) -> io::Result<Frame> {
    let (tail, (is_open, closed)) = (Arc::new(Mutex::new(Tail::default())), mpsc::channel::<()>());
    let filled = tail.clone();
    std::thread::Builder::new().spawn(move || {
        let (_is_open, mut buffer) = (is_open, [0; 8192]);
        while let Ok(length @ 1..) = output.read(&mut buffer) {
            filled.lock().unwrap_or_else(PoisonError::into_inner).push(&buffer[..length]);
        }
    })?;
    let started = Instant::now();
    let death = loop {
        // The output closes when the child exits, unless it has left a process behind.
        if closed.recv_timeout(POLL) == Err(RecvTimeoutError::Disconnected) && child.try_wait()?.is_none() {
            std::thread::sleep(Duration::from_micros(100));
        }
        if let Some(status) = child.try_wait()? {
            let _ = closed.recv_timeout(POLL);
            break Death::of(status);
        }
        if started.elapsed() > kill_after {
            kill_all(child);
            child.wait()?;
            break Death::Killed;
        }
        // Elsewhere the console sends its Ctrl-C to the child too.
        if is_interrupted() {
            #[cfg(unix)]
            super::unix::terminate(child.id() as _);
        }
    };
    let text = tail.lock().unwrap_or_else(PoisonError::into_inner).text();
    Ok(Frame::Gone(death, text.split_once(OUTPUT_STARTS).map_or(&*text, |(_, own)| own).to_owned()))
}

fn kill_all(child: &mut Child) {
    #[cfg(unix)]
    super::unix::kill_group(child.id() as _);
    let _ = child.kill();
}
