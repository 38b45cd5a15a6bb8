//! The options of a target.

use std::time::Duration;

use proc_macro2::{Ident, Literal, Span, TokenStream};
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, ExprLit, Lit, LitStr, Result};

use super::names::{Allowance, Fault};
use crate::options::{Crate, Given, list, separator, switch, text, unknown, value};
use crate::{duration, tokens};

const OPTIONS: &[&str] = &[
    "setup",
    "boot",
    "messages",
    "settle",
    "state",
    "shutdown",
    "invariants",
    "prepare",
    "teardown",
    "faults",
    "skip_faults",
    "max_faults",
    "max_scenarios",
    "jobs",
    "shards",
    "redeliveries",
    "redeliver_after",
    "latency",
    "outage",
    "clock",
    "runtime",
    "order",
    "strict",
    "allow",
    "allow_remote",
    "xfail",
    "scenarios",
    "crate",
];

/// Something that the harness lends to the user's functions.
#[derive(Clone, Copy)]
pub enum Input {
    World,
    Worker,
    Message,
}

impl Input {
    pub fn description(self) -> &'static str {
        match self {
            Self::World => "&World",
            Self::Worker => "&Worker",
            Self::Message => "&Message",
        }
    }
}

/// The value of an option that is plain data.
enum Setting {
    Plain(TokenStream),
    Optional(TokenStream),
    Duration(Duration),
    OptionalDuration(Duration),
    /// A variant of the runtime's `Order`.
    Order(TokenStream),
    Faults(Vec<Fault>),
    Allow(Vec<Allowance>),
}

#[derive(Default)]
pub struct Options {
    pub prepare: Option<Expr>,
    pub setup: Option<Expr>,
    pub boot: Option<Expr>,
    pub messages: Option<Expr>,
    pub settle: Option<Expr>,
    pub state: Option<Expr>,
    pub shutdown: Option<Expr>,
    pub teardown: Option<Expr>,
    pub invariants: Vec<Expr>,
    pub krate: Crate,
    /// Fields of the runtime's `TargetOptions`.
    settings: Vec<(String, Setting)>,
}

impl Parse for Options {
    fn parse(input: ParseStream) -> Result<Self> {
        let (mut options, mut given) = (Self::default(), Given::default());
        while !input.is_empty() {
            options.parse_value(input, &given.next(input)?)?;
            separator(input)?;
        }
        let (only, skipped) = (options.faults("faults"), options.faults("skip_faults"));
        if let Some(fault) = skipped.iter().find(|fault| only.iter().any(|it| it.variant == fault.variant)) {
            return Err(Error::new(
                fault.variant.span(),
                "this fault is in both `faults` and `skip_faults`; remove one",
            ));
        }
        if let (Some(shutdown), None) = (given.span_of("shutdown"), &options.boot) {
            return Err(Error::new(shutdown, "`shutdown` is given the worker that it stops, so it needs `boot = ..`"));
        }
        if let Some(fault) = only.iter().find(|fault| fault.variant == "Shutdown" && options.shutdown.is_none()) {
            return Err(Error::new(
                fault.variant.span(),
                "this fault needs `shutdown = ..`, which asks the worker to stop",
            ));
        }
        Ok(options)
    }
}

impl Options {
    fn parse_value(&mut self, input: ParseStream, name: &Ident) -> Result<()> {
        let function = || value(input, name, "function").map(Some);
        match name.to_string().as_str() {
            "prepare" => self.prepare = function()?,
            "setup" => self.setup = function()?,
            "boot" => self.boot = function()?,
            "settle" => self.settle = function()?,
            "state" => self.state = function()?,
            "shutdown" => self.shutdown = function()?,
            "teardown" => self.teardown = function()?,
            "messages" => self.messages = Some(value(input, name, "[first, second]")?),
            "invariants" => self.invariants = list(input, name, "[first, second]")?,
            "crate" => self.krate = Crate::parse(input, name)?,
            "clock" => self.settings.push(("real_clock".to_owned(), clock(&text(input, name, "real")?)?)),
            "runtime" => {
                self.settings.push(("current_thread".to_owned(), runtime(&text(input, name, "current_thread")?)?));
            }
            other => self.settings.push((other.to_owned(), setting(input, name)?)),
        }
        Ok(())
    }

    fn faults(&self, name: &str) -> &[Fault] {
        match self.settings.iter().find(|(field, _)| field == name) {
            Some((_, Setting::Faults(faults))) => faults,
            _ => &[],
        }
    }

    /// What the target takes, in order.
    pub fn inputs(&self) -> Vec<Input> {
        let declared = [(&self.setup, Input::World), (&self.boot, Input::Worker), (&self.messages, Input::Message)];
        declared.into_iter().filter(|(option, _)| option.is_some()).map(|(_, input)| input).collect()
    }

    /// Assignments to the fields of `TargetOptions` that may differ from its default.
    pub fn settings(&self, private: &TokenStream) -> Vec<TokenStream> {
        let given = self.settings.iter().map(|(field, setting)| {
            let (field, value) = (Ident::new(field, Span::mixed_site()), setting.expand(private));
            emit!(#field = #value)
        });
        let (has_prepare, has_teardown) = (self.prepare.is_some(), self.teardown.is_some());
        given.chain([emit!(has_prepare = #has_prepare), emit!(has_teardown = #has_teardown)]).collect()
    }
}

impl Setting {
    fn expand(&self, private: &TokenStream) -> TokenStream {
        match self {
            Self::Plain(value) => value.clone(),
            Self::Optional(value) => emit!(#private::Some(#value)),
            Self::Order(variant) => emit!(#private::Order::#variant),
            Self::Duration(duration) => duration::expand(*duration, private),
            Self::OptionalDuration(duration) => Self::Optional(duration::expand(*duration, private)).expand(private),
            Self::Faults(faults) => {
                let variants = faults.iter().map(|fault| &fault.variant);
                emit!(#private::FaultSet::of(&[#(#private::FaultKind::#variants),*]))
            }
            Self::Allow(allowances) => {
                let allowances = allowances.iter().map(|allowance| allowance.expand(private));
                emit!(&[#(#allowances),*])
            }
        }
    }
}

fn setting(input: ParseStream, name: &Ident) -> Result<Setting> {
    let small = u64::from(u32::MAX);
    Ok(match name.to_string().as_str() {
        "faults" | "skip_faults" => Setting::Faults(list(input, name, "[timeout, crash]")?),
        "max_faults" => Setting::Plain(number(input, name, 0, small)?),
        "redeliveries" => Setting::Optional(number(input, name, 0, small)?),
        "max_scenarios" => Setting::Plain(number(input, name, 1, u64::MAX)?),
        "shards" => Setting::Plain(number(input, name, 1, small)?),
        "jobs" => Setting::Optional(number(input, name, 1, small)?),
        "redeliver_after" | "latency" => Setting::OptionalDuration(duration::parse(&text(input, name, "2m")?)?),
        "outage" => Setting::Duration(duration::parse(&text(input, name, "2m")?)?),
        "order" => order(&text(input, name, "any")?)?,
        "strict" | "allow_remote" => {
            let is_on = switch(input, name)?;
            Setting::Plain(emit!(#is_on))
        }
        "allow" => Setting::Allow(list(input, name, "[lost_write(send)]")?),
        "xfail" => {
            let reason = text(input, name, "why it is unsafe")?;
            Setting::Optional(emit!(#reason))
        }
        "scenarios" => {
            let scenarios: Vec<LitStr> = list(input, name, "[\"timeout@refund#1\"]")?;
            Setting::Plain(emit!(&[#(#scenarios),*]))
        }
        other => return Err(unknown(name.span(), "option", other, OPTIONS.iter().copied())),
    })
}

fn number(input: ParseStream, name: &Ident, least: u64, most: u64) -> Result<TokenStream> {
    let expr: Expr = value(input, name, "2")?;
    let problem = match tokens::bare_expr(&expr) {
        Expr::Lit(ExprLit { lit: Lit::Int(digits), .. }) => match digits.base10_parse::<u64>() {
            Ok(number) if number < least => format!("must be at least {least}"),
            Ok(number) if number <= most => {
                let number = Literal::u64_unsuffixed(number);
                return Ok(emit!(#number));
            }
            _ => format!("can be at most {most}"),
        },
        _ => format!("takes a whole number, as in `{name} = 2`"),
    };
    Err(Error::new_spanned(expr, format!("`{name}` {problem}")))
}

fn order(text: &LitStr) -> Result<Setting> {
    match text.value().as_str() {
        "any" => Ok(Setting::Order(emit!(Any))),
        "fifo" => Ok(Setting::Order(emit!(Fifo))),
        other => Err(unknown(text.span(), "order", other, ["any", "fifo"].into_iter())),
    }
}

fn clock(text: &LitStr) -> Result<Setting> {
    match text.value().as_str() {
        "real" => Ok(Setting::Plain(emit!(true))),
        "virtual" => Ok(Setting::Plain(emit!(false))),
        other => Err(unknown(text.span(), "clock", other, ["virtual", "real"].into_iter())),
    }
}

fn runtime(text: &LitStr) -> Result<Setting> {
    match text.value().as_str() {
        "current_thread" => Ok(Setting::Plain(emit!(true))),
        "multi_thread" => Ok(Setting::Plain(emit!(false))),
        other => Err(unknown(text.span(), "runtime", other, ["multi_thread", "current_thread"].into_iter())),
    }
}
