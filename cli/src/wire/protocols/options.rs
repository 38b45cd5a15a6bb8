//! The keys of a wire.

use serde::Deserialize;
use toml::{Spanned, Value};

use super::command_line::{CommandLine, Text};
use super::model::Turn;
use super::protocol::Protocol;
use super::rule::{Applied, Rule, split_route};
use crate::model::{FaultKind, FaultSet};

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct WireConfig {
    /// With none, the fake answers, or each scenario gets a throwaway server.
    pub upstream: Option<Text>,
    pub allow_remote: bool,
    pub sites: Vec<Spanned<Rule>>,
    faults: Option<Vec<FaultKind>>,
    pub schema: Option<Schema>,
    pub template: Option<Text>,
    pub serve: Option<CommandLine>,
    pub turns: Option<Vec<Turn>>,
}

impl WireConfig {
    /// The faults that its calls may get.
    pub fn faults(&self) -> FaultSet {
        self.faults.as_deref().map_or(FaultSet::ALL, FaultSet::of)
    }

    /// Checks its own keys, and not its rules.
    pub fn check(&self, protocol: &dyn Protocol) -> Result<(), String> {
        let given = [
            ("schema", self.schema.is_some()),
            ("template", self.template.is_some()),
            ("serve", self.serve.is_some()),
            ("turns", self.turns.is_some()),
        ];
        if let Some((key, _)) = given.iter().find(|(key, is_given)| *is_given && !protocol.keys().contains(key)) {
            return Err(format!("a wire under `{}` cannot have `{key}`; remove it", protocol.name()));
        }
        Err(match self {
            _ if protocol.keys().contains(&"serve") && self.upstream.is_some() == self.serve.is_some() => {
                "an MCP wire needs exactly one of `upstream` and `serve`; `serve` is for stdio"
            }
            _ if protocol.keys().contains(&"turns") && self.upstream.is_some() => {
                "a scripted model has no `upstream`; for a model of your own, put the wire under `http`"
            }
            _ if protocol.keys().contains(&"turns") && self.turns.as_ref().is_none_or(Vec::is_empty) => {
                "a scripted model needs its `turns`; write them like `[{ tool = \"refund\" }, { text = \"Done.\" }]`"
            }
            Self { template: Some(_), upstream: None, .. } => {
                "a throwaway server has no database to be a `template`; give `schema`, or `upstream`"
            }
            Self { template: Some(_), schema: Some(_), .. } => {
                "a database has both `schema` and `template`; remove one of them"
            }
            _ => return Ok(()),
        }
        .to_owned())
    }
}

pub(crate) fn check_rule(rule: &Rule, protocol: &dyn Protocol) -> Result<(), String> {
    let selectors = [&rule.identity, &rule.identities, &rule.rejected, &rule.key, &rule.payload];
    let has_fields = selectors.iter().any(|it| it.is_some()) || !rule.when.is_empty() || rule.applied.is_some();
    let picks = [("route", &rule.route), ("tool", &rule.tool), ("table", &rule.table), ("command", &rule.command)];
    let others = [
        ("reply", rule.reply.is_some()),
        ("status", rule.status.is_some()),
        ("eventually_consistent", rule.eventually_consistent),
        ("columns", rule.columns.is_some()),
    ];
    let has = |key: &str| protocol.keys().contains(&key);
    let mut given = picks.iter().map(|(key, value)| (*key, value.is_some())).chain(others);
    if let Some((key, _)) = given.find(|(key, is_given)| *is_given && !has(key)) {
        return Err(format!("a rule of this wire cannot have `{key}`; remove it"));
    } else if has_fields && !has("when") {
        return Err("a rule of this wire cannot have a field of the call; remove it".to_owned());
    } else if let Some((key, _)) = picks.iter().find(|(key, value)| has(key) && value.is_none()) {
        return Err(format!("this rule does not say which calls it is about; add `{key} = \"..\"`"));
    } else if rule.status.is_some_and(|status| !(200..600).contains(&status)) {
        return Err("this rule's `status` is none of HTTP's; write a number from 200 to 599".to_owned());
    } else if rule.identity.is_some() && rule.identities.is_some() {
        return Err("this rule has both `identity` and `identities`; keep `identities` only for a batch".to_owned());
    } else if matches!(rule.applied, Some(Applied::Statuses(_))) && !protocol.has_statuses() {
        return Err("a reply on this wire has no status; let `applied` name a field, such as \"reply.ok\"".to_owned());
    } else if let Some(field) = rule.fields_of_reply().find(|field| field.split('.').next() != Some("reply")) {
        return Err(format!("`applied` and `rejected` are about the reply; write `reply.` for the start of `{field}`"));
    }
    rule.route.as_deref().map_or(Ok(()), |route| split_route(route).map(drop))
}

/// What fills a wire's database.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Value")]
pub enum Schema {
    /// A file of SQL, or a folder of them.
    Path(Text),
    Run(CommandLine),
}

impl TryFrom<Value> for Schema {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match (&value, value.get("run")) {
            (Value::String(path), _) => Ok(Self::Path(Text(path.clone()))),
            (Value::Table(keys), Some(command)) if keys.len() == 1 => {
                CommandLine::try_from(command.clone()).map(Self::Run)
            }
            _ => {
                Err("this is no schema; write the path of a file or a folder, or `{ run = \"alembic upgrade head\" }`")
            }
        }
    }
}
