//! Drivers: which ones a run uses, and a scenario's leases on them.

use std::any::{Any, type_name};
use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, fs};

use super::{Result, Suite, error_text, listed};
use crate::error::Error;

const PREFIX: &str = "RETRIAL_DRIVER_";

type Handle = Box<dyn Any + Send>;
type SetUp = dyn Fn(&Lease) -> Result<Handle> + Send + Sync;

/// One backend of some kind, such as the `git` one among the `scm` drivers.
///
/// Each scenario leases one driver of every kind, and the target's `setup` gets its `T` from [`driver()`].
/// `RETRIAL_DRIVER_<KIND>` says which one.
///
/// ```
/// use std::path::PathBuf;
///
/// use retrial_cli::behave::{Driver, Suite};
///
/// fn drivers(suite: &mut Suite) {
///     let on_disk = Driver::new("store", "disk", |lease| Ok(lease.folder().join("store.db")));
///     suite.driver::<PathBuf>(on_disk.capabilities(["durable"]).capacity(4));
/// }
/// ```
#[must_use]
pub struct Driver<T> {
    pub(super) declared: Declared,
    handle: PhantomData<fn() -> T>,
}

/// A driver, with its type erased.
pub(super) struct Declared {
    pub kind: String,
    pub name: String,
    pub capabilities: Vec<String>,
    pub capacity: usize,
    set_up: Box<SetUp>,
    tear_down: Box<dyn Fn(Handle) -> Result + Send + Sync>,
}

impl<T: Clone + Send + 'static> Driver<T> {
    /// `set_up` runs at the start of each scenario, before the target's `setup`. All the drivers of a kind should
    /// give the same `T`, such as an `Arc<dyn Trait>`. If it fails, the scenario has no verdict.
    pub fn new(kind: &str, name: &str, set_up: impl Fn(&Lease) -> Result<T> + Send + Sync + 'static) -> Self {
        let declared = Declared {
            kind: kind.to_owned(),
            name: name.to_owned(),
            capabilities: Vec::new(),
            capacity: usize::MAX,
            set_up: Box::new(move |lease| Ok(Box::new(set_up(lease)?))),
            tear_down: Box::new(|_| Ok(())),
        };
        Self { declared, handle: PhantomData }
    }

    /// What it can do, for `@requires:NAME` and `@skip:NAME`.
    pub fn capabilities(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.declared.capabilities.extend(names.into_iter().map(Into::into));
        self
    }

    /// How many scenarios of one harness may hold a lease at once. By default there is no limit.
    pub fn capacity(mut self, leases: usize) -> Self {
        self.declared.capacity = leases;
        self
    }

    /// Runs when a lease is returned: after the target's `teardown`, however the scenario ended. If the scenario's
    /// process died, a new one sets the driver up with the same [`Lease`], and tears it down.
    pub fn tear_down(mut self, tear_down: impl Fn(T) -> Result + Send + Sync + 'static) -> Self {
        self.declared.tear_down = Box::new(move |handle| tear_down(*handle.downcast().expect("`set_up` gave a `T`")));
        self
    }
}

impl Declared {
    /// The environment variable that selects among the drivers of its kind.
    pub fn variable(&self) -> String {
        PREFIX.to_owned() + &self.kind.to_uppercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
    }

    /// Whether a tag with this name is about it.
    pub fn answers_to(&self, name: &str) -> bool {
        let has = |name: &str| self.capabilities.iter().any(|capability| capability == name);
        self.name == name || has(name) || name.strip_prefix("capability:").is_some_and(has)
    }

    pub fn title(&self) -> String {
        format!("the `{}` driver `{}`", self.kind, self.name)
    }
}

/// One scenario's use of a driver.
#[derive(Debug)]
pub struct Lease {
    slot: usize,
    folder: PathBuf,
}

impl Lease {
    /// A number below the driver's capacity that no other scenario of this harness holds now.
    /// It can pick a repository or an account from a pool.
    #[must_use]
    pub fn slot(&self) -> usize {
        self.slot
    }

    /// An empty folder of its own, which the harness removes.
    #[must_use]
    pub fn folder(&self) -> &Path {
        &self.folder
    }
}

/// The drivers that this run uses, one of each kind.
pub(crate) struct Active {
    /// Their positions in the suite.
    pub(super) positions: Vec<usize>,
    /// The variables that chose them.
    pub variables: Vec<(String, String)>,
}

impl Active {
    /// Reads the environment.
    pub fn select() -> crate::error::Result<Self> {
        let drivers = &Suite::checked()?.drivers;
        let is_default = |at: &usize| drivers[..*at].iter().all(|other| other.variable() != drivers[*at].variable());
        let mut positions: Vec<usize> = (0..drivers.len()).filter(is_default).collect();
        let text = |text: std::ffi::OsString| text.to_string_lossy().trim().to_owned();
        let mut variables: Vec<_> = env::vars_os().map(|(variable, name)| (text(variable), text(name))).collect();
        variables.retain(|(variable, name)| variable.starts_with(PREFIX) && !name.is_empty());
        variables.sort();
        for (variable, name) in &variables {
            let of_kind = || (0..drivers.len()).filter(|at| drivers[*at].variable() == *variable);
            let Some(kind) = positions.iter().position(|at| drivers[*at].variable() == *variable) else {
                let known = listed(positions.iter().map(|at| drivers[*at].variable()));
                let cause = format!("{variable} is `{name}`, but this harness has no driver of that kind");
                return Err(Error::new(cause, format!("unset it; the variables that it knows: {known}")));
            };
            positions[kind] = of_kind().find(|at| drivers[*at].name == *name).ok_or_else(|| {
                let cause = format!("{variable} is `{name}`, but there is no such driver");
                Error::new(cause, format!("set it to one of {}", listed(of_kind().map(|at| &drivers[at].name))))
            })?;
        }
        Ok(Self { positions, variables })
    }

    pub(super) fn drivers(&self) -> impl Iterator<Item = &'static Declared> {
        self.positions.iter().map(|position| &Suite::get().drivers[*position])
    }

    /// How many scenarios can hold all of them at once.
    pub fn capacity(&self) -> usize {
        self.drivers().map(|driver| driver.capacity).min().unwrap_or(usize::MAX)
    }
}

/// A lease that is out.
pub(super) struct Held {
    pub driver: &'static Declared,
    handle: Handle,
}

/// What this process holds. None unless it runs a feature's scenario.
fn held() -> MutexGuard<'static, Option<Vec<Held>>> {
    static HELD: Mutex<Option<Vec<Held>>> = Mutex::new(None);
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Held {
    /// Notes that this process runs a feature's scenario, and so leases whatever drivers there are.
    pub fn open_account() {
        held().get_or_insert_default();
    }

    pub fn take_out(driver: &'static Declared, slot: usize, scratch: &Path) -> std::result::Result<(), String> {
        let lease = Lease { slot, folder: scratch.join(format!("{}-{slot}", &driver.variable()[PREFIX.len()..])) };
        // Emptying it now, and not at the return, also clears up after a process that died.
        let _ = fs::remove_dir_all(&lease.folder);
        fs::create_dir(&lease.folder).map_err(|error| format!("its folder cannot be made: {error}"))?;
        let handle = (driver.set_up)(&lease).map_err(error_text)?;
        held().get_or_insert_default().push(Self { driver, handle });
        Ok(())
    }

    pub fn any() -> bool {
        held().as_ref().is_some_and(|held| !held.is_empty())
    }

    /// The one that was taken out last.
    pub fn pop() -> Option<Self> {
        held().as_mut()?.pop()
    }

    pub fn give_back(self) -> std::result::Result<(), String> {
        (self.driver.tear_down)(self.handle).map_err(error_text)
    }
}

/// How far a run has come with its leases and `setup`. It is a file, for the process that clears up if this one dies.
pub(super) struct Progress(PathBuf);

impl Progress {
    pub fn of(scratch: &Path, slot: usize) -> Self {
        Self(scratch.join(format!("{slot}.progress")))
    }

    /// Notes that this many drivers have started, and `setup` has not returned.
    pub fn note(&self, started: usize) {
        let _ = fs::write(&self.0, started.to_string());
    }

    /// Notes that `setup` has returned.
    pub fn finish(&self) {
        let _ = fs::remove_file(&self.0);
    }

    /// How many drivers the slot's last run had started, if its `setup` never returned.
    pub fn unfinished(&self) -> Option<usize> {
        fs::read_to_string(&self.0).ok()?.parse().ok()
    }
}

/// What this scenario's driver of `kind` has set up. Call it in the target's `setup`.
///
/// Only `behave` leases drivers, so any other command reports such a target as skipped.
///
/// # Errors
/// If there is no driver of this kind, it gives another type than `T`, or its lease is not out, as in `prepare`.
///
/// # Panics
/// Outside a scenario.
#[track_caller]
pub fn driver<T: Clone + 'static>(kind: &str) -> Result<T> {
    let guard = held();
    let Some(held) = guard.as_ref() else {
        drop(guard);
        retrial::skip(format_args!("it needs the `{kind}` driver, and only `behave` leases drivers"))
    };
    let Some(lease) = held.iter().find(|held| held.driver.kind == kind) else {
        let kinds: BTreeSet<&str> = Suite::get().drivers.iter().map(|driver| driver.kind.as_str()).collect();
        return Err(match kinds.contains(kind) {
            true => format!("the `{kind}` driver is leased only from `setup` to `teardown`").into(),
            false => format!("there is no `{kind}` driver; the known kinds: {}", listed(kinds)).into(),
        });
    };
    let misfit = || format!("{} does not give a `{}`", lease.driver.title(), type_name::<T>());
    Ok(lease.handle.downcast_ref().cloned().ok_or_else(misfit)?)
}
