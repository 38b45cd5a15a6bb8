//! `retrial run`: searches one program, whose target is made of the flags.

use std::path::{Path, PathBuf};

use clap::Parser;

use super::init::create;
use super::saved::{self, key, string};
use super::serve;
use crate::arguments::{Arguments, Outputs, Search, Test};
use crate::error::{Error, Exit, Result};
use crate::wire::config::{FILE_NAME, Source};
use crate::wire::protocols::command_line::Text;
use crate::{commands, console};

/// Search one program, with no file
#[derive(Debug, Parser)]
pub(super) struct Run {
    /// Give the program an HTTP proxy's address in VARIABLE. With no URL, a recording fake answers
    #[arg(long, value_name = "VARIABLE[=URL]")]
    http: Vec<String>,
    /// Give it a PostgreSQL proxy's address. Each scenario gets a throwaway server, or a database of its own at URL
    #[arg(long, value_name = "VARIABLE[=URL]")]
    postgres: Vec<String>,
    /// Give it a Redis proxy's address. With no URL, each scenario gets a throwaway server
    #[arg(long, value_name = "VARIABLE[=URL]")]
    redis: Vec<String>,
    /// Give it an SMTP proxy's address. With no URL, a fake takes the mails
    #[arg(long, value_name = "VARIABLE[=URL]")]
    smtp: Vec<String>,
    /// The SQL that each of those databases starts with: a file, or a folder of them
    #[arg(long, value_name = "PATH", requires = "postgres")]
    schema: Option<String>,
    /// Give it the address of a proxy for an MCP server
    #[arg(long, value_name = "VARIABLE=URL")]
    mcp: Vec<String>,
    /// A message for its standard input. Repeat this for several [default: one that is empty]
    #[arg(long, value_name = "TEXT")]
    message: Vec<String>,
    /// Wait in real time, rather than moving the program's clock
    #[arg(long)]
    real_clock: bool,
    /// Let it reach other machines, where its writes are then repeated for real
    #[arg(long)]
    allow_remote: bool,
    /// Write a retrial.toml for the program and for what it has connected to
    #[arg(long)]
    save: bool,
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    search: Search,
    /// The program and its arguments. Exit code 0 acknowledges a message
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

impl Run {
    /// The one that runs `command` with no fault, only in order to save what it connects to.
    pub fn to_save(command: &[String]) -> Self {
        let flags = ["run", "--save", "--max-faults", "0", "--"].map(str::to_owned);
        Self::parse_from(flags.iter().chain(command))
    }

    fn wires(&self) -> [(&'static str, &Vec<String>); 5] {
        [
            ("http", &self.http),
            ("postgres", &self.postgres),
            ("redis", &self.redis),
            ("smtp", &self.smtp),
            ("mcp", &self.mcp),
        ]
    }

    pub fn run(self) -> Result<Exit> {
        if self.save && Path::new(FILE_NAME).exists() {
            return Err(super::init::already_exists(FILE_NAME));
        }
        let (target, text) = (self.target(), self.configuration()?);
        let source = Source { name: "the command line".to_owned(), folder: PathBuf::from("."), text: text.clone() };
        let lists = self.wires().into_iter().chain([("message", &self.message)]);
        let flags = lists.flat_map(|(flag, values)| values.iter().map(move |value| (flag, value)));
        let flags = flags.chain(self.schema.iter().map(|schema| ("schema", schema)));
        let flags = flags.flat_map(|(flag, value)| [format!("--{flag}"), value.clone()]);
        let switches = [self.allow_remote.then_some("--allow-remote"), self.real_clock.then_some("--real-clock")];
        let before =
            ["run".to_owned()].into_iter().chain(flags).chain(switches.into_iter().flatten().map(str::to_owned));
        let programs = serve(source, [before.collect(), ["--".to_owned()].into_iter().chain(self.command).collect()])?;
        let test = Test { targets: Vec::new(), outputs: self.outputs, search: self.search };
        let exit = commands::run(Arguments { command: None, test })?;
        if self.save {
            create(FILE_NAME, &saved::file(&target, &text, programs))?;
            console::tell(&format!("Wrote {FILE_NAME}. Edit it, and then run: retrial test"));
        }
        Ok(exit)
    }

    /// The name of its table.
    fn target(&self) -> String {
        let is_script = |word: &&String| !word.contains(char::is_whitespace) && Path::new(word).extension().is_some();
        let script = Path::new(self.command.iter().skip(1).find(is_script).unwrap_or(&self.command[0]));
        format!("target.{}", key(&script.file_stem().unwrap_or_default().to_string_lossy()))
    }

    /// The file that says what the flags do.
    fn configuration(&self) -> Result<String> {
        let list =
            |texts: &[String]| texts.iter().map(|it| string(&Text::literal(it).0)).collect::<Vec<_>>().join(", ");
        let mut lines = vec![format!("[{}]", self.target()), format!("run = [{}]", list(&self.command))];
        lines.extend((!self.message.is_empty()).then(|| format!("messages = [{}]", list(&self.message))));
        lines.extend(self.allow_remote.then(|| "allow_remote = true".to_owned()));
        lines.extend(self.real_clock.then(|| "clock = \"real\"".to_owned()));
        for (kind, flag) in
            self.wires().into_iter().flat_map(|(kind, flags)| flags.iter().map(move |flag| (kind, flag)))
        {
            let (variable, upstream) = flag.split_once('=').map_or((&**flag, None), |(name, url)| (name, Some(url)));
            if variable.contains("://") || (upstream.is_none() && kind == "mcp") {
                let remedy =
                    format!("write `--{kind} VARIABLE=URL`, with the variable from which the program reads it");
                return Err(Error::new(format!("`--{kind}` needs a variable and an address"), remedy));
            }
            let schema = self.schema.as_deref().filter(|_| kind == "postgres").map(|path| ("schema", path));
            lines.push(format!("\n[{}.{kind}.{}]", self.target(), key(variable)));
            let keys = upstream.map(|url| ("upstream", url)).into_iter().chain(schema);
            lines.extend(keys.map(|(key, value)| format!("{key} = {}", string(value))));
        }
        Ok(lines.join("\n") + "\n")
    }
}
