//! `retrial.toml`: reads it, and refuses what cannot work before anything runs.

mod checks;
mod target;
#[cfg(test)]
mod tests;
mod wire;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::Spanned;

pub(crate) use self::target::{Message, TargetConfig, WireOptions};
pub(crate) use self::wire::NamedWire;
use crate::error::{Error, Result};
use crate::files::decode_text;
use crate::model::Location;

pub(crate) const FILE_NAME: &str = "retrial.toml";

/// The text of a configuration, and where it came from.
#[derive(Debug)]
pub(crate) struct Source {
    /// What a message calls it.
    pub name: String,
    /// What its paths and commands are relative to.
    pub folder: PathBuf,
    pub text: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    target: BTreeMap<Spanned<String>, TargetConfig>,
}

/// One target of a configuration.
#[derive(Debug)]
pub(crate) struct Program {
    pub name: String,
    pub location: Location,
    pub source: &'static Source,
    pub config: TargetConfig,
    pub messages: Vec<Message>,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let remedy = "`retrial init` writes one, `--config FILE` names another, and `retrial run` needs none";
        let unreadable = |error| Error::new(format!("`{name}` cannot be read: {error}"), remedy);
        let bytes = std::fs::read(path).map_err(unreadable)?;
        let folder = std::path::absolute(path).map_err(unreadable)?.parent().map(Path::to_owned).unwrap_or_default();
        let text =
            decode_text(&bytes).ok_or_else(|| Error::new(format!("`{name}` is not text"), "save it as UTF-8"))?;
        Ok(Self { name, folder, text: text.replace("\r\n", "\n") })
    }

    pub fn locate(&self, span: Range<usize>) -> Location {
        let before = self.text.as_bytes().get(..span.start).unwrap_or_default();
        Location { file: self.name.clone(), line: before.iter().filter(|byte| **byte == b'\n').count() as u32 + 1 }
    }

    /// The targets, by name.
    pub fn programs(&'static self) -> Result<Vec<Program>> {
        let file: File = toml::from_str(&self.text)
            .map_err(|error| misread(&self.locate(error.span().unwrap_or_default()), error.message()))?;
        if file.target.is_empty() {
            let remedy = "add one, such as `[target.checkout]` with `run = [\"python3\", \"agent.py\"]`";
            return Err(Error::new(format!("`{}` has no target", self.name), remedy));
        }
        file.target.into_iter().map(|(name, config)| self.program(name, config)).collect()
    }

    fn program(&'static self, name: Spanned<String>, config: TargetConfig) -> Result<Program> {
        let location = self.locate(name.span());
        let read = |message: &Spanned<toml::Value>| {
            Message::read(message.get_ref(), config.lasting().is_some())
                .map_err(|cause| misread(&self.locate(message.span()), &cause))
        };
        let messages = match &config.messages {
            Some(messages) => messages.iter().map(read).collect::<Result<_>>()?,
            None => Vec::from_iter(config.run.as_ref().map(|_| Message::default())),
        };
        let program = Program { name: name.into_inner(), location, source: self, config, messages };
        program.check_shape().map(|()| program)
    }
}

fn mistake(location: &Location, cause: &str, remedy: impl Into<String>) -> Error {
    Error::new(format!("{location}: {cause}"), remedy)
}

/// An error for what the parser said. Our own parsers put their remedy after a semicolon.
fn misread(location: &Location, message: &str) -> Error {
    let message = message.trim();
    // serde quotes the unknown word, and then all that it knows.
    let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    let noun =
        [("unknown field", "key"), ("unknown variant", "value")].into_iter().find(|it| message.starts_with(it.0));
    match (noun, quoted.split_first(), message.split_once("; ")) {
        (Some((_, noun)), Some((word, known)), _) => {
            mistake(location, &format!("unknown {noun} `{word}`"), crate::text::near(word, known.iter().copied()))
        }
        _ if message.ends_with("map, expected a sequence") => {
            mistake(location, "this must be a list", "give each of its tables double brackets, as in `[[..sites]]`")
        }
        (.., Some((cause, remedy))) => mistake(location, cause, remedy),
        _ => mistake(location, message, "correct that line"),
    }
}
