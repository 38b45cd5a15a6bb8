//! What outlives a crash: a scenario's folder, and what is behind its wires.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tempfile::TempDir;

use super::fixtures::{self, Fixtures};
use super::python::Starter;
use crate::scratch::Scratch;
use crate::supervisor::Endpoint;
use crate::wire::config::{NamedWire, Program};
use crate::wire::protocols::address::Address;
use crate::wire::protocols::gate::{Gate, Wire};
use crate::wire::protocols::process::Output;
use crate::wire::protocols::protocol::{Launch, Needs, Peer, Protocol};

/// A peer, and the wire that leads to it.
pub(super) struct Station {
    pub name: String,
    /// None if it is opaque.
    pub protocol: Option<Arc<dyn Protocol>>,
    pub wire: Option<NamedWire<'static>>,
    pub peer: Arc<dyn Peer>,
    /// Where the program connected, if it has been met rather than opened for the scenario.
    pub met_at: Option<Endpoint>,
}

pub(super) struct World {
    pub fixtures: Arc<Fixtures>,
    /// Holds `$RETRIAL_DIR`, and beside it what retrial itself needs.
    pub folder: TempDir,
    /// The end of what all its processes have printed.
    pub log: Output,
    pub job: usize,
    pub starter: Arc<Starter>,
    stations: Mutex<Vec<Arc<Station>>>,
    /// The ports of all its proxies so far, each with where it leads.
    proxies: Mutex<Vec<(u16, Option<Arc<Station>>)>>,
    /// In the world of a schema's command: a protocol, and where each wire of that leads.
    pub filled: Option<(&'static str, Address)>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl World {
    pub fn new(fixtures: Arc<Fixtures>, job: usize, starter: Arc<Starter>) -> Result<Self, String> {
        let folder =
            Scratch::current().folder().and_then(|it| tempfile::Builder::new().prefix("scenario-").tempdir_in(it));
        let folder = folder.and_then(|folder| std::fs::create_dir(folder.path().join("dir")).map(|()| folder));
        let folder = folder.map_err(|error| format!("no temporary folder can be made: {error}"))?;
        let (log, stations, proxies, filled) = Default::default();
        Ok(Self { fixtures, folder, log, job, starter, stations, proxies, filled })
    }

    pub fn program(&self) -> &'static Program {
        self.fixtures.program
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    /// Gives each wire what is behind it.
    pub async fn open(&self, is_preparing: bool, is_clock_real: bool) -> Result<(), String> {
        for (wire, protocol, _) in &self.fixtures.wires {
            let is_filled = self.filled.as_ref().is_some_and(|(name, _)| *name == wire.protocol);
            if is_filled || wire.config.serve.is_some() || wire.leads_to_its_host() {
                continue;
            }
            let needs = Needs {
                config: wire.config,
                upstream: wire.upstream()?,
                folder: &self.program().source.folder,
                launch: self.launch(wire.protocol),
                log: self.log.clone(),
                job: self.job,
                is_preparing,
                is_clock_real,
            };
            let name = wire.name().to_owned();
            let peer = protocol.clone().open(needs).await.map_err(|cause| format!("for `{name}`, {cause}"))?;
            self.add(Station { name, protocol: Some(protocol.clone()), wire: Some(*wire), peer, met_at: None });
        }
        Ok(())
    }

    /// A command that fills a store of `protocol` gets a world of its own, so that no variable of its is the shell's.
    fn launch(&self, protocol: &'static str) -> Launch {
        let (fixtures, log) = (self.fixtures.clone(), self.log.clone());
        Arc::new(move |command, address| {
            let (fixtures, log) = (fixtures.clone(), log.clone());
            Box::pin(async move {
                let world = Arc::new(Self {
                    filled: Some((protocol, address)),
                    log,
                    ..Self::new(fixtures, 0, Arc::default())?
                });
                world.open(true, true).await?;
                let wiring = world.wire_up(None, None)?;
                Ok((command.build(&world.program().source.folder, &wiring.variables)?, Box::new((wiring, world)) as _))
            })
        })
    }

    pub fn add(&self, station: Station) -> Arc<Station> {
        let station = Arc::new(station);
        lock(&self.stations).push(station.clone());
        station
    }

    pub fn stations(&self) -> Vec<Arc<Station>> {
        lock(&self.stations).clone()
    }

    /// The wire to `station` for calls that go through `gate`.
    pub fn wire_to(&self, station: &Station, gate: Arc<dyn Gate>) -> Wire {
        match station.wire {
            Some(wire) => fixtures::wire(self.program(), wire, gate),
            None => Wire::plain(&station.name, gate),
        }
    }

    /// Notes that a proxy listens at `port`, and where it leads.
    pub fn note_proxy(&self, port: u16, station: Option<Arc<Station>>) {
        lock(&self.proxies).push((port, station));
    }

    /// Where its proxies listen, or have.
    pub fn proxies(&self) -> Vec<Endpoint> {
        lock(&self.proxies).iter().map(|(port, _)| Endpoint::Port(*port)).collect()
    }

    /// Where the proxy leads that listens at `endpoint`, if one does.
    pub fn behind(&self, endpoint: &Endpoint) -> Option<Arc<Station>> {
        lock(&self.proxies).iter().rfind(|(port, _)| Endpoint::Port(*port) == *endpoint)?.1.clone()
    }

    /// Gets ready for the deliveries. With `varies`, the ids that stores give out are to differ from a usual run's.
    pub async fn begin(&self, varies: bool) -> Result<(), String> {
        for station in self.stations() {
            station.peer.begin(self.program().config.setup.is_some(), varies).await?;
        }
        Ok(())
    }

    /// Those of these sessions that wait for another's lock.
    pub async fn blocked(&self, sessions: &[i32]) -> Vec<i32> {
        let mut blocked = Vec::new();
        for station in if sessions.is_empty() { Vec::new() } else { self.stations() } {
            blocked.extend(station.peer.blocked(sessions).await);
        }
        blocked
    }

    /// Ends its throwaway servers, and drops its databases at the others.
    pub async fn close(&self) -> Result<(), String> {
        let mut closed = Ok(());
        for station in self.stations() {
            closed = closed.and(station.peer.close().await);
        }
        closed
    }
}
