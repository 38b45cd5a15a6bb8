//! Text in which variables are filled in, and commands made of it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::process::Command;

use serde::Deserialize;

/// The variables that are filled in with no braces too, as a shell would.
const BARE: [&str; 2] = ["RETRIAL_DIR", "PORT"];

/// What a scenario adds to the environment. A name with a dot is a part of an address, and is for [`Text`] only.
pub type Variables = BTreeMap<String, String>;

/// Text in which `${NAME}` stands for a variable, and `$${` for `${`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
pub struct Text(pub String);

impl Text {
    /// The text that is filled in to `text` itself.
    pub fn literal(text: &str) -> Self {
        Self(text.replace("${", "$${"))
    }

    /// Fills in `variables` and the environment. An error is the name of a variable that neither has.
    pub fn fill(&self, variables: &Variables) -> Result<String, String> {
        let is_word = |character: char| character.is_ascii_alphanumeric() || character == '_';
        let (mut filled, mut rest) = (String::new(), self.0.as_str());
        while let Some((before, after)) = rest.split_once('$') {
            filled += before;
            let braced = after.strip_prefix('{').and_then(|it| it.split_once('}'));
            let braced = braced.filter(|(name, _)| !name.is_empty() && name.chars().all(|it| is_word(it) || it == '.'));
            let (word, after_word) = after.split_at(after.find(|it| !is_word(it)).unwrap_or(after.len()));
            let value;
            (value, rest) = match (after.strip_prefix("${"), braced, variables.get(word)) {
                (Some(rest), ..) => ("${".to_owned(), rest),
                (_, Some((name, rest)), _) => {
                    (variables.get(name).cloned().or_else(|| std::env::var(name).ok()).ok_or(name)?, rest)
                }
                (.., Some(value)) if BARE.contains(&word) => (value.clone(), after_word),
                _ => ("$".to_owned(), after),
            };
            filled += &value;
        }
        Ok(filled + rest)
    }

    /// Whether it has the variable `name`, or a part of that address.
    pub fn mentions(&self, name: &str) -> bool {
        let text = self.0.replace("$${", "");
        ['}', '.'].iter().any(|end| text.contains(&format!("${{{name}{end}")))
    }

    /// The same as [`Text::fill`], with an error that a report can show.
    pub fn expand(&self, variables: &Variables) -> Result<String, String> {
        self.fill(variables).map_err(|name| format!("the variable `{name}` is not set"))
    }
}

/// Adds a target's `env` to `variables`. An entry may use the others, and under its own name finds what it replaces.
pub fn add_env(env: &BTreeMap<String, Text>, variables: &mut Variables) {
    let mut waiting: Vec<_> = env.iter().collect();
    while !waiting.is_empty() {
        let is_ready = |(name, text): &(_, &Text)| waiting.iter().all(|(it, _)| it == name || !text.mentions(it));
        let (name, text) = waiting.remove(waiting.iter().position(is_ready).unwrap_or(0));
        // A hook has no port while no service is up. It then goes without what is made of it, and without the shell's.
        let value = text.fill(variables).ok().or_else(|| std::env::var_os(name).map(|_| String::new()));
        variables.extend(value.map(|value| (name.clone(), value)));
    }
}

/// A program and its arguments.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct CommandLine(pub Vec<Text>);

impl TryFrom<toml::Value> for CommandLine {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let words = match value {
            toml::Value::String(script) => Some(["sh", "-c", &script].map(|word| Text(word.to_owned())).to_vec()),
            list => list.try_into::<Vec<Text>>().ok().filter(|words| !words.is_empty()),
        };
        words.map(Self).ok_or(
            "this is no command; write a list of strings such as `[\"python3\", \"agent.py\"]`, or one string for the shell",
        )
    }
}

impl CommandLine {
    /// The command, to run in `folder` with `variables`.
    pub fn build(&self, folder: &Path, variables: &Variables) -> Result<Command, String> {
        let words: Vec<String> = self.0.iter().map(|word| word.expand(variables)).collect::<Result<_, _>>()?;
        let program = if words[0].contains('/') { folder.join(&words[0]) } else { words[0].clone().into() };
        let mut command = Command::new(program);
        command.args(&words[1..]).current_dir(folder).envs(variables.iter().filter(|(name, _)| !name.contains('.')));
        Ok(command)
    }
}

impl fmt::Display for CommandLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words: Vec<&str> = self.0.iter().map(|word| word.0.as_str()).collect();
        let shown = words.strip_prefix(&["sh", "-c"]).unwrap_or(&words).join(" ");
        f.write_str(&crate::secrets::excerpt(shown.as_bytes(), 80))
    }
}
