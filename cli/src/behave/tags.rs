//! Tags: choosing scenarios, skipping them by driver, and expecting them to fail.

use std::str::FromStr;

use gherkin::tagexpr::TagOperation;

use super::{Active, Suite, listed, mistake};
use crate::error::Result;
use crate::model::Location;

/// The value of `--tags`.
#[derive(Clone, Debug)]
pub(crate) struct TagExpression(TagOperation);

impl FromStr for TagExpression {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        text.trim().parse().map(Self).map_err(|_| "join tags with `and`, `or`, `not` and parentheses: '@a and not @b'")
    }
}

impl TagExpression {
    pub(super) fn admits(&self, tags: &[Tag]) -> bool {
        holds(&self.0, tags)
    }
}

fn holds(operation: &TagOperation, tags: &[Tag]) -> bool {
    match operation {
        TagOperation::And(left, right) => holds(left, tags) && holds(right, tags),
        TagOperation::Or(left, right) => holds(left, tags) || holds(right, tags),
        TagOperation::Not(inner) => !holds(inner, tags),
        TagOperation::Tag(name) => {
            tags.iter().any(|tag| tag.text == *name || (name == "xfail" && tag.split().0 == name))
        }
    }
}

/// A tag, without its `@`.
#[derive(Clone, Debug)]
pub(super) struct Tag {
    pub text: String,
    pub location: Location,
}

impl Tag {
    /// The word and the value of `word:value`, `word=value` or `word(value)`.
    fn split(&self) -> (&str, &str) {
        let (word, rest) = self.text.split_at(self.text.find([':', '=', '(']).unwrap_or(self.text.len()));
        let value = rest.trim_start_matches([':', '=']);
        let value = value.strip_prefix('(').and_then(|value| value.strip_suffix(')')).unwrap_or(value);
        (word, value.trim_matches(['"', '\'', ' ']))
    }
}

/// What a scenario's tags make of it.
#[derive(Default)]
pub(crate) struct Marks {
    /// Why it does not run.
    pub skipped: Option<String>,
    /// Why it is expected to fail.
    pub xfail: Option<String>,
    pub warnings: Vec<String>,
}

impl Marks {
    pub(super) fn read(tags: &[Tag], active: &Active) -> Result<Self> {
        let mut marks = Self::default();
        for tag in tags {
            match tag.split() {
                ("xfail", "") => {
                    return Err(mistake(&tag.location, "`@xfail` needs a reason", "write `@xfail(why it fails)`"));
                }
                ("xfail", reason) => marks.xfail = Some(reason.to_owned()),
                (word @ ("skip" | "requires"), name) => marks.filter(tag, word == "skip", name, active),
                _ => {}
            }
        }
        Ok(marks)
    }

    fn filter(&mut self, tag: &Tag, skips: bool, name: &str, active: &Active) {
        let (drivers, text) = (&Suite::get().drivers, &tag.text);
        if !drivers.iter().any(|driver| driver.answers_to(name)) {
            let names = drivers.iter().flat_map(|driver| [&driver.name].into_iter().chain(&driver.capabilities));
            let known = listed(names.collect::<std::collections::BTreeSet<_>>());
            self.warnings.push(format!("{}: `@{text}` names no driver or capability; known: {known}", tag.location));
        }
        match active.drivers().find(|driver| driver.answers_to(name)) {
            Some(driver) if skips => self.skipped = Some(format!("`@{text}` applies to {}", driver.title())),
            None if !skips && !name.is_empty() => self.skipped = Some(format!("no active driver meets `@{text}`")),
            _ => {}
        }
    }
}
