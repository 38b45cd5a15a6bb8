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

use super::child::{Assignment, Wrapper};
use super::frames::{Context, Custody, Death, Frame, Tail, Task, send};
use super::lane::{Lane, read_frames};
use crate::interrupts::{catch_interrupts, is_interrupted};

/// Names the folder with a child's files. Only the harness's entry points look at it.
const FOLDER_VARIABLE: &str = "RETRIAL_CHILD";
const CONTEXT: &str = "context.json";
const ORDER: &str = "task.json";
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
        Ok(Box::new(ExecLane { program, arguments: arguments.to_vec(), folder, context: None, wardens: Vec::new() })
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
pub(crate) fn serve_if_child(wrapper: Wrapper) {
    let Some(folder) = std::env::var_os(FOLDER_VARIABLE).map(PathBuf::from) else { return };
    // Taking the task away keeps a harness that the scenario itself starts from carrying it out too.
    let Ok(task) = fs::read(folder.join(ORDER)).and_then(|task| fs::remove_file(folder.join(ORDER)).map(|()| task))
    else {
        return;
    };
    print!("{OUTPUT_STARTS}");
    if let Err(error) = serve(&folder, &task, wrapper) {
        eprintln!("the scenario could not be started: {error}");
    }
    #[cfg(unix)]
    super::unix::exit_now();
    #[cfg(not(unix))]
    std::process::exit(0);
}

fn serve(folder: &Path, task: &[u8], wrapper: Wrapper) -> io::Result<()> {
    catch_interrupts();
    #[cfg(unix)]
    super::unix::forbid_core_dumps();
    #[cfg(target_os = "linux")]
    super::unix::follow_parent();
    let frames = Arc::new(File::options().append(true).open(folder.join(FRAMES))?);
    let assignment = Assignment::new(serde_json::from_slice(&fs::read(folder.join(CONTEXT))?)?, wrapper)
        .ok_or(io::ErrorKind::NotFound)?;
    let task: Task = serde_json::from_slice(task)?;
    assignment.serve(&task, &frames);
    // The harness may be gone, and then cannot end what the scenario has left running.
    #[cfg(unix)]
    if !task.custody.spares_children {
        super::unix::kill_group(rustix::process::getpid());
    }
    Ok(())
}

struct ExecLane {
    program: PathBuf,
    arguments: Vec<OsString>,
    folder: TempDir,
    /// What the context file holds.
    context: Option<Arc<Context>>,
    /// One for each process whose children live until the harness ends.
    wardens: Vec<Child>,
}

impl Lane for ExecLane {
    fn run(&mut self, context: &Arc<Context>, task: &Task) -> io::Result<Vec<Frame>> {
        let folder = self.folder.path();
        if !self.context.replace(context.clone()).is_some_and(|told| Arc::ptr_eq(&told, context)) {
            send(File::create(folder.join(CONTEXT))?, context)?;
        }
        send(File::create(folder.join(ORDER))?, task)?;
        File::create(folder.join(FRAMES))?;

        let (output, printed) = io::pipe()?;
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).env(FOLDER_VARIABLE, folder);
        command.stdin(Stdio::null()).stdout(printed.try_clone()?).stderr(printed);
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.spawn()?;
        drop(command);
        if task.custody.spares_children {
            self.wardens.extend(start_warden(&child));
        }
        let gone = watch(&mut child, output, task.custody)?;
        if !task.custody.spares_children {
            kill_all(&mut child);
        }

        if folder.join(ORDER).exists() {
            return Err(io::Error::other(went_astray(&gone)));
        }
        let mut frames = read_frames(&mut BufReader::new(File::open(folder.join(FRAMES))?))?;
        frames.push(gone);
        Ok(frames)
    }
}

/// What to say of a process that has ended like this before it took its task.
fn went_astray(gone: &Frame) -> String {
    let output = if let Frame::Gone(_, output) = gone { output.as_str() } else { "" };
    let panic = output.lines().skip_while(|line| !line.contains("panicked at")).nth(1);
    let cause =
        panic.map(|line| format!(": it panicked with `{}`", crate::text::clipped(line, 300))).unwrap_or_default();
    format!(
        "this binary, started again, did not come to the same call into `retrial_cli`{cause}. Each scenario runs the test \
         again up to that call, beside the first run, so nothing before it may take a database, a port or a lock, as \
         `#[sqlx::test]` does. Call `assert_safe` from a plain `#[test]` or `#[tokio::test]`, and build those in the \
         target's `setup`, for example with `retrial_cli::wire::Database`"
    )
}

impl Drop for ExecLane {
    fn drop(&mut self) {
        // Waiting closes a warden's input first.
        self.wardens.iter_mut().for_each(|warden| drop(warden.wait()));
    }
}

/// Starts a process in `child`'s group that kills the group when its input closes, as it does however the harness ends.
#[cfg(unix)]
fn start_warden(child: &Child) -> Option<Child> {
    let mut warden = Command::new("sh");
    warden.args(["-c", "read -r _; kill -KILL 0"]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    std::os::unix::process::CommandExt::process_group(&mut warden, child.id() as _).spawn().ok()
}

#[cfg(not(unix))]
fn start_warden(_: &Child) -> Option<Child> {
    None
}

fn watch(child: &mut Child, mut output: io::PipeReader, custody: Custody) -> io::Result<Frame> {
    let (tail, (is_open, closed)) = (Arc::new(Mutex::new(Tail::default())), mpsc::channel::<()>());
    let filled = tail.clone();
    std::thread::Builder::new().spawn(move || {
        let (_is_open, mut buffer) = (is_open, [0; 8192]);
        while let Ok(length @ 1..) = output.read(&mut buffer) {
            filled.lock().unwrap_or_else(PoisonError::into_inner).push(&buffer[..length]);
        }
    })?;
    let (started, mut asked) = (Instant::now(), None);
    let death = loop {
        // The output closes when the child exits, unless it has left a process behind.
        if closed.recv_timeout(POLL) == Err(RecvTimeoutError::Disconnected) && child.try_wait()?.is_none() {
            std::thread::sleep(Duration::from_micros(100));
        }
        if let Some(status) = child.try_wait()? {
            let _ = closed.recv_timeout(POLL);
            break Death::of(status);
        }
        if custody.is_overdue(started, asked) {
            kill_all(child);
            child.wait()?;
            break Death::Killed;
        }
        // Elsewhere the console sends its Ctrl-C to the child too.
        if is_interrupted() {
            asked.get_or_insert_with(Instant::now);
            #[cfg(unix)]
            super::unix::terminate(super::unix::Pid::from_child(child));
        }
    };
    let text = tail.lock().unwrap_or_else(PoisonError::into_inner).text();
    Ok(Frame::Gone(death, text.split_once(OUTPUT_STARTS).map_or(&*text, |(_, own)| own).to_owned()))
}

fn kill_all(child: &mut Child) {
    #[cfg(unix)]
    super::unix::kill_group(super::unix::Pid::from_child(child));
    let _ = child.kill();
}
