//! What outlives a crash: a scenario's folder and databases, and the proxies that lead a process to its upstreams.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value as Json;
use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::databases::{self, Template};
use crate::supervisor::{Endpoint, Supervisor};
use crate::wire::config::{PostgresWire, Program};
use crate::wire::protocols::address::Address;
use crate::wire::protocols::command_line::{CommandLine, Text, Variables, add_env};
use crate::wire::protocols::gate::{self, Gate, Wire};
use crate::wire::protocols::http;
use crate::wire::protocols::listener::Listener;
use crate::wire::protocols::mcp;
use crate::wire::protocols::postgres::{self, Database, Scratch, Server};
use crate::wire::protocols::process::{Output, Process};
use crate::wire::protocols::redis;
use crate::wire::protocols::rule::Rule;
use crate::wire::servers::{Cluster, Throwaway, start_redis};

/// One lane's connections to PostgreSQL, by their wires' variables.
pub(super) type Servers = BTreeMap<String, Server>;

/// What all the scenarios of one target share.
pub(super) struct Fixtures {
    pub program: &'static Program,
    /// For each PostgreSQL wire, the database that each scenario gets a copy of.
    templates: BTreeMap<String, OnceCell<Template>>,
    /// What is known of the tools of each MCP wire's server.
    tools: BTreeMap<String, mcp::Tools>,
    /// The same, if the program is such a server itself.
    pub own_tools: mcp::Tools,
    /// What `prepare` has started. It outlasts the templates, as it may be their server.
    prepared: Mutex<Vec<Process>>,
    /// The supervisor of that, whose clock one scenario at a time can move.
    pub supervisor: Mutex<Option<Arc<Supervisor>>>,
}

pub(super) fn address(upstream: &Text, protocol: &str) -> Result<Address, String> {
    Ok(Address::of_upstream(&upstream.expand(&Variables::new())?, protocol)?)
}

/// The wire of `program` that has this variable.
pub(super) fn wire(program: &Program, variable: &str, gate: Arc<dyn Gate>) -> Wire {
    let rules = program.wires().filter(|(name, ..)| name.get_ref() == variable).flat_map(|(.., rules)| rules);
    let rules = rules.map(|rule| (rule.get_ref().clone(), Some(program.source.locate(rule.span()))));
    Wire { variable: variable.to_owned(), rules: rules.collect(), gate }
}

impl Fixtures {
    pub fn new(program: &'static Program) -> Self {
        let templates = program.config.postgres.keys().map(|name| (name.to_string(), OnceCell::new())).collect();
        let tools = program.config.mcp.keys().map(|name| (name.to_string(), mcp::Tools::default())).collect();
        Self {
            program,
            templates,
            tools,
            own_tools: mcp::Tools::default(),
            prepared: Mutex::default(),
            supervisor: Mutex::default(),
        }
    }

    /// Lets what is left of `processes` run until the search ends, under their `supervisor`.
    pub fn keep(&self, processes: impl Iterator<Item = Process>, supervisor: Option<Arc<Supervisor>>) {
        let mut prepared = self.prepared.lock().unwrap_or_else(PoisonError::into_inner);
        prepared.extend(processes);
        let is_any_left = prepared.iter().any(|process| !process.is_gone());
        *self.supervisor.lock().unwrap_or_else(PoisonError::into_inner) = supervisor.filter(|_| is_any_left);
    }

    /// Drops the templates.
    pub async fn clear(&self) -> Result<(), String> {
        for (name, wire) in &self.program.config.postgres {
            if let (Some(Template::Database(template)), Some(upstream)) =
                (self.templates[name.get_ref()].get(), &wire.upstream)
            {
                Server::connect(address(upstream, "postgres")?).await?.remove_with_roles(template).await?;
            }
        }
        Ok(())
    }
}

pub(super) struct World {
    pub fixtures: Arc<Fixtures>,
    /// Holds `$RETRIAL_DIR`, and beside it what retrial itself needs.
    pub folder: TempDir,
    /// The end of what all its processes have printed.
    pub log: Output,
    job: usize,
    databases: BTreeMap<String, Database>,
    /// Where each Redis wire leads.
    redis: BTreeMap<String, Address>,
    throwaways: Mutex<Vec<Throwaway>>,
    /// The connections over which to ask which backends wait for a lock.
    servers: Servers,
    /// The ports of all its proxies so far.
    ports: Mutex<Vec<u16>>,
    /// These stand in while there are no `databases`, which is during `prepare`.
    scratches: BTreeMap<String, Arc<Scratch>>,
    /// In the world of a schema's command, where every PostgreSQL wire leads.
    pub schema_address: Option<Address>,
}

/// A process's proxies, and the variables that lead to them.
pub(super) struct Wiring {
    pub variables: Variables,
    listeners: Vec<Listener>,
}

impl World {
    pub fn new(fixtures: Arc<Fixtures>, job: usize) -> Result<Self, String> {
        let folder = crate::scratch::Scratch::current()
            .folder()
            .and_then(|it| tempfile::Builder::new().prefix("scenario-").tempdir_in(it));
        let folder = folder.and_then(|folder| std::fs::create_dir(folder.path().join("dir")).map(|()| folder));
        let folder = folder.map_err(|error| format!("no temporary folder can be made: {error}"))?;
        let scratches = fixtures.templates.keys().map(|name| (name.clone(), Arc::default())).collect();
        let (log, databases, redis, throwaways, servers, ports) = Default::default();
        Ok(Self {
            fixtures,
            folder,
            log,
            job,
            databases,
            redis,
            throwaways,
            servers,
            ports,
            scratches,
            schema_address: None,
        })
    }

    pub fn program(&self) -> &'static Program {
        self.fixtures.program
    }

    /// Gives each Redis wire its server.
    pub fn start_redis(&mut self) -> Result<(), String> {
        for (name, wire) in &self.program().config.redis {
            let upstream = match &wire.upstream {
                Some(upstream) => address(upstream, "redis")?,
                None => self.keep(start_redis()).map_err(|cause| format!("for `{name}`, {cause}"))?,
            };
            self.redis.insert(name.to_string(), upstream);
        }
        Ok(())
    }

    /// Holds on to a throwaway server, and gives its address.
    fn keep(&mut self, server: std::io::Result<Throwaway>) -> Result<Address, String> {
        let (server, kept) = (server.map_err(|error| error.to_string())?, self.throwaways.get_mut());
        let address = server.address.clone();
        kept.unwrap_or_else(PoisonError::into_inner).push(server);
        Ok(address)
    }

    /// Gives `prepare` the throwaway servers. It may have yet to write a schema, so one that fails is left out.
    pub async fn start_servers_for_prepare(&mut self) -> Result<(), String> {
        for (name, wire) in self.program().config.postgres.iter().filter(|(_, wire)| wire.upstream.is_none()) {
            let cluster = match databases::build(&self.fixtures, wire, None, &self.log).await {
                Ok(Template::Cluster(cluster, _)) => Ok(cluster),
                _ => Cluster::blank(),
            };
            let address =
                self.keep(cluster.and_then(|it| it.start())).map_err(|cause| format!("for `{name}`, {cause}"))?;
            self.databases.insert(name.to_string(), Database { address, functions: Arc::default() });
        }
        self.start_redis()
    }

    /// Gives each store's wire its server and its database. `servers` are the lane's.
    pub async fn start_servers(&mut self, servers: &mut Servers, is_clock_real: bool) -> Result<(), String> {
        for (name, wire) in &self.program().config.postgres {
            let database = self.create_database(name.get_ref(), wire, servers, is_clock_real).await;
            self.databases.insert(name.to_string(), database.map_err(|cause| format!("for `{name}`, {cause}"))?);
        }
        self.start_redis()
    }

    async fn create_database(
        &mut self,
        name: &str,
        wire: &PostgresWire,
        servers: &mut Servers,
        is_clock_real: bool,
    ) -> Result<Database, String> {
        if let Some(upstream) = wire.upstream.as_ref().filter(|_| !servers.contains_key(name)) {
            servers.insert(name.to_owned(), Server::connect(address(upstream, "postgres")?).await?);
        }
        let (fixtures, server) = (self.fixtures.clone(), servers.get(name));
        match fixtures.templates[name].get_or_try_init(|| databases::build(&fixtures, wire, server, &self.log)).await? {
            Template::Database(template) => {
                let copy = servers[name].create(Some(template.name())).await?;
                self.servers.insert(name.to_owned(), servers[name].clone());
                Ok(Database { functions: template.functions.clone(), ..copy })
            }
            Template::Cluster(cluster, template) => {
                let address = self.keep(cluster.start())?;
                if is_clock_real {
                    self.servers.insert(name.to_owned(), Server::connect(address.clone()).await?);
                }
                Ok(Database { address, ..template.clone() })
            }
        }
    }

    /// Has the ids that come of sequences differ from those of a usual run.
    pub async fn shift_sequences(&self) -> Result<(), String> {
        for database in self.databases.values() {
            database.shift_sequences().await?;
        }
        Ok(())
    }

    /// Those of these backends that wait for another's lock.
    pub async fn blocked(&self, backends: &[i32]) -> Vec<i32> {
        let mut blocked = Vec::new();
        for server in self.servers.values().filter(|_| !backends.is_empty()) {
            blocked.extend(server.blocked(backends).await);
        }
        blocked
    }

    /// Ends its throwaway servers, and drops its databases at the others.
    pub async fn stop_servers(&self) -> Result<(), String> {
        self.throwaways.lock().unwrap_or_else(PoisonError::into_inner).clear();
        let mut removed = Ok(());
        for (name, wire) in &self.program().config.postgres {
            let (name, Some(upstream)) = (name.get_ref(), &wire.upstream) else { continue };
            removed = removed.and(self.scratches[name].remove(address(upstream, "postgres")?).await);
            if let Some(database) = self.databases.get(name) {
                removed = removed.and(self.servers[name].remove(database).await);
            }
        }
        removed
    }

    /// The databases' rows, as the end state of a target that has no `state`.
    pub async fn rows(&self) -> Result<Option<Json>, String> {
        let mut states = serde_json::Map::new();
        for (name, database) in &self.databases {
            let rules: Vec<&Rule> =
                self.program().config.postgres[&**name].sites.iter().map(|it| it.get_ref()).collect();
            states.insert(name.clone(), database.state(&rules).await?);
        }
        Ok(if states.len() > 1 { Some(Json::Object(states)) } else { states.into_values().next() })
    }

    /// Starts a proxy for each wire, whose calls go through `gate`. `port` is that of the service.
    ///
    /// Every wire's variable gets a value, so that no command falls back on the shell's, which may be the real one.
    pub fn wire_up(&self, gate: &Arc<dyn Gate>, port: Option<u16>) -> Result<Wiring, String> {
        let program = self.program();
        let mut wiring = self.wire_up_addresses(gate, port)?;
        let servers = program.config.mcp.iter().filter_map(|(name, wire)| Some((name.get_ref(), wire.serve.as_ref()?)));
        for (name, command) in servers.clone() {
            // The server's own traffic is part of its tools, so it must not be counted again.
            let Wiring { mut variables, listeners } = self.wire_up_addresses(&gate::unrecorded(), port)?;
            wiring.listeners.extend(listeners);
            variables.extend(servers.clone().map(|(name, _)| (name.clone(), String::new())));
            add_env(&program.config.env, &mut variables);
            let command = naming_the_real_server(command, name, variables.clone());
            let (wire, tools) = (wire(program, name, gate.clone()), self.fixtures.tools[name].clone());
            let (folder, log) = (program.source.folder.clone(), self.log.clone());
            let port = wiring.keep(mcp::StdioProxy { wire, tools, command, folder, variables, log }.listen())?;
            let link = self.path(&format!("{}{port}", mcp::RELAY_PREFIX));
            let _ = std::fs::remove_file(&link);
            let linked = std::env::current_exe().and_then(|binary| std::os::unix::fs::symlink(binary, &link));
            linked.map_err(|error| format!("the command for `{name}` cannot be made: {error}"))?;
            wiring.variables.insert(name.clone(), link);
        }
        add_env(&program.config.env, &mut wiring.variables);
        self.ports.lock().unwrap_or_else(PoisonError::into_inner).extend(wiring.listeners.iter().map(|it| it.port));
        Ok(wiring)
    }

    /// Where its proxies listen, or have.
    pub fn proxies(&self) -> Vec<Endpoint> {
        self.ports.lock().unwrap_or_else(PoisonError::into_inner).iter().copied().map(Endpoint::Port).collect()
    }

    fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    /// Starts the proxies of the wires that have an address, which are all but those over stdio.
    fn wire_up_addresses(&self, gate: &Arc<dyn Gate>, port: Option<u16>) -> Result<Wiring, String> {
        let program = self.program();
        let own = [
            ("RETRIAL_DIR", self.path("dir")),
            ("RETRIAL_TRACE", self.path("trace.json")),
            ("RETRIAL_JOB", self.job.to_string()),
        ];
        let own = own.into_iter().chain(port.map(|port| ("PORT", port.to_string())));
        let variables = own.map(|(name, value)| (name.to_owned(), value)).chain(proxy_exemptions()).collect();
        let mut wiring = Wiring { variables, listeners: Vec::new() };

        let config = &program.config;
        let http = config.http.iter().map(|(name, wire)| (name.get_ref(), wire.upstream.as_ref()));
        let mcp = config.mcp.iter().filter_map(|(name, wire)| Some((name.get_ref(), Some(wire.upstream.as_ref()?))));
        for (name, upstream) in http.chain(mcp) {
            let address = upstream.map(|upstream| address(upstream, "http")).transpose()?;
            let upstream = address.clone().map(http::Upstream::new).transpose()?;
            let (wire, tools) = (wire(program, name, gate.clone()), self.fixtures.tools.get(name).cloned());
            let port = wiring.keep(http::Proxy { wire, upstream, tools, recorder: None }.listen())?;
            address.map_or(Address::local(port), |address| address.through(port)).assign(name, &mut wiring.variables);
        }
        for (name, options) in config.postgres.iter().map(|(name, wire)| (name.get_ref(), wire)) {
            let wire = wire(program, name, gate.clone());
            let address = match (&self.schema_address, self.databases.get(name)) {
                (Some(address), _) => address.clone(),
                (_, Some(database)) => {
                    let proxy = postgres::Proxy { wire, database: database.clone() };
                    database.address.through(wiring.keep(proxy.listen())?)
                }
                (None, None) => {
                    let (fixtures, log) = (self.fixtures.clone(), self.log.clone());
                    let upstream = address(options.upstream.as_ref().ok_or("its server has not started")?, "postgres")?;
                    let own = Address { path: format!("/{}", Scratch::NAME), ..upstream.clone() };
                    let build =
                        move || databases::build_for_prepare(fixtures.clone(), options, upstream.clone(), log.clone());
                    own.through(wiring.keep(self.scratches[name].clone().listen(build))?)
                }
            };
            address.assign(name, &mut wiring.variables);
        }
        for (name, upstream) in &self.redis {
            let port = wiring.keep(redis::listen(wire(program, name, gate.clone()), upstream.clone()))?;
            upstream.through(port).assign(name, &mut wiring.variables);
        }
        Ok(wiring)
    }
}

impl Wiring {
    /// Holds on to a proxy, and gives its port.
    fn keep(&mut self, listener: std::io::Result<Listener>) -> Result<u16, String> {
        let listener = listener.map_err(|error| format!("no proxy can be started: {error}"))?;
        let port = listener.port;
        self.listeners.push(listener);
        Ok(port)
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
    let has_proxy =
        ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"].iter().any(|it| std::env::var_os(it).is_some());
    let exempt = std::env::var("no_proxy").or_else(|_| std::env::var("NO_PROXY")).unwrap_or_default();
    let exempt =
        if exempt == "*" { exempt } else { format!("127.0.0.1,localhost,{exempt}").trim_end_matches(',').to_owned() };
    ["no_proxy", "NO_PROXY"].into_iter().filter(move |_| has_proxy).map(move |name| (name.to_owned(), exempt.clone()))
}
