//! What a target must satisfy beyond the types of its keys.

use toml::Spanned;

use super::{Program, Schema, misread, mistake};
use crate::error::{Error, Result};
use crate::wire::protocols::address::{Address, PARTS};
use crate::wire::protocols::command_line::{CommandLine, Text, Variables};
use crate::wire::protocols::rule::{Rule, split_route};

impl Program {
    /// Each wire's variable, the key by which its rules pick their calls, and those rules.
    pub fn wires(&self) -> impl Iterator<Item = (&Spanned<String>, &'static str, &[Spanned<Rule>])> {
        let http = self.config.http.iter().map(|(name, wire)| (name, "route", &*wire.sites));
        let postgres = self.config.postgres.iter().map(|(name, wire)| (name, "table", &*wire.sites));
        let redis = self.config.redis.keys().map(|name| (name, "", &[][..]));
        http.chain(postgres).chain(redis).chain(self.config.mcp.iter().map(|(name, wire)| (name, "tool", &*wire.sites)))
    }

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
        if self.wires().next().is_none() && config.state.is_none() && config.invariants.is_empty() {
            return refuse(
                "has no wire, `state` or invariant, so nothing that it does could be seen",
                "name the variable that holds an address which it uses, as in `[target.NAME.http.PAYMENTS_URL]` or \
                 `--http PAYMENTS_URL`, or give it a `state` command",
            );
        }
        for (position, (variable, key, rules)) in self.wires().enumerate() {
            let place = self.source.locate(variable.span());
            if variable.get_ref().is_empty() || variable.get_ref().contains(['=', '.', '\0', '/', ',', ' ']) {
                return Err(mistake(&place, &format!("`{variable}` is no variable's name"), "write it like `API_URL`"));
            }
            if self.wires().take(position).any(|(other, ..)| other == variable) {
                return Err(mistake(&place, &format!("`{variable}` has two wires"), "remove one of them"));
            }
            if config.env.get(variable.get_ref()).is_some_and(|text| !text.mentions(variable.get_ref())) {
                let remedy = format!("remove it from `env`, or make it of the proxy's address, `${{{variable}}}`");
                return Err(mistake(&place, &format!("`env` sets `{variable}`, which leads around its wire"), remedy));
            }
            for rule in rules {
                check_rule(rule.get_ref(), key).map_err(|cause| misread(&self.source.locate(rule.span()), &cause))?;
            }
        }
        let at = |variable: &Spanned<String>, cause, remedy| {
            Err(mistake(&self.source.locate(variable.span()), cause, remedy))
        };
        if let Some((variable, _)) = config.mcp.iter().find(|(_, it)| it.upstream.is_some() == it.serve.is_some()) {
            return at(variable, "an MCP wire needs exactly one of `upstream` and `serve`", "`serve` is for stdio");
        }
        if let Some((variable, _)) =
            config.postgres.iter().find(|(_, it)| it.template.is_some() && it.upstream.is_none())
        {
            return at(
                variable,
                "a throwaway server has no database to be a `template`",
                "give `schema`, or `upstream`",
            );
        }
        match config.postgres.iter().find(|(_, it)| it.schema.is_some() && it.template.is_some()) {
            Some((variable, _)) => at(variable, "a database has both `schema` and `template`", "remove one of them"),
            None => Ok(()),
        }
    }

    /// Checks that every variable is set, and that every upstream may be used. It makes no connection.
    pub fn check_environment(&self) -> Result<()> {
        let config = &self.config;
        let http = config.http.iter().map(|(name, wire)| (name, wire.upstream.as_ref(), wire.allow_remote, "http"));
        let mcp = config.mcp.iter().map(|(name, wire)| (name, wire.upstream.as_ref(), wire.allow_remote, "http"));
        let postgres =
            config.postgres.iter().map(|(name, it)| (name, it.upstream.as_ref(), it.allow_remote, "postgres"));
        let redis = config.redis.iter().map(|(name, it)| (name, it.upstream.as_ref(), it.allow_remote, "redis"));
        for (variable, upstream, allows_remote, protocol) in http.chain(mcp).chain(postgres).chain(redis) {
            let Some(upstream) = upstream else { continue };
            let place = self.source.locate(variable.span());
            let upstream = upstream.fill(&Variables::new()).map_err(|name| self.unset(&name))?;
            let address = Address::of_upstream(&upstream, protocol)
                .map_err(|cause| misread(&place, &format!("the upstream of `{variable}` {cause}")))?;
            if !address.is_local() && !allows_remote && !config.allow_remote {
                return Err(mistake(
                    &place,
                    &format!("the upstream of `{variable}` is at `{}`, which is not this machine", address.host),
                    "retrial repeats writes on purpose. If that does no harm there, say `allow_remote = true`",
                ));
            }
        }

        let parts = self.wires().flat_map(|(name, ..)| PARTS.iter().map(move |part| format!("{name}.{part}")));
        let own = ["RETRIAL_DIR", "RETRIAL_JOB", "RETRIAL_TRACE", "PORT"].map(str::to_owned);
        let names =
            self.wires().map(|(name, ..)| name.to_string()).chain(parts).chain(own).chain(config.env.keys().cloned());
        let known: Variables = names.map(|name| (name, String::new())).collect();
        let hooks = [&config.run, &config.serve, &config.prepare, &config.setup, &config.settle, &config.state];
        let hooks = hooks
            .into_iter()
            .chain([&config.work, &config.teardown])
            .chain(self.messages.iter().map(|message| &message.run));
        let commands = hooks.chain(config.mcp.values().map(|wire| &wire.serve)).flatten().chain(&config.invariants);
        let schemas = config.postgres.values().filter_map(|wire| match &wire.schema {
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

/// Checks a rule of a wire whose rules pick their calls by `key`.
pub(super) fn check_rule(rule: &Rule, key: &str) -> std::result::Result<(), String> {
    let has_fields =
        [&rule.identity, &rule.identities, &rule.rejected, &rule.key, &rule.payload].iter().any(|it| it.is_some());
    let uses = [
        ("`route`", rule.route.is_some(), &["route"][..]),
        ("`tool`", rule.tool.is_some(), &["tool"]),
        ("`table`", rule.table.is_some(), &["table"]),
        ("`reply`", rule.reply.is_some(), &["route"]),
        ("`status`", rule.status.is_some(), &["route"]),
        ("`eventually_consistent`", rule.eventually_consistent, &["route"]),
        ("`columns`", rule.columns.is_some(), &["table"]),
        ("a field of the call", has_fields || !rule.when.is_empty() || rule.applied.is_some(), &["route", "tool"]),
    ];
    if let Some((what, ..)) = uses.iter().find(|(_, is_used, keys)| *is_used && !keys.contains(&key)) {
        return Err(format!("a rule of this wire cannot have {what}; remove it"));
    }
    if rule.route.is_none() && rule.tool.is_none() && rule.table.is_none() {
        return Err(format!("this rule does not say which calls it is about; add `{key} = \"..\"`"));
    }
    if rule.status.is_some_and(|status| !(200..600).contains(&status)) {
        return Err("this rule's `status` is none of HTTP's; write a number from 200 to 599".to_owned());
    }
    if rule.identity.is_some() && rule.identities.is_some() {
        return Err("this rule has both `identity` and `identities`; keep `identities` only for a batch".to_owned());
    }
    rule.route.as_deref().map_or(Ok(()), |route| split_route(route).map(drop))
}
