//! Which findings a target's `allow` accepts, and the line that accepts one more.

use std::sync::Arc;

use crate::model::{Breach, Code, Finding, Site, Subject, TargetOptions, path_ends_with, unseen_route_of};

/// An entry of `allow`.
pub(super) type Allowance<'a> = (Code, Option<&'a str>);

/// Where a target's options are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// In `#[agent_target(..)]`.
    Attribute,
    /// In `retrial.toml`.
    Toml,
}

pub(super) fn is_allowed(options: &TargetOptions, finding: &Finding) -> bool {
    options.allow.iter().any(|allowance| accepts(*allowance, finding))
}

pub(super) fn accepts((code, name): Allowance<'_>, finding: &Finding) -> bool {
    let is_about = |name: &str| {
        let names = |Breach { invariant, clause, .. }: &Breach| {
            path_ends_with(invariant, name) || name == format!("{invariant}: {clause}")
        };
        // A request may be named with the ids that it really has.
        let is_own =
            |own: &String| path_ends_with(own, name) || (code == Code::UnseenWrite && *own == unseen_route_of(name));
        // A condition that stands for harm anywhere has the site of its first story, and is not about that site.
        let is_about_site = finding.stands_for.is_empty() || matches!(finding.subject, Subject::Site(_));
        finding.site.as_ref().is_some_and(|site| is_about_site && (site.is_called(name) || site.makes_effect(name)))
            || finding.breach.as_ref().is_some_and(names)
            || matches!(&finding.subject, Subject::Names(names) if names.iter().any(is_own))
    };
    code == finding.code && name.is_none_or(is_about)
}

/// Hangs and deaths are one finding wherever they happen. One that is allowed at its site must not
/// stand for those at other sites.
pub(super) fn set_allowed_apart(options: &TargetOptions, findings: &mut [Finding]) {
    for finding in findings.iter_mut().filter(|it| it.subject == Subject::Run && is_allowed(options, it)) {
        finding.subject = Subject::AllowedRun;
    }
}

/// The entry that accepts `finding`, and nothing that is about another of the `sites`.
pub(super) fn narrowest<'a>(finding: &'a Finding, sites: &[Arc<Site>]) -> Allowance<'a> {
    let name = match (&finding.subject, &finding.site) {
        (Subject::Names(names), _) => names.first(),
        (Subject::Site(_), Some(site)) => {
            let has_namesake = sites.iter().any(|other| other.path != site.path && other.is_called(&site.name));
            Some(if has_namesake { &site.path } else { &site.name })
        }
        _ => None,
    };
    (finding.code, name.map(String::as_str))
}

impl Syntax {
    /// The option with this one entry, as a user writes it.
    pub(super) fn spell(self, (code, name): Allowance<'_>) -> String {
        let is_word = |word: &str| {
            word.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_')
                && word.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
        };
        let entry = match name {
            Some(name) if self == Self::Attribute && !name.split("::").all(is_word) => format!("{code}({name:?})"),
            Some(name) => format!("{code}({name})"),
            None => code.to_string(),
        };
        match self {
            Self::Attribute => format!("allow = [{entry}]"),
            // JSON's strings are TOML's too.
            Self::Toml => format!("allow = [{}]", serde_json::Value::from(entry)),
        }
    }
}
