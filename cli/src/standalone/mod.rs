//! The `retrial` command: the harness's commands for the targets of a file, and `run` and `init` beside them.

mod init;

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Arg, Args, CommandFactory, FromArgMatches};

use self::init::Init;
use crate::arguments::{Arguments, Command, Outputs, Search, Test};
use crate::back_end;
use crate::commands;
use crate::console;
use crate::error::{Error, Exit, Result};
use crate::secrets;
use crate::wire::config::{FILE_NAME, Source, TargetConfig};
use crate::wire::programs::Programs;
use crate::wire::protocols::address::Address;
use crate::wire::protocols::command_line::{Text, Variables};
use crate::wire::protocols::mcp;

/// Search one program, with no file
#[derive(Debug, Args)]
struct Run {
    /// Give the program an HTTP proxy's address in VARIABLE. With no URL, a recording fake answers
    #[arg(long, value_name = "VARIABLE[=URL]")]
    http: Vec<String>,
    /// Give it a PostgreSQL proxy's address. Each scenario gets a throwaway server, or a database of its own at URL
    #[arg(long, value_name = "VARIABLE[=URL]")]
    postgres: Vec<String>,
    /// Give it a Redis proxy's address. With no URL, each scenario gets a throwaway server
    #[arg(long, value_name = "VARIABLE[=URL]")]
    redis: Vec<String>,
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
    /// Allow upstreams that are not on this machine
    #[arg(long)]
    allow_remote: bool,
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    search: Search,
    /// The program and its arguments. Exit code 0 acknowledges a message
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

/// Runs the `retrial` command, and gives its exit code.
#[doc(hidden)]
#[must_use]
pub fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().collect();
    let own_name = words.first().and_then(|path| Path::new(path).file_name()?.to_str());
    if let Some(port) = own_name.and_then(|name| name.strip_prefix(mcp::RELAY_PREFIX)?.parse().ok()) {
        return ExitCode::from(u8::from(mcp::relay(port).is_err()));
    }
    ExitCode::from(run(words).unwrap_or_else(|error| {
        console::complain(&error);
        Exit::NoVerdict
    }))
}

fn run(mut words: Vec<OsString>) -> Result<Exit> {
    secrets::learn_from_now_on();
    secrets::learn_command(std::process::Command::new("retrial").args(&words));
    let config =
        Arg::new("config").long("config").value_name("FILE").global(true).value_parser(clap::value_parser!(PathBuf));
    let command = Arguments::command().arg(config.help("The file that has the targets [default: retrial.toml]"));
    let command =
        command.subcommand(Run::augment_args(clap::Command::new("run")).about("Search one program, with no file"));
    let command = command.subcommand(Init::augment_args(clap::Command::new("init")));
    // Gherkin's steps are Rust functions, and this binary has none of the user's.
    #[cfg(feature = "behave")]
    let command = command.mut_subcommand("behave", |behave| behave.hide(true));
    // After any flag a command would be taken for a target, but this flag is as natural before it.
    let flag = words.get(1).and_then(|word| word.to_str()).unwrap_or_default();
    let end = 1 + if flag == "--config" { 2 } else { usize::from(flag.starts_with("--config=")) };
    if words.get(end).is_some_and(|word| command.find_subcommand(word).is_some()) {
        words[1..=end].rotate_right(1);
    }
    let matches = command.try_get_matches_from(words).unwrap_or_else(|error| refuse(&error));
    let file = matches.get_one::<PathBuf>("config");
    let arguments = match matches.subcommand() {
        Some(("init", matches)) => return Init::from_arg_matches(matches).unwrap_or_else(|error| error.exit()).run(),
        Some(("run", matches)) => return Run::from_arg_matches(matches).unwrap_or_else(|error| error.exit()).run(),
        Some(("behave", _)) => return Err(Error::new("`behave` needs steps written in Rust", "run it from a harness")),
        _ => Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()),
    };
    if !matches!(arguments.command, Some(Command::Check { .. } | Command::Version)) {
        let flags = file.into_iter().flat_map(|file| ["--config".to_owned(), file.display().to_string()]);
        let source = Source::read(file.map_or(Path::new(FILE_NAME), PathBuf::as_path))?;
        serve(source, [["test".to_owned()].into_iter().chain(flags).collect(), Vec::new()])?;
    }
    commands::run(arguments)
}

/// Ends as clap does, whose errors repeat the word that they are about.
fn refuse(error: &clap::Error) -> ! {
    if let Cow::Owned(text) = secrets::for_output(&error.to_string())
        && error.use_stderr()
    {
        eprint!("{text}");
        std::process::exit(error.exit_code());
    }
    error.exit()
}

/// Has the commands serve the targets of `source`, to which `arguments` lead.
fn serve(source: Source, arguments: [Vec<String>; 2]) -> Result<()> {
    secrets::learn_text(&source.text);
    let programs = Box::leak(Box::new(source)).programs()?;
    programs.iter().for_each(|program| learn_upstreams(&program.config));
    let own_name = std::env::args_os().next().unwrap_or_default();
    programs.iter().map(|program| &*program.name).chain(own_name.to_str()).for_each(secrets::spare);
    back_end::choose(Programs::new(programs, arguments));
    Ok(())
}

/// Has the credentials in a target's addresses hidden from the start.
fn learn_upstreams(config: &TargetConfig) {
    let filled = |text: &Text| text.fill(&Variables::new());
    let http = config.http.values().map(|wire| &wire.upstream).chain(config.mcp.values().map(|wire| &wire.upstream));
    http.flatten().flat_map(filled).for_each(|address| secrets::learn_upstream(&address));
    let postgres = config.postgres.values().map(|wire| (&wire.upstream, "postgres"));
    let stores = postgres.chain(config.redis.values().map(|wire| (&wire.upstream, "redis")));
    for address in
        stores.filter_map(|(text, protocol)| Address::of_upstream(&filled(text.as_ref()?).ok()?, protocol).ok())
    {
        secrets::learn(&serde_json::json!({ "password": address.password }), secrets::Place::Body);
    }
}

impl Run {
    fn run(self) -> Result<Exit> {
        let source =
            Source { name: "the command line".to_owned(), folder: PathBuf::from("."), text: self.configuration()? };
        let lists = [
            ("--http", &self.http),
            ("--postgres", &self.postgres),
            ("--redis", &self.redis),
            ("--mcp", &self.mcp),
            ("--message", &self.message),
        ];
        let flags = lists.into_iter().flat_map(|(flag, values)| values.iter().map(move |value| (flag, value)));
        let flags = flags.chain(self.schema.iter().map(|schema| ("--schema", schema)));
        let flags = flags.flat_map(|(flag, value)| [flag.to_owned(), value.clone()]);
        let switches = [self.allow_remote.then_some("--allow-remote"), self.real_clock.then_some("--real-clock")];
        let before =
            ["run".to_owned()].into_iter().chain(flags).chain(switches.into_iter().flatten().map(str::to_owned));
        serve(source, [before.collect(), ["--".to_owned()].into_iter().chain(self.command).collect()])?;
        let test = Test { targets: Vec::new(), outputs: self.outputs, search: self.search };
        commands::run(Arguments { command: None, test })
    }

    /// The file that says what the flags do.
    fn configuration(&self) -> Result<String> {
        // What JSON writes for a string is a string in TOML too.
        let string = |text: &str| serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f");
        let list =
            |texts: &[String]| texts.iter().map(|it| string(&Text::literal(it).0)).collect::<Vec<_>>().join(", ");
        let is_script = |word: &&String| !word.contains(char::is_whitespace) && Path::new(word).extension().is_some();
        let script = Path::new(self.command.iter().skip(1).find(is_script).unwrap_or(&self.command[0]));
        let name = string(&script.file_stem().unwrap_or_default().to_string_lossy());
        let mut fields =
            vec![format!("run = [{}]", list(&self.command)), format!("allow_remote = {}", self.allow_remote)];
        fields.extend((!self.message.is_empty()).then(|| format!("messages = [{}]", list(&self.message))));
        fields.extend(self.real_clock.then(|| "clock = \"real\"".to_owned()));
        for (kind, flags) in
            [("http", &self.http), ("postgres", &self.postgres), ("redis", &self.redis), ("mcp", &self.mcp)]
        {
            for flag in flags {
                let (variable, upstream) =
                    flag.split_once('=').map_or((&**flag, None), |(name, url)| (name, Some(url)));
                if variable.contains(':') || (upstream.is_none() && kind == "mcp") {
                    let remedy =
                        format!("write `--{kind} VARIABLE=URL`, with the variable from which the program reads it");
                    return Err(Error::new(format!("`--{kind}` needs a variable and an address"), remedy));
                }
                let schema = self.schema.as_deref().filter(|_| kind == "postgres").map(|path| ("schema", path));
                let keys = upstream.map(|url| ("upstream", url)).into_iter().chain(schema);
                let keys: Vec<_> = keys.map(|(key, value)| format!("{key} = {}", string(value))).collect();
                fields.push(format!("{kind}.{} = {{ {} }}", string(variable), keys.join(", ")));
            }
        }
        Ok(format!("target.{name} = {{ {} }}", fields.join(", ")))
    }
}
