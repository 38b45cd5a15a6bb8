//! An entry of `sites`: which calls it is about, and what it says of them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;

use super::content::{Content, Outline};
use super::length::Length;

const ROOTS: [&str; 6] = ["body", "header", "query", "path", "arguments", "reply"];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Rule {
    pub route: Option<String>,
    pub tool: Option<String>,
    pub table: Option<String>,
    pub command: Option<String>,
    pub when: BTreeMap<Selector, String>,
    pub name: Option<String>,
    pub kind: Option<Kind>,
    pub identity: Option<Selector>,
    pub identities: Option<Selector>,
    pub rejected: Option<Selector>,
    pub key: Option<Selector>,
    pub key_ttl: Option<Length>,
    pub payload: Option<Selector>,
    pub applied: Option<Applied>,
    pub effect: Option<String>,
    pub undoes: Option<String>,
    pub may_repeat: Option<bool>,
    pub may_skip: Option<bool>,
    pub may_land_late: bool,
    pub eventually_consistent: bool,
    pub skip: Vec<Part>,
    pub skip_all: bool,
    pub reply: Option<toml::Value>,
    pub status: Option<u16>,
    pub columns: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Read,
    Write,
}

/// What `skip` can keep out of traces.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Path,
    Query,
    Body,
    Arguments,
    Return,
}

/// How a reply says that its request took effect.
#[derive(Clone, Debug, Deserialize)]
#[serde(
    untagged,
    expecting = "this cannot say what is applied; write a list of statuses, or a field such as \"reply.ok\""
)]
pub enum Applied {
    Statuses(Vec<u16>),
    Field(Selector),
}

/// What fields are looked up in: each root that a call has, with its content.
pub type Facts = BTreeMap<&'static str, Content>;

/// One or more fields of a call, such as `body.order.id`.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "toml::Value")]
pub struct Selector(pub Vec<String>);

impl Rule {
    /// Whether it says that the call is a write, if it says.
    pub fn is_write(&self) -> Option<bool> {
        let has_effect = self.identity.is_some() || self.identities.is_some() || self.effect.is_some();
        self.kind.map(|kind| kind == Kind::Write).or(has_effect.then_some(true))
    }

    /// Whether it keeps the argument with this name, or `return`, out of traces.
    pub fn skips(&self, name: &str) -> bool {
        self.skip_all || self.skip.iter().any(|part| format!("{part:?}").eq_ignore_ascii_case(name))
    }

    /// The fields that it looks up in a reply, which must then be read to its end.
    pub fn fields_of_reply(&self) -> impl Iterator<Item = &String> {
        let applied = if let Some(Applied::Field(field)) = &self.applied { Some(field) } else { None };
        applied.into_iter().chain(&self.rejected).flat_map(|selector| &selector.0)
    }

    /// Whether it has such a field.
    pub fn reads_reply(&self) -> bool {
        self.fields_of_reply().next().is_some()
    }

    /// Whether a call with these `facts` is as `when` asks. An error says which field that depends on cannot be read.
    pub fn holds_for(&self, facts: &Facts) -> Result<bool, String> {
        let is_equal =
            |found: Json, wanted: &String| found.as_str().map_or_else(|| found.to_string(), str::to_owned) == *wanted;
        let mut holds = Ok(true);
        for (field, wanted) in &self.when {
            match field.select(facts).map(|found| found.is_some_and(|found| is_equal(found, wanted))) {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(cause) => holds = Err(cause),
            }
        }
        holds
    }
}

impl TryFrom<toml::Value> for Selector {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let fields = value.as_str().map(|field| vec![field.to_owned()]).or_else(|| value.clone().try_into().ok());
        let has_root = |field: &String| ROOTS.contains(&field.split('.').next().unwrap_or_default());
        fields.filter(|fields| !fields.is_empty() && fields.iter().all(has_root)).map(Self).ok_or_else(|| {
            format!(
                "{value:?} names no field; start with `body.`, `header.`, `query.`, `path.`, `arguments.` or `reply.`",
                value = value.as_str().unwrap_or("this")
            )
        })
    }
}

impl Selector {
    /// The field's value among `facts`, or a list of them if there are several. None if one is missing.
    /// An error says which one cannot be read, and why.
    pub fn select(&self, facts: &Facts) -> Result<Option<Json>, String> {
        let one = |field: &String| Ok(look_up(facts, field, Content::field)?.map(|found| found.json));
        match self.0.as_slice() {
            [only] => one(only),
            several => several.iter().map(one).collect::<Result<Vec<_>, String>>().map(|all| all.into_iter().collect()),
        }
    }

    /// The same for the entries of a batch, of which none may be left out.
    pub fn entries(&self, facts: &Facts) -> Result<Option<Vec<Json>>, String> {
        let found = match self.0.as_slice() {
            [only] => match look_up(facts, only, Content::list)? {
                Some(list) if list.is_digest => return Err(format!("`{only}`, but that has too many entries to keep")),
                found => found.map(|found| found.json),
            },
            _ => self.select(facts)?,
        };
        Ok(found.map(|found| if let Json::Array(items) = found { items } else { vec![found] }))
    }
}

fn look_up<'a>(
    facts: &'a Facts,
    field: &str,
    read: impl Fn(&'a Content, &str) -> Result<Option<Outline>, &'a str>,
) -> Result<Option<Outline>, String> {
    let (root, path) = field.split_once('.').unwrap_or((field, ""));
    let path = if root == "header" { path.to_lowercase() } else { path.to_owned() };
    let found = facts.get(root).map_or(Ok(None), |content| read(content, &path));
    found.map_err(|why| format!("`{field}`, but the {} {why}", if root == "reply" { root } else { "request's body" }))
}

/// The method and the path of `POST /v1/charges`.
pub fn split_route(route: &str) -> Result<(&str, &str), String> {
    let parts = route.trim().split_once(' ').map(|(method, path)| (method, path.trim_start()));
    let is_method = |method: &str| method.bytes().all(|byte| byte.is_ascii_uppercase());
    parts.filter(|(method, path)| is_method(method) && path.starts_with('/')).ok_or_else(|| {
        format!("`{route}` is no route; write a method in capitals and a path, such as \"POST /v1/charges\"")
    })
}
