//! Spares a Python program the imports of its libraries, which are most of what a start costs.
//!
//! A *warm* start is a fork of a parent that has imported them, and has run none of the program's own code. What a library
//! makes on import would be the same in each such start. So there are two parents, which have other random numbers and
//! another date and take turns, and [`Confirmer`] has cold runs vouch for warm ones.

mod confirmation;
mod invocation;
mod parent;

use std::collections::HashMap;
use std::fs::File;
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

pub(super) use self::confirmation::{Confirmer, Played};
use self::invocation::Invocation;
use self::parent::Parent;
use crate::model::ANOTHER_DAY;
use crate::scratch::Scratch;
use crate::secrets;
use crate::supervisor::Capture;
use crate::wire::protocols::process::{Output, Process};

/// How one run starts its Python programs.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Mode {
    /// As their commands say.
    #[default]
    Cold,
    /// In new processes, which note what they import.
    Learning,
    Warm,
}

/// The Python programs of one target.
#[derive(Default)]
pub(super) struct Pythons(Mutex<HashMap<Invocation, Arc<Learnt>>>);

struct Learnt {
    /// What starts its parents.
    commands: Mutex<Option<[Command; 2]>>,
    /// None if its libraries cannot be forked.
    parents: OnceLock<Option<[Arc<Parent>; 2]>>,
}

impl Learnt {
    fn start_parents(&self) -> Option<[Arc<Parent>; 2]> {
        let [first, second] = self.commands.lock().unwrap_or_else(PoisonError::into_inner).take()?;
        std::thread::scope(|scope| {
            let second = scope.spawn(|| Parent::start(second, ANOTHER_DAY));
            Some([Parent::start(first, Duration::ZERO)?, second.join().ok()??].map(Arc::new))
        })
    }
}

/// Starts the processes of one run.
#[derive(Default)]
pub(super) struct Starter {
    pythons: Arc<Pythons>,
    mode: Mode,
    /// Which parent has made each program's latest start.
    turns: Mutex<HashMap<Invocation, bool>>,
    has_forked: AtomicBool,
}

impl Starter {
    /// It starts the parents that `mode` needs, whose imports must not count against the time of a delivery.
    pub fn new(pythons: Arc<Pythons>, mode: Mode) -> Self {
        let all: Vec<_> = pythons.0.lock().unwrap_or_else(PoisonError::into_inner).values().cloned().collect();
        for learnt in all.iter().filter(|_| mode == Mode::Warm) {
            learnt.parents.get_or_init(|| learnt.start_parents());
        }
        Self { pythons, mode, ..Self::default() }
    }

    /// Whether any start has been warm.
    pub fn has_forked(&self) -> bool {
        self.has_forked.load(Relaxed)
    }

    /// Starts `command`, which reads `input` and prints to `log`.
    pub fn start(
        &self,
        mut command: Command,
        input: Option<File>,
        capture: Option<&Capture>,
        log: &Output,
    ) -> Result<Process, String> {
        let found = (self.mode != Mode::Cold).then(|| Invocation::of(&command)).flatten();
        if let Some((invocation, arguments)) = found.filter(|_| parent::is_supported()) {
            let known = self.pythons.0.lock().unwrap_or_else(PoisonError::into_inner).get(&invocation).cloned();
            match (self.mode, known) {
                (Mode::Warm, Some(learnt)) => {
                    let parent = self.next_parent(&invocation, &learnt);
                    secrets::learn_command(&command);
                    let forked = Process::printing_to(log, |output| {
                        let group =
                            parent.and_then(|it| it.fork((&command, &arguments), capture, (input.as_ref(), &output)));
                        group.ok_or(std::io::ErrorKind::Unsupported.into())
                    });
                    if let Ok(process) = forked {
                        self.has_forked.store(true, Relaxed);
                        return Ok(process);
                    }
                }
                (Mode::Learning, None) => command = self.learner(invocation, &arguments, command),
                _ => {}
            }
        }
        command.stdin(input.map_or_else(Stdio::null, Stdio::from));
        Process::start(command, capture, true, log)
    }

    fn learner(&self, invocation: Invocation, arguments: &[String], command: Command) -> Command {
        let list =
            Scratch::current().folder().and_then(|folder| Ok(tempfile::NamedTempFile::new_in(folder)?.keep()?.1));
        let Ok(list) = list else { return command };
        let learner = invocation.command("learn", &list, arguments, &command);
        let commands = Mutex::new(Some([(); 2].map(|()| invocation.command("serve", &list, arguments, &command))));
        let learnt = Arc::new(Learnt { commands, parents: OnceLock::new() });
        self.pythons.0.lock().unwrap_or_else(PoisonError::into_inner).insert(invocation, learnt);
        learner
    }

    fn next_parent<'a>(&self, invocation: &Invocation, learnt: &'a Learnt) -> Option<&'a Arc<Parent>> {
        let mut turns = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
        let is_second = *turns.entry(invocation.clone()).and_modify(|turn| *turn = !*turn).or_default();
        Some(&learnt.parents.get()?.as_ref()?[usize::from(is_second)])
    }
}
