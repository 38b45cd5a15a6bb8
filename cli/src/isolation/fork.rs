//! Lanes that fork. Each has a supervisor: a copy of the harness from before it had threads or a
//! heap worth copying, which forks a process for each order and watches it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use retrial::__engine::{self as engine, Work};
use serde::{Deserialize, Serialize};

use super::child::Assignment;
use super::is_interrupted;
use super::lane::{Lane, read_frames};
use super::unix::{self, Pid};
use super::wire::{Context, Death, Frame, Order, Tail, send};

#[derive(Serialize, Deserialize)]
enum Instruction<C, O> {
    Context(C),
    Order(O),
}

pub(super) fn is_single_threaded() -> bool {
    std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1)
}

pub(super) fn lanes(count: usize) -> io::Result<Vec<Box<dyn Lane>>> {
    let mut lanes: Vec<ForkLane> = Vec::new();
    for _ in 0..count {
        let ((orders, instructions), (frames, reports)) = (io::pipe()?, io::pipe()?);
        let Some(supervisor) = unix::fork()? else {
            // A supervisor ends when its instructions do, so none may hold another's pipe open.
            drop((instructions, frames));
            lanes.iter_mut().for_each(|lane| lane.instructions = None);
            let _ = Supervisor::new(orders, reports).and_then(Supervisor::serve);
            unix::exit_now();
        };
        lanes.push(ForkLane {
            supervisor,
            instructions: Some(instructions),
            frames: BufReader::new(frames),
            context: None,
        });
    }
    Ok(lanes.into_iter().map(|lane| Box::new(lane) as _).collect())
}

struct ForkLane {
    supervisor: Pid,
    instructions: Option<PipeWriter>,
    frames: BufReader<PipeReader>,
    /// What the supervisor has been told.
    context: Option<Arc<Context>>,
}

impl Lane for ForkLane {
    fn run(&mut self, context: &Arc<Context>, order: &Order) -> io::Result<Vec<Frame>> {
        let instructions = self.instructions.as_ref().ok_or(io::ErrorKind::BrokenPipe)?;
        if !self.context.replace(context.clone()).is_some_and(|told| Arc::ptr_eq(&told, context)) {
            send(instructions, &Instruction::<_, ()>::Context(context))?;
        }
        send(instructions, &Instruction::<(), _>::Order(order))?;
        read_frames(&mut self.frames)
    }

    fn interrupter(&self) -> Box<dyn Fn() + Send> {
        let supervisor = self.supervisor;
        Box::new(move || unix::terminate(supervisor))
    }
}

impl Drop for ForkLane {
    fn drop(&mut self) {
        self.instructions = None;
        unix::reap(self.supervisor, true);
    }
}

struct Supervisor {
    instructions: BufReader<PipeReader>,
    frames: Arc<File>,
    /// What the scenarios print.
    output: PipeReader,
    buffer: Vec<u8>,
}

impl Supervisor {
    fn new(instructions: PipeReader, frames: PipeWriter) -> io::Result<Self> {
        let (output, printed) = io::pipe()?;
        unix::redirect(0, File::open("/dev/null")?);
        unix::redirect(1, &printed);
        unix::redirect(2, &printed);
        unix::forbid_core_dumps();
        engine::warm_up();
        let frames = Arc::new(File::from(OwnedFd::from(frames)));
        Ok(Self { instructions: BufReader::new(instructions), frames, output, buffer: vec![0; 1 << 16] })
    }

    fn serve(mut self) -> io::Result<()> {
        let mut assignment = None;
        // What `prepare` starts, such as a server, is meant to outlive it.
        let mut prepared = Vec::new();
        let mut line = Vec::new();
        while self.instructions.read_until(b'\n', &mut line)? > 0 {
            match (line.len() > 1).then(|| serde_json::from_slice::<Instruction<Context, Order>>(&line)).transpose()? {
                Some(Instruction::Context(context)) => assignment = Assignment::new(context),
                Some(Instruction::Order(order)) => {
                    let assignment = assignment.as_ref().ok_or(io::ErrorKind::NotFound)?;
                    let Some(child) = unix::fork()? else {
                        // A bug of ours must not unwind into the supervisor's loop.
                        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                            assignment.serve(&order, &self.frames)
                        }));
                        unix::exit_now();
                    };
                    let gone = self.watch(child, &order);
                    if order.request.work == Work::Prepare {
                        prepared.push(child)
                    } else {
                        unix::kill_group(child)
                    }
                    let _ = send(&*self.frames, &gone);
                }
                None => {}
            }
            line.clear();
        }
        prepared.into_iter().for_each(unix::kill_group);
        Ok(())
    }

    fn watch(&mut self, child: Pid, order: &Order) -> Frame {
        let (started, notice, mut tail) = (Instant::now(), unix::exit_notice(child), Tail::default());
        let patience = Duration::from_millis(if notice.is_some() { 100 } else { 1 });
        let (mut is_asked, mut is_killed) = (false, false);
        let status = loop {
            // While an order runs, the harness says nothing. So if that pipe stirs, the harness is gone.
            let harness = Some(self.instructions.get_ref().as_fd()).filter(|_| !is_asked);
            let [has_output, is_orphaned, _] =
                unix::readable([Some(self.output.as_fd()), harness, notice.as_ref().map(AsFd::as_fd)], patience);
            if has_output {
                self.drain(&mut tail);
            }
            if let Some(status) = unix::reap(child, false) {
                break status;
            }
            if (is_orphaned || is_interrupted()) && !std::mem::replace(&mut is_asked, true) {
                unix::terminate(child);
            }
            if started.elapsed() > order.kill_after {
                unix::kill_group(child);
                is_killed = true;
            }
        };
        // One read empties the pipe, and a process that was left behind may never stop filling it.
        if unix::readable([Some(self.output.as_fd())], Duration::ZERO) == [true] {
            self.drain(&mut tail);
        }
        Frame::Gone(if is_killed { Death::Killed } else { Death::of(status) }, tail.text())
    }

    fn drain(&mut self, tail: &mut Tail) {
        let length = self.output.read(&mut self.buffer).unwrap_or(0);
        tail.push(&self.buffer[..length]);
    }
}
