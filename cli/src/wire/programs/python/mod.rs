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
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

pub(super) use self::confirmation::{Confirmer, Played};
use self::invocation::Invocation;
use self::parent::Parent;
use crate::scratch::Scratch;
use crate::secrets;
use crate::supervisor::Capture;
use crate::wire::protocols::process::{Output, Process};

/// How far the second parent's wall clock is behind, so that no part of the date is the same.
const ANOTHER_DAY: Duration = Duration::from_secs(25 * 3600 + 61);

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
    /// The file that names its imports.
    list: PathBuf,
    /// None if its libraries cannot be forked.
    parents: OnceLock<Option<[Arc<Parent>; 2]>>,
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
    pub fn new(pythons: Arc<Pythons>, mode: Mode) -> Self {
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
                    let parent = self.next_parent(&invocation, &learnt, (&command, &arguments));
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
        let learnt = Arc::new(Learnt { list, parents: OnceLock::new() });
        self.pythons.0.lock().unwrap_or_else(PoisonError::into_inner).insert(invocation, learnt);
        learner
    }

    fn next_parent<'a>(
        &self,
        invocation: &Invocation,
        learnt: &'a Learnt,
        (like, arguments): (&Command, &[String]),
    ) -> Option<&'a Arc<Parent>> {
        let parents = learnt.parents.get_or_init(|| {
            let [first, second] = [(); 2].map(|()| invocation.command("serve", &learnt.list, arguments, like));
            std::thread::scope(|scope| {
                let second = scope.spawn(|| Parent::start(second, ANOTHER_DAY));
                Some([Parent::start(first, Duration::ZERO)?, second.join().ok()??].map(Arc::new))
            })
        });
        let mut turns = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
        let is_second = *turns.entry(invocation.clone()).and_modify(|turn| *turn = !*turn).or_default();
        Some(&parents.as_ref()?[usize::from(is_second)])
    }
}
