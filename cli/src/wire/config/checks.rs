//! What a target must satisfy beyond the types of its keys.

use super::{Program, misread, mistake};
use crate::error::{Error, Result};
use crate::wire::protocols::address::PARTS;
use crate::wire::protocols::command_line::{CommandLine, Text, Variables};
use crate::wire::protocols::options::{Schema, check_rule};

impl Program {
    /// Whether it is an MCP server that speaks over its standard streams.
    pub fn speaks_stdio(&self) -> bool {
        self.messages.iter().any(|message| message.tool.is_some() && message.route.is_none())
    }

    /// Checks what does not depend on the environment.
    pub(super) fn check_shape(&self) -> Result<()> {
        let (config, name) = (&self.config, &self.name);
        let refuse = |cause: &str, remedy: &str| Err(mistake(&self.location, &format!("`{name}` {cause}"), remedy));
        if [&config.run, &config.serve, &config.work].into_iter().flatten().count() != 1 {
            let remedy = "a job has `run`, a service has `serve`, and a worker that pulls its jobs has `work`";
            return refuse("needs exactly one of `run`, `serve` and `work`", remedy);
        }
        if config.work.is_some() && self.messages.iter().any(|message| message.run.is_none()) {
            return refuse("listens on nothing", "write each message as the command that sends it, `{ run = \"..\" }`");
        }
        if self.messages.is_empty() {
            return refuse("has no message", "add `messages = [..]`");
        }
        if self.speaks_stdio() && self.messages.iter().any(|it| it.tool.is_none() || it.route.is_some()) {
            return refuse("gets messages both over stdio and on a port", "give every tool call a `route`, or none");
        }
        for (position, wire) in config.wires().enumerate() {
            let (place, name, protocol) = (self.source.locate(wire.key.span()), wire.name(), wire.protocol());
            let is_valid = if wire.is_host() { wire.host().is_some() } else { !name.is_empty() };
            if !is_valid || name.contains(['=', '\0', '/', ',', ' ']) {
                let remedy = "write it like `API_URL`, `\"api.payments.test\"` or `\"localhost:8420\"`";
                return Err(mistake(&place, &format!("`{name}` is neither a variable's name nor a host"), remedy));
            } else if wire.is_host() && wire.config.serve.is_some() {
                return Err(mistake(&place, "a server over stdio has no host", "name its wire after a variable"));
            } else if !wire.is_host() && config.wires().take(position).any(|other| other.name() == name) {
                return Err(mistake(&place, &format!("`{name}` has two wires"), "remove one of them"));
            } else if config.env.get(name).is_some_and(|text| !text.mentions(name)) {
                let remedy = format!("remove it from `env`, or make it of the proxy's address, `${{{name}}}`");
                return Err(mistake(&place, &format!("`env` sets `{name}`, which leads around its wire"), remedy));
            }
            wire.config.check(&*protocol).map_err(|cause| misread(&place, &cause))?;
            for rule in &wire.config.sites {
                check_rule(rule.get_ref(), &*protocol)
                    .map_err(|cause| misread(&self.source.locate(rule.span()), &cause))?;
            }
        }
        Ok(())
    }

    /// Checks that what it does can be seen with no supervisor. `lack` says why it has none.
    pub fn check_without_supervisor(&self, lack: &str) -> Result<()> {
        let (config, name) = (&self.config, &self.name);
        let remedy = "name the variable that holds an address which it uses, as in `[target.NAME.http.PAYMENTS_URL]` or \
                      `--http PAYMENTS_URL`";
        if let Some(wire) = config.wires().find(|wire| wire.is_host()) {
            let cause = format!("nothing can lead `{}` to a proxy, as {lack}", wire.name());
            return Err(mistake(&self.source.locate(wire.key.span()), &cause, remedy));
        } else if config.wires().next().is_none() && config.state.is_none() && config.invariants.is_empty() {
            let cause =
                format!("`{name}` has no wire, `state` or invariant, and its connections cannot be seen, as {lack}");
            return Err(mistake(&self.location, &cause, format!("{remedy}, or give it a `state` command")));
        }
        Ok(())
    }

    /// Checks that every variable is set, and that every upstream may be used. It makes no connection.
    pub fn check_environment(&self) -> Result<()> {
        let config = &self.config;
        for wire in config.wires() {
            let (Some(upstream), variable) = (&wire.config.upstream, wire.name()) else { continue };
            let place = self.source.locate(wire.key.span());
            let upstream = upstream.fill(&Variables::new()).map_err(|name| self.unset(&name))?;
            let address = wire.protocol().read_address(upstream.trim());
            let address = address.map_err(|cause| misread(&place, &format!("the upstream of `{variable}` {cause}")))?;
            if !address.is_local() && !wire.config.allow_remote && !config.allow_remote {
                return Err(mistake(
                    &place,
                    &format!("the upstream of `{variable}` is at `{}`, which is not this machine", address.host),
                    "retrial repeats writes on purpose. If that does no harm there, say `allow_remote = true`",
                ));
            }
        }

        let variables = || config.wires().filter(|wire| !wire.is_host()).map(|wire| wire.name());
        let parts = variables().flat_map(|name| PARTS.iter().map(move |part| format!("{name}.{part}")));
        let own = ["RETRIAL_DIR", "RETRIAL_JOB", "RETRIAL_TRACE", "PORT"].map(str::to_owned);
        let names = variables().map(str::to_owned).chain(parts).chain(own).chain(config.env.keys().cloned());
        let known: Variables = names.map(|name| (name, String::new())).collect();
        let hooks = [&config.run, &config.serve, &config.prepare, &config.setup, &config.settle, &config.state];
        let hooks = hooks
            .into_iter()
            .chain([&config.work, &config.teardown])
            .chain(self.messages.iter().map(|message| &message.run));
        let commands = hooks.chain(config.wires().map(|wire| &wire.config.serve)).flatten().chain(&config.invariants);
        let schemas = config.wires().filter_map(|wire| match &wire.config.schema {
            Some(Schema::Run(command)) => Some(command),
            _ => None,
        });
        let mut texts = commands.chain(schemas).flat_map(|CommandLine(words)| words).chain(config.env.values());
        texts.try_for_each(|text: &Text| text.fill(&known).map(drop).map_err(|name| self.unset(&name)))
    }

    fn unset(&self, name: &str) -> Error {
        let mention = self.source.text.find(&format!("${{{name}}}"));
        let place = mention.map_or(self.location.clone(), |at| self.source.locate(at..at));
        let remedy = if name.contains('.') {
            format!("the parts of a wire's address are {}", PARTS.join(", "))
        } else {
            "set it, or write `$${` to keep the text as it is".to_owned()
        };
        mistake(&place, &format!("the variable `{name}` is not set"), remedy)
    }
}
