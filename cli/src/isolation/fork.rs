//! Lanes that fork. Each has a forker: a copy of the harness from before it had threads or a
//! heap worth copying, which forks the processes for tasks and watches them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::child::{Assignment, Wrapper};
use super::frames::{Context, Custody, Death, Frame, Tail, Task, send};
use super::lane::{Lane, read_frames};
use super::unix::{self, Cores, Pid};
use crate::interrupts::is_interrupted;
use crate::processes;

#[derive(Serialize, Deserialize)]
enum Instruction<C, O> {
    Context(C),
    Task(O),
    /// The first task of a resident, which gets the later ones through a pipe of its own.
    FirstTask(O),
}

/// What a forker reads of a task. It leaves the rest to the process that it forks, as every page
/// that it writes to between two forks has to be copied again.
#[derive(Deserialize)]
struct Envelope {
    custody: Custody,
}

pub(super) fn is_single_threaded() -> bool {
    std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1)
}

pub(super) fn lanes(count: usize, wrapper: Wrapper) -> io::Result<Vec<Box<dyn Lane>>> {
    let mut lanes: Vec<ForkLane> = Vec::new();
    // With a lane for every core, the scheduler has no idle one to find, and only moves processes about.
    let cores = Cores::allowed().filter(|cores| (2..=count).contains(&cores.count()));
    for position in 0..count {
        let ((orders, instructions), (frames, reports), (later_tasks, tasks)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let Some(forker) = unix::fork()? else {
            // A forker ends when its instructions do, so none may hold another's pipe open.
            drop((instructions, tasks, frames));
            lanes.iter_mut().for_each(|lane| lane.pipes = None);
            if let Some(cores) = cores {
                cores.nth(position % cores.count()).run_on();
            }
            let _ = Forker::new(orders, later_tasks, reports, cores).and_then(|forker| forker.serve(wrapper));
            unix::exit_now();
        };
        lanes.push(ForkLane {
            forker,
            pipes: Some(Pipes { instructions, tasks }),
            has_resident: false,
            frames: BufReader::new(frames),
            context: None,
        });
    }
    Ok(lanes.into_iter().map(|lane| Box::new(lane) as _).collect())
}

struct ForkLane {
    forker: Pid,
    pipes: Option<Pipes>,
    /// Whether the forker is busy watching a resident.
    has_resident: bool,
    frames: BufReader<PipeReader>,
    /// What the forker has been told.
    context: Option<Arc<Context>>,
}

/// The ways to the forker, and to its resident.
struct Pipes {
    instructions: PipeWriter,
    tasks: PipeWriter,
}

impl ForkLane {
    fn pipes(&self) -> io::Result<&Pipes> {
        Ok(self.pipes.as_ref().ok_or(io::ErrorKind::BrokenPipe)?)
    }

    fn knows(&self, context: &Arc<Context>) -> bool {
        self.context.as_ref().is_some_and(|told| Arc::ptr_eq(told, context))
    }

    /// Has the forker start a process, in place of any resident.
    fn instruct(&mut self, context: &Arc<Context>, instruction: &Instruction<(), &Task>) -> io::Result<()> {
        if std::mem::take(&mut self.has_resident) {
            send(&self.pipes()?.tasks, &None::<Task>)?;
            read_frames(&mut self.frames)?;
        }
        if !self.knows(context) {
            self.context = Some(context.clone());
            send(&self.pipes()?.instructions, &Instruction::<_, ()>::Context(context))?;
        }
        send(&self.pipes()?.instructions, instruction)
    }
}

impl Lane for ForkLane {
    fn run(&mut self, context: &Arc<Context>, task: &Task) -> io::Result<Vec<Frame>> {
        self.instruct(context, &Instruction::Task(task))?;
        read_frames(&mut self.frames)
    }

    fn run_in_resident(&mut self, context: &Arc<Context>, task: &Task) -> io::Result<(Vec<Frame>, bool)> {
        let was_used = self.has_resident && self.knows(context);
        if was_used {
            send(&self.pipes()?.tasks, task)?;
        } else {
            let custody = Custody { kill_after: Duration::MAX, ..task.custody };
            self.instruct(context, &Instruction::FirstTask(&Task { custody, ..task.clone() }))?;
        }
        // The forker does not know when a resident's task began, but ends the process if this pipe stirs.
        if unix::readable([Some(self.frames.get_ref().as_fd())], task.custody.kill_after) == [false] {
            (&self.pipes()?.instructions).write_all(b"\n")?;
        }
        let frames = read_frames(&mut self.frames)?;
        self.has_resident = matches!(frames.last(), Some(Frame::Ready(_)));
        Ok((frames, was_used))
    }

    fn interrupter(&self) -> Box<dyn Fn() + Send> {
        let forker = self.forker;
        Box::new(move || unix::terminate(forker))
    }
}

impl Drop for ForkLane {
    fn drop(&mut self) {
        self.pipes = None;
        unix::reap(self.forker);
    }
}

struct Forker {
    instructions: BufReader<PipeReader>,
    /// What only a resident reads.
    later_tasks: PipeReader,
    frames: Arc<File>,
    /// What the scenarios print.
    output: PipeReader,
    buffer: Vec<u8>,
    /// If this process keeps to one core: all of them, which a fresh process gets back. A resident stays on the one.
    cores: Option<Cores>,
}

impl Forker {
    fn new(
        instructions: PipeReader,
        later_tasks: PipeReader,
        frames: PipeWriter,
        cores: Option<Cores>,
    ) -> io::Result<Self> {
        let (output, printed) = io::pipe()?;
        unix::redirect(File::open("/dev/null")?, printed)?;
        unix::forbid_core_dumps();
        unix::share_one_heap();
        crate::in_process::warm_up();
        unix::hand_code_on();
        let frames = Arc::new(File::from(OwnedFd::from(frames)));
        Ok(Self {
            instructions: BufReader::new(instructions),
            later_tasks,
            frames,
            output,
            buffer: vec![0; 1 << 16],
            cores,
        })
    }

    fn serve(mut self, wrapper: Wrapper) -> io::Result<()> {
        let mut assignment = None;
        let (mut line, mut spared) = (Vec::new(), Vec::new());
        while self.instructions.read_until(b'\n', &mut line)? > 0 {
            match (line.len() > 1).then(|| serde_json::from_slice(&line)).transpose()? {
                Some(Instruction::Context(context)) => {
                    // A baseline makes for a long line, which every fork would have to map.
                    (assignment, line) = (Assignment::new(context, wrapper), Vec::new());
                }
                Some(Instruction::Task(Envelope { custody }) | Instruction::FirstTask(Envelope { custody })) => {
                    // The last resident may have died before it read what it was sent.
                    while unix::readable([Some(self.later_tasks.as_fd())], Duration::ZERO) == [true]
                        && self.later_tasks.read(&mut self.buffer)? > 0
                    {}
                    let child = self.start(assignment.as_ref().ok_or(io::ErrorKind::NotFound)?, &line)?;
                    let (is_killed, output) = self.watch(child, custody);
                    // Until it is reaped, no other process can get the id of its group.
                    let death = if custody.spares_children {
                        spared.push(child);
                        Death::Exited(0)
                    } else {
                        unix::kill_group(child);
                        Death::of(unix::reap(child))
                    };
                    let gone = Frame::Gone(if is_killed { Death::Killed } else { death }, output);
                    let _ = send(&*self.frames, &gone);
                }
                None => {}
            }
            line.clear();
        }
        spared.into_iter().for_each(unix::kill_group);
        Ok(())
    }

    /// Forks a process that carries out the task in `line`.
    fn start(&self, assignment: &Assignment, line: &[u8]) -> io::Result<Pid> {
        if let Some(child) = unix::fork()? {
            return Ok(child);
        }
        // A bug of ours must not unwind into the forker's loop.
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            match serde_json::from_slice::<Instruction<IgnoredAny, Task>>(line) {
                #[cfg(has_boundary)]
                Ok(Instruction::FirstTask(task)) => {
                    unix::never_preempt();
                    drop(assignment.reside(task, BufReader::new(&self.later_tasks), &self.frames));
                }
                Ok(Instruction::Task(task)) => {
                    self.cores.iter().for_each(Cores::run_on);
                    assignment.serve(&task, &self.frames);
                }
                _ => {}
            }
        }));
        unix::exit_now()
    }

    /// Waits for `child` to end, and gives whether it had to be killed and what it printed.
    fn watch(&mut self, child: Pid, custody: Custody) -> (bool, String) {
        let (started, notice, mut tail) = (Instant::now(), unix::exit_notice(child), Tail::default());
        let patience = Duration::from_millis(if notice.is_some() { 100 } else { 1 });
        let (mut asked, mut is_killed) = (None, false);
        loop {
            // While a task runs, the harness says nothing. So if that pipe stirs, it is gone or has lost patience.
            let harness = Some(self.instructions.get_ref().as_fd()).filter(|_| asked.is_none());
            let [has_output, is_orphaned, _] =
                unix::readable([Some(self.output.as_fd()), harness, notice.as_ref().map(AsFd::as_fd)], patience);
            if has_output {
                self.drain(&mut tail);
            }
            if !processes::is_running(child.as_raw_nonzero().get()) {
                break;
            }
            if (is_orphaned || is_interrupted()) && asked.is_none() {
                asked = Some(Instant::now());
                unix::terminate(child);
            }
            if custody.is_overdue(started, asked) {
                unix::kill_group(child);
                is_killed = true;
            }
        }
        // One read empties the pipe, and a process that was left behind may never stop filling it.
        if unix::readable([Some(self.output.as_fd())], Duration::ZERO) == [true] {
            self.drain(&mut tail);
        }
        (is_killed, tail.text())
    }

    fn drain(&mut self, tail: &mut Tail) {
        let length = self.output.read(&mut self.buffer).unwrap_or(0);
        tail.push(&self.buffer[..length]);
    }
}
