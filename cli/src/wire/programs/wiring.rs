//! The proxies of one process, and the variables and the capture that lead it to them.

use std::sync::Arc;

use super::fixtures;
use super::switchboard::Switchboard;
use super::world::World;
use crate::supervisor::{Capture, Diversion};
use crate::wire::protocols::command_line::{CommandLine, Text, Variables, add_env};
use crate::wire::protocols::gate::{self, Gate};
use crate::wire::protocols::listener::Listener;
use crate::wire::protocols::{mcp, process};

const FORWARD_PROXIES: [&str; 6] = ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"];

pub(super) struct Wiring {
    pub variables: Variables,
    /// None with no supervisor.
    pub capture: Option<Capture>,
    listeners: Vec<Listener>,
}

fn unstarted(error: std::io::Error) -> String {
    format!("no proxy can be started: {error}")
}

impl World {
    /// Starts a proxy for each wire, whose calls go through `gate`, or else are not recorded. `port` is the service's.
    ///
    /// Every wire's variable gets a value, so that no command falls back on the shell's, which may be the real one.
    pub fn wire_up(self: &Arc<Self>, gate: Option<Arc<dyn Gate>>, port: Option<u16>) -> Result<Wiring, String> {
        let (program, mut wiring) = (self.program(), self.wire_up_addresses(gate.clone(), port)?);
        let servers =
            self.fixtures.wires.iter().filter_map(|(wire, _, tools)| Some((*wire, wire.config.serve.as_ref()?, tools)));
        for (named, command, tools) in servers.clone() {
            // The server's own traffic is part of its tools, so it must not be counted again.
            let Wiring { mut variables, capture, listeners } = self.wire_up_addresses(None, port)?;
            wiring.listeners.extend(listeners);
            variables.extend(servers.clone().map(|(wire, ..)| (wire.name().to_owned(), String::new())));
            add_env(&program.config.env, &mut variables);
            let (name, tools) = (named.name(), tools.clone());
            let command = naming_the_real_server(command, name, variables.clone());
            let wire = fixtures::wire(program, named, gate.clone().unwrap_or_else(gate::unrecorded));
            let (folder, log) = (program.source.folder.clone(), self.log.clone());
            let listener = mcp::StdioProxy { wire, tools, command, folder, variables, capture, log }
                .listen()
                .map_err(unstarted)?;
            let link = self.path(&format!("{}{}", mcp::RELAY_PREFIX, listener.port));
            let _ = std::fs::remove_file(&link);
            let linked = std::env::current_exe().and_then(|binary| std::os::unix::fs::symlink(binary, &link));
            linked.map_err(|error| format!("the command for `{name}` cannot be made: {error}"))?;
            wiring.variables.insert(name.to_owned(), link);
            self.note_proxy(listener.port, None);
            wiring.listeners.push(listener);
        }
        add_env(&program.config.env, &mut wiring.variables);
        if let Some(Capture::Divert(diversion)) = &mut wiring.capture {
            diversion.spared = wiring.listeners.iter().map(|listener| listener.port).chain(port).collect();
        }
        Ok(wiring)
    }

    /// Starts the proxies of the wires that have an address, which are all but those over stdio.
    fn wire_up_addresses(self: &Arc<Self>, gate: Option<Arc<dyn Gate>>, port: Option<u16>) -> Result<Wiring, String> {
        let (takes_local, gate) = (gate.is_some(), gate.unwrap_or_else(gate::unrecorded));
        let own = [
            ("RETRIAL_DIR", self.path("dir")),
            ("RETRIAL_TRACE", self.path("trace.json")),
            ("RETRIAL_JOB", self.job.to_string()),
        ];
        let own = own.into_iter().chain(port.map(|port| ("PORT", port.to_string())));
        let mut variables: Variables = own.map(|(name, value)| (name.to_owned(), value)).collect();
        let mut listeners = Vec::new();
        for station in self.stations().into_iter().filter(|it| it.wire.is_some_and(|wire| !wire.is_host())) {
            let listener = self.wire_to(&station, gate.clone()).listen(station.peer.clone()).map_err(unstarted)?;
            station.peer.address().through(listener.port).assign(&station.name, &mut variables);
            self.note_proxy(listener.port, Some(station));
            listeners.push(listener);
        }
        if let Some((protocol, address)) = &self.filled {
            let wires = self.program().config.wires().filter(|wire| wire.protocol == *protocol && !wire.is_host());
            wires.for_each(|wire| address.assign(wire.name(), &mut variables));
        }
        let trust = self.fixtures.trust();
        variables.extend(trust.into_iter().flat_map(|trust| trust.variables.clone()));
        let Some(supervisor) = process::supervisor() else {
            variables.extend(proxy_exemptions());
            return Ok(Wiring { variables, capture: None, listeners });
        };

        // A forward proxy would hide the host that is meant.
        let forward_proxies = FORWARD_PROXIES.into_iter().filter(|name| std::env::var_os(name).is_some());
        variables.extend(forward_proxies.map(|name| (name.to_owned(), String::new())));
        let (diversion, own) = Switchboard { world: self.clone(), gate }.listen(&supervisor).map_err(unstarted)?;
        listeners.extend(own);
        let hosts =
            self.program().config.wires().filter(|wire| !wire.leads_to_its_host()).filter_map(|wire| wire.host());
        let claimed = hosts.filter(|host| host.is_local()).map(|host| host.port).collect();
        let trusted = trust.map(|trust| trust.stand_ins.clone()).unwrap_or_default();
        Ok(Wiring {
            variables,
            capture: Some(Capture::Divert(Diversion { takes_local, claimed, trusted, ..diversion })),
            listeners,
        })
    }
}

/// A stdio wire's `serve` is its upstream, so there the wire's own variable is the shell's, as it is in an `upstream`.
fn naming_the_real_server(CommandLine(words): &CommandLine, name: &str, mut variables: Variables) -> CommandLine {
    variables.remove(name);
    let fill = |word: &Text| word.fill(&variables).map_or_else(|_| word.clone(), |word| Text::literal(&word));
    CommandLine(words.iter().map(fill).collect())
}

/// Keeps a program that has been told of a forward proxy from sending its loopback traffic there.
fn proxy_exemptions() -> impl Iterator<Item = (String, String)> {
    let has_proxy = FORWARD_PROXIES.iter().any(|it| std::env::var_os(it).is_some());
    let exempt = std::env::var("no_proxy").or_else(|_| std::env::var("NO_PROXY")).unwrap_or_default();
    let exempt =
        if exempt == "*" { exempt } else { format!("127.0.0.1,localhost,{exempt}").trim_end_matches(',').to_owned() };
    ["no_proxy", "NO_PROXY"].into_iter().filter(move |_| has_proxy).map(move |name| (name.to_owned(), exempt.clone()))
}
