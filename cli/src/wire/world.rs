//! What outlives a crash: a scenario's folder and databases, and the proxies that lead a process to its upstreams.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value as Json;
use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::address::Address;
use super::config::{PostgresWire, Program, Rule, Text, Variables};
use super::gate::{Gate, Wire};
use super::listener::Listener;
use super::postgres::{self, Database, Server};
use super::process::Output;
use super::{http, http_proxy, mcp};

/// One lane's connections to PostgreSQL, by their wires' variables.
pub(super) type Servers = BTreeMap<String, Server>;

/// What all the scenarios of one target share.
pub(super) struct Fixtures {
    pub program: &'static Program,
    /// For each PostgreSQL wire, the database that each scenario gets a copy of.
    templates: BTreeMap<String, OnceCell<Database>>,
    /// What is known of the tools of each MCP wire's server.
    tools: BTreeMap<String, mcp::Tools>,
    /// The same, if the program is such a server itself.
    pub own_tools: mcp::Tools,
}

fn address(upstream: &Text, protocol: &str) -> Result<Address, String> {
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
        Self { program, templates, tools, own_tools: mcp::Tools::default() }
    }

    async fn database(&self, name: &str, wire: &PostgresWire, servers: &mut Servers) -> Result<Database, String> {
        if !servers.contains_key(name) {
            servers.insert(name.to_owned(), Server::connect(address(&wire.upstream, "postgres")?).await?);
        }
        let expand = |text: &Option<Text>| text.as_ref().map(|text| text.expand(&Variables::new())).transpose();
        let build = async || {
            let schema =
                expand(&wire.schema)?.map(|path| postgres::read_schema(&self.program.source.folder.join(path)));
            let schema = schema.transpose()?.unwrap_or_default();
            servers[name].fill(servers[name].create(expand(&wire.template)?.as_deref()).await?, &schema).await
        };
        let template = self.templates[name].get_or_try_init(build).await?;
        Ok(Database { functions: template.functions.clone(), ..servers[name].create(Some(template.name())).await? })
    }

    /// Drops the templates.
    pub async fn clear(&self) -> Result<(), String> {
        for (name, wire) in &self.program.config.postgres {
            if let Some(template) = self.templates[name.get_ref()].get() {
                Server::connect(address(&wire.upstream, "postgres")?).await?.remove(template).await?;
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
}

/// A process's proxies, and the variables that lead to them.
pub(super) struct Wiring {
    pub variables: Variables,
    _listeners: Vec<Listener>,
}

impl World {
    pub fn new(fixtures: Arc<Fixtures>, job: usize) -> Result<Self, String> {
        let folder = tempfile::Builder::new().prefix("retrial-").tempdir();
        let folder = folder.and_then(|folder| std::fs::create_dir(folder.path().join("dir")).map(|()| folder));
        let folder = folder.map_err(|error| format!("no temporary folder can be made: {error}"))?;
        Ok(Self { fixtures, folder, log: Output::default(), job, databases: BTreeMap::new() })
    }

    pub fn program(&self) -> &'static Program {
        self.fixtures.program
    }

    pub async fn create_databases(&mut self, servers: &mut Servers) -> Result<(), String> {
        for (name, wire) in &self.program().config.postgres {
            let database = self.fixtures.database(name.get_ref(), wire, servers).await;
            self.databases.insert(name.to_string(), database.map_err(|cause| format!("for `{name}`, {cause}"))?);
        }
        Ok(())
    }

    pub async fn remove_databases(&self, servers: &Servers) -> Result<(), String> {
        let mut removed = Ok(());
        for (name, database) in &self.databases {
            removed = removed.and(servers[name].remove(database).await);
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
    pub fn wire_up(&self, gate: &Arc<dyn Gate>, port: Option<u16>) -> Result<Wiring, String> {
        let (program, mut listeners) = (self.program(), Vec::new());
        let path = |name: &str| self.folder.path().join(name).display().to_string();
        let own = [
            ("RETRIAL_DIR", path("dir")),
            ("RETRIAL_TRACE", path("trace.json")),
            ("RETRIAL_JOB", self.job.to_string()),
        ];
        let own = own.into_iter().chain(port.map(|port| ("PORT", port.to_string())));
        let mut variables: Variables =
            own.map(|(name, value)| (name.to_owned(), value)).chain(proxy_exemptions()).collect();
        let plain = variables.clone();
        let mut keep = |listener: std::io::Result<Listener>| {
            let listener = listener.map_err(|error| format!("no proxy can be started: {error}"))?;
            let port = listener.port;
            listeners.push(listener);
            Ok::<_, String>(port)
        };

        let config = &program.config;
        let http = config.http.iter().map(|(name, wire)| (name.get_ref(), wire.upstream.as_ref()));
        let mcp = config.mcp.iter().filter_map(|(name, wire)| Some((name.get_ref(), Some(wire.upstream.as_ref()?))));
        for (name, upstream) in http.chain(mcp) {
            let address = upstream.map(|upstream| address(upstream, "http")).transpose()?;
            let upstream = address.clone().map(http::Upstream::new).transpose()?;
            let (wire, tools) = (wire(program, name, gate.clone()), self.fixtures.tools.get(name).cloned());
            let port = keep(http_proxy::Proxy { wire, upstream, tools, recorder: None }.listen())?;
            address.map_or(Address::local(port), |address| address.through(port)).assign(name, &mut variables);
        }
        for (name, database) in &self.databases {
            let (wire, is_counting_rows) = (wire(program, name, gate.clone()), config.state.is_none());
            let port = keep(postgres::Proxy { wire, database: database.clone(), is_counting_rows }.listen())?;
            database.address.through(port).assign(name, &mut variables);
        }
        for (name, command) in config.mcp.iter().filter_map(|(name, wire)| Some((name.get_ref(), wire.serve.clone()?)))
        {
            // The server's own traffic is part of its tools, so it must not be counted again.
            let mut own = plain.clone();
            own.extend(self.databases.iter().map(|(name, database)| (name.clone(), database.address.url())));
            own.extend(config.env.iter().filter_map(|(name, text)| Some((name.clone(), text.fill(&plain).ok()?))));
            let (wire, tools) = (wire(program, name, gate.clone()), self.fixtures.tools[name].clone());
            let (folder, log) = (program.source.folder.clone(), self.log.clone());
            let port = keep(mcp::StdioProxy { wire, tools, command, folder, variables: own, log }.listen())?;
            let link = path(&format!("{}{port}", mcp::RELAY_PREFIX));
            let _ = std::fs::remove_file(&link);
            let linked = std::env::current_exe().and_then(|binary| std::os::unix::fs::symlink(binary, &link));
            linked.map_err(|error| format!("the command for `{name}` cannot be made: {error}"))?;
            variables.insert(name.clone(), link);
        }
        // A hook has no port while no service is up, and then goes without what is made of it.
        let own: Vec<_> =
            config.env.iter().filter_map(|(name, it)| Some((name.clone(), it.fill(&variables).ok()?))).collect();
        variables.extend(own);
        Ok(Wiring { variables, _listeners: listeners })
    }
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
