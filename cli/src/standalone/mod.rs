//! The `retrial` command: the harness's commands for the targets of a file, and `run` and `init` beside them.

mod init;
mod run;
mod saved;

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Arg, Args, CommandFactory, FromArgMatches};

use self::init::Init;
use self::run::Run;
use crate::arguments::{Arguments, Command};
use crate::back_end;
use crate::commands;
use crate::console;
use crate::error::{Error, Exit, Result};
use crate::secrets;
use crate::wire::config::{FILE_NAME, Source, TargetConfig};
use crate::wire::programs::Programs;
use crate::wire::protocols::command_line::Variables;
use crate::wire::protocols::mcp;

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
fn serve(source: Source, arguments: [Vec<String>; 2]) -> Result<&'static Programs> {
    secrets::learn_text(&source.text);
    let programs = Box::leak(Box::new(source)).programs()?;
    programs.iter().for_each(|program| learn_upstreams(&program.config));
    let own_name = std::env::args_os().next().unwrap_or_default();
    programs.iter().map(|program| &*program.name).chain(own_name.to_str()).for_each(secrets::spare);
    let programs = Programs::new(programs, arguments);
    back_end::choose(programs);
    Ok(programs)
}

/// Has the credentials in a target's addresses hidden from the start.
fn learn_upstreams(config: &TargetConfig) {
    for wire in config.wires() {
        let Some(Ok(text)) = wire.config.upstream.as_ref().map(|text| text.fill(&Variables::new())) else { continue };
        match wire.upstream().ok().flatten().filter(|address| !address.scheme.starts_with("http")) {
            Some(address) => secrets::learn(&serde_json::json!({ "password": address.password }), secrets::Place::Body),
            None => secrets::learn_upstream(&text),
        }
    }
}
