//! What all the scenarios of one target share.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::python::{Confirmer, Pythons};
use crate::scratch::Scratch;
use crate::supervisor::Supervisor;
use crate::wire::config::{NamedWire, Program};
use crate::wire::protocols::gate::{Gate, Wire};
use crate::wire::protocols::mcp;
use crate::wire::protocols::process::Process;
use crate::wire::protocols::protocol::Protocol;
use crate::wire::protocols::tls::Trust;

/// The servers that have been connected to and that no wire names: each one's name, after the protocol of the
/// wire that could.
pub(super) type Met = Mutex<BTreeSet<(Option<&'static str>, String)>>;

pub(super) struct Fixtures {
    pub program: &'static Program,
    /// Each wire, with its own value of its protocol and what is known of its tools over stdio.
    pub wires: Vec<(NamedWire<'static>, Arc<dyn Protocol>, mcp::Tools)>,
    /// What is known of the program's tools, if it is an MCP server itself.
    pub own_tools: mcp::Tools,
    pub met: &'static Met,
    /// What `prepare` has started. It outlasts what the protocols keep, as it may be their server.
    prepared: Mutex<Vec<Process>>,
    /// The supervisor of that, whose clock one scenario at a time can move.
    pub supervisor: Mutex<Option<Arc<Supervisor>>>,
    /// Whether the program has connected to a server that all scenarios share, so that they must take turns.
    pub has_shared_server: AtomicBool,
    pub pythons: Arc<Pythons>,
    pub confirmer: Confirmer,
    trust: OnceLock<Option<Trust>>,
}

impl Fixtures {
    pub fn new(program: &'static Program, met: &'static Met) -> Self {
        let wires = program.config.wires().map(|wire| (wire, wire.protocol(), mcp::Tools::default())).collect();
        let (own_tools, prepared, supervisor, has_shared_server, pythons, confirmer, trust) = Default::default();
        Self { program, wires, own_tools, met, prepared, supervisor, has_shared_server, pythons, confirmer, trust }
    }

    /// Lets what is left of `processes` run until the search ends, under their `supervisor`.
    pub fn keep(&self, processes: impl Iterator<Item = Process>, supervisor: Option<Arc<Supervisor>>) {
        let mut prepared = self.prepared.lock().unwrap_or_else(PoisonError::into_inner);
        prepared.extend(processes);
        let is_any_left = prepared.iter().any(|process| !process.is_gone());
        *self.supervisor.lock().unwrap_or_else(PoisonError::into_inner) = supervisor.filter(|_| is_any_left);
    }

    /// None where no certificate can be made. The handshake that needs one then says why.
    pub fn trust(&self) -> Option<&Trust> {
        self.trust.get_or_init(|| Scratch::current().folder().and_then(Trust::write).ok()).as_ref()
    }

    pub async fn clear(&self) -> Result<(), String> {
        for (_, protocol, _) in &self.wires {
            protocol.clear().await?;
        }
        Ok(())
    }
}

/// A wire of `program`, with its rules.
pub(super) fn wire(program: &Program, named: NamedWire<'_>, gate: Arc<dyn Gate>) -> Wire {
    let rules =
        named.config.sites.iter().map(|rule| (rule.get_ref().clone(), Some(program.source.locate(rule.span()))));
    Wire { rules: rules.collect(), faults: named.config.faults(), ..Wire::plain(named.name(), gate) }
}
