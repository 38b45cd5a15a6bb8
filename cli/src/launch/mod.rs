//! Works out how this process was started, so that a rerun command starts it the same way.

mod cargo;

use std::cell::OnceCell;
use std::env;
use std::time::Duration;

pub(crate) use self::cargo::is_test_binary;
use crate::arguments::FLAGS_VARIABLE;
use crate::model::Length;
use crate::text::quoted;

/// The way to start the harness again. The default is that of a command line.
#[derive(Debug, Default)]
pub(crate) struct Launch {
    /// The arguments that lead to a call of `assert_safe`, if the search is one.
    way_to_assertion: Option<Vec<String>>,
    /// Asking cargo takes a moment, so it waits until there is something to rerun.
    command: OnceCell<String>,
}

/// The variables and arguments that run a Gherkin scenario again.
pub(crate) struct Rerun {
    pub variables: Vec<(String, String)>,
    pub words: Vec<String>,
}

impl Launch {
    /// The launch of a test that calls `assert_safe`, and that this binary runs when it gets `arguments`.
    pub fn of_assertion(arguments: Vec<String>) -> Self {
        Self { way_to_assertion: Some(arguments), ..Self::default() }
    }

    /// A command that runs `scenario` of `target`, or with none its whole search, quoted for a POSIX shell.
    pub fn rerun(
        &self,
        target: &str,
        scenario: Option<&str>,
        seed: u64,
        time_limit: Option<Duration>,
        is_strict: bool,
    ) -> String {
        let command = self.command();
        let strict = if is_strict { " --strict" } else { "" };
        let timeout = time_limit.map(|limit| format!(" --timeout {}", Length(limit))).unwrap_or_default();
        let seed = if seed == 0 { String::new() } else { format!(" --seed {seed}") };
        // A scenario's text has neither quotes nor spaces: it escapes them.
        let quote = if self.way_to_assertion.is_some() { "" } else { "'" };
        let scenario = scenario.map(|text| format!(" --scenario {quote}{text}{quote}")).unwrap_or_default();
        match self.way_to_assertion {
            Some(_) => format!("{FLAGS_VARIABLE}='{target}{scenario}{strict}{seed}{timeout}' {command}"),
            None => {
                let spell = |words: Vec<String>| crate::secrets::shell_words(&words);
                let [before, after] = crate::back_end::current().arguments_for(target).map(spell);
                format!("{command}{before}{scenario}{strict}{seed}{timeout}{after}")
            }
        }
    }

    /// A command that starts the harness as `rerun` says, quoted for a POSIX shell.
    pub fn spell(&self, rerun: &Rerun) -> String {
        let variables = rerun.variables.iter().map(|(name, value)| format!("{name}={}", quoted(value)));
        let words = variables.chain([self.command().to_owned()]).chain(rerun.words.iter().map(|word| quoted(word)));
        words.collect::<Vec<_>>().join(" ")
    }

    fn command(&self) -> &str {
        self.command.get_or_init(|| {
            let direct = || vec![env::args_os().next().unwrap_or_default().to_string_lossy().into_owned()];
            let words = cargo::command().unwrap_or_else(direct);
            let words = words.iter().chain(self.way_to_assertion.iter().flatten());
            words.map(|word| quoted(word)).collect::<Vec<_>>().join(" ")
        })
    }
}
