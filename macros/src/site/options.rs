//! The options of a site.

use std::time::Duration;

use proc_macro2::{Ident, Span};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::{Error, Expr, LitStr, Result, Token, parenthesized, token};

use self::Kind::{Gate, Read, Task, Write};
use crate::options::{Crate, Given, flag, text, unknown, value};
use crate::{duration, tokens};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Read,
    Write,
    Task,
    Gate,
    Event,
}

impl Kind {
    /// The kinds that wrap a body.
    pub const CALLS: &[Self] = &[Read, Write, Task, Gate];

    pub fn name(self) -> &'static str {
        match self {
            Read => "read",
            Write => "write",
            Task => "task",
            Gate => "gate",
            Self::Event => "event",
        }
    }
}

/// Each option, with the kinds of site that take it.
const OPTIONS: &[(&str, &[Kind])] = &[
    ("identity", &[Write]),
    ("key", &[Write]),
    ("key_ttl", &[Write]),
    ("payload", &[Write]),
    ("identities", &[Write]),
    ("rejected", &[Write]),
    ("applied", &[Write]),
    ("effect", &[Write]),
    ("undoes", &[Write]),
    ("may_repeat", &[Write]),
    ("may_skip", &[Write]),
    ("may_land_late", &[Write]),
    ("eventually_consistent", &[Read]),
    ("usage", &[Read]),
    ("fault", &[Read, Write]),
    ("id", &[Task]),
    ("subject", &[Gate]),
    ("verdict", &[Gate]),
    ("class", &[Read, Write, Task]),
    ("skip", Kind::CALLS),
    ("skip_all", Kind::CALLS),
    ("name", Kind::CALLS),
    ("crate", Kind::CALLS),
];

#[derive(Default)]
pub struct Options {
    pub given: Given,
    /// `identity`, `id` or `subject`.
    pub identity: Option<Expr>,
    pub key: Option<Expr>,
    pub key_ttl: Option<Duration>,
    pub payload: Option<Expr>,
    pub identities: Option<Expr>,
    pub effect: Option<LitStr>,
    pub undoes: Option<LitStr>,
    pub may_repeat: bool,
    pub may_skip: bool,
    pub may_land_late: bool,
    /// `applied`, `rejected`, `fault`, `usage`, `verdict` and `class`, which are called after the body.
    pub functions: Vec<(Ident, Expr)>,
    pub skipped: Vec<Ident>,
    pub skips_result: bool,
    pub skips_all: bool,
    pub name: Option<LitStr>,
    pub krate: Crate,
}

impl Options {
    pub fn is_option(name: &Ident) -> bool {
        // A released program may have a variable of one of these names as its whole expression.
        let is_late = ["payload", "identities", "rejected"].iter().any(|option| name == option);
        !is_late && OPTIONS.iter().any(|(option, _)| name == option)
    }

    /// Reads one option.
    pub fn parse_next(&mut self, kind: Kind, input: ParseStream) -> Result<()> {
        let name = &self.given.next(input)?;
        check_kind(name, kind)?;
        match name.to_string().as_str() {
            "identity" | "id" | "subject" => self.identity = Some(value(input, name, "order.id")?),
            "key" => self.key = Some(value(input, name, "request.key")?),
            "payload" => self.payload = Some(value(input, name, "order.amount")?),
            "identities" => self.identities = Some(value(input, name, "entries.iter().map(|entry| entry.id)")?),
            "key_ttl" => self.key_ttl = Some(key_ttl(&text(input, name, "24h")?)?),
            "effect" => self.effect = Some(text(input, name, "send_mail")?),
            "undoes" => self.undoes = Some(text(input, name, "reserve")?),
            "may_repeat" => self.may_repeat = flag(input, name)?,
            "may_skip" => self.may_skip = flag(input, name)?,
            "may_land_late" => self.may_land_late = flag(input, name)?,
            "eventually_consistent" => _ = flag(input, name)?,
            "skip" => self.parse_skip(input, name)?,
            "skip_all" => (self.skips_all, self.skips_result) = (flag(input, name)?, true),
            "name" => self.name = Some(text(input, name, "commit")?),
            "crate" => self.krate = Crate::parse(input, name)?,
            "fault" => self.functions.push((name.clone(), value(input, name, "|fault| ..")?)),
            _ => self.functions.push((name.clone(), value(input, name, "|out| ..")?)),
        }
        Ok(())
    }

    fn parse_skip(&mut self, input: ParseStream, name: &Ident) -> Result<()> {
        if !input.peek(token::Paren) {
            return Err(Error::new(name.span(), "`skip` takes a list, as in `skip(password, return)`"));
        }
        let names;
        parenthesized!(names in input);
        for name in names.parse_terminated(Ident::parse_any, Token![,])? {
            if name == "return" {
                self.skips_result = true;
            } else {
                self.skipped.push(name);
            }
        }
        Ok(())
    }

    /// Checks the options against each other. `whole` is where a missing one is reported.
    pub fn validate(&self, kind: Kind, whole: Span) -> Result<()> {
        if kind == Gate && self.function("verdict").is_none() {
            return Err(Error::new(whole, "a gate needs `verdict = |out| ..`, which gives a `retrial::Verdict`"));
        }
        if let (Some(ttl), None) = (self.given.span_of("key_ttl"), &self.key) {
            return Err(Error::new(ttl, "`key_ttl` needs a `key = ..` to expire"));
        }
        if let (Some(identity), Some(_)) = (self.given.span_of("identity"), &self.identities) {
            return Err(Error::new(
                identity,
                "a batch has one identity for each entry, in `identities`; remove `identity`",
            ));
        }
        if let (Some(rejected), None) = (self.given.span_of("rejected"), &self.identities) {
            return Err(Error::new(rejected, "`rejected` names entries of a batch, so it needs `identities = ..`"));
        }
        if let (Some(effect), Some(_)) = (self.given.span_of("effect"), &self.undoes) {
            return Err(Error::new(effect, "a write that `undoes` an effect makes none; remove `effect`"));
        }
        Ok(())
    }

    pub fn function(&self, name: &str) -> Option<&Expr> {
        self.functions.iter().find(|(given, _)| given == name).map(|(_, function)| function)
    }

    pub fn eventually_consistent(&self) -> Option<Span> {
        self.given.span_of("eventually_consistent")
    }

    pub fn skips(&self, name: &str) -> bool {
        self.skips_all || self.skipped.iter().any(|skipped| skipped.unraw() == name)
    }

    /// Whether one of the functions that are called after the body mentions `name`.
    pub fn needs_after_body(&self, name: &str) -> bool {
        self.functions.iter().any(|(_, function)| tokens::words(function).contains(name))
    }

    /// Whether any option mentions `name`.
    pub fn mentions(&self, name: &str) -> bool {
        let mut values = [&self.identity, &self.key, &self.payload, &self.identities].into_iter().flatten();
        self.needs_after_body(name) || values.any(|value| tokens::words(&value.to_token_stream()).contains(name))
    }
}

fn check_kind(name: &Ident, kind: Kind) -> Result<()> {
    let Some((_, kinds)) = OPTIONS.iter().find(|(option, _)| name == option) else {
        let known = OPTIONS.iter().filter(|(_, kinds)| kinds.contains(&kind)).map(|(option, _)| *option);
        return Err(unknown(name.span(), "option", &name.to_string(), known));
    };
    if kinds.contains(&kind) {
        return Ok(());
    }
    let remedy = match (name.to_string().as_str(), kind) {
        ("id" | "subject", Write) => "; use `identity`",
        ("identity" | "subject", Task) => "; use `id`",
        ("identity" | "id", Gate) => "; use `subject`",
        (_, Read) if kinds.contains(&Write) => "; if this call changes anything, make it a write",
        _ => "",
    };
    let kinds: Vec<_> = kinds.iter().map(|kind| kind.name()).collect();
    let message = format!("`{name}` is an option of a {}, not of a {}{remedy}", kinds.join(" or a "), kind.name());
    Err(Error::new(name.span(), message))
}

fn key_ttl(text: &LitStr) -> Result<Duration> {
    match duration::parse(text)? {
        Duration::ZERO => {
            Err(Error::new(text.span(), "a key that lasts no time is no key; remove `key` and `key_ttl`"))
        }
        ttl => Ok(ttl),
    }
}
