//! Runs a schema in a new database, behind a [`Guard`].

mod layout;
mod psql;
mod script;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_postgres::error::ErrorPosition;

use self::script::Script;
use super::address::read_query;
use super::guard::Guard;
use super::{Database, Server, explain, quoted, roles};
use crate::interrupts::is_interrupted;
use crate::sql::split;
use crate::wire::protocols::address::Address;
use crate::wire::protocols::process::{Output, Process};
use crate::wire::protocols::protocol::Launching;

/// Migrations take longer than a delivery, so they do not get a target's `timeout`.
const TIME_LIMIT: Duration = Duration::from_secs(600);
/// libpq's variables for the parts of an address.
const LIBPQ_PARTS: [&str; 5] = ["PGHOST", "PGPORT", "PGDATABASE", "PGUSER", "PGPASSWORD"];
/// SQL without any of these words neither makes nor needs a role.
const ROLE_WORDS: [&str; 7] = ["role", "user", "group", "grant", "revoke", "owner", "policy"];

/// Gives the command for a database's address, and what must last while it runs.
pub type Prepare<'a> = Box<dyn FnOnce(Address) -> Launching + Send + 'a>;

pub enum Schema<'a> {
    /// Plain SQL.
    Text(&'a str),
    /// Files, and the command `psql`.
    Files(Vec<Script>, Prepare<'a>),
    Command {
        prepare: Prepare<'a>,
        log: &'a Output,
    },
}

impl<'a> Schema<'a> {
    /// The file at `path` within `folder`, or the migrations in the folder there.
    pub fn read(folder: &Path, path: &str, psql: Prepare<'a>) -> Result<Self, String> {
        let scripts = layout::files(&folder.join(path))?.into_iter().map(|file| Script::read(&file, folder));
        Ok(Self::Files(scripts.collect::<Result<_, _>>()?, psql))
    }

    pub(super) async fn run(self, server: &Server, database: &Database) -> Result<(), String> {
        // Text runs for each scenario, so it waits for its turn only if it must.
        let is_role_word = |word: &str| ROLE_WORDS.iter().any(|it| it.eq_ignore_ascii_case(word));
        let needs_turn = match &self {
            Self::Text(text) => text.split(|it: char| !it.is_alphanumeric() && it != '_').any(is_role_word),
            _ => true,
        };
        let run = async {
            let guard = Guard::new(server, database).await?;
            self.run_behind(&guard).await?;
            guard.hold_roles().await
        };
        if needs_turn { roles::in_turn(server, run).await } else { run.await }
    }

    async fn run_behind(self, guard: &Arc<Guard>) -> Result<(), String> {
        match self {
            Self::Text(text) => run_plainly(guard, &Script::of_text(text), "").await,
            Self::Files(scripts, prepare) => {
                let prelude = prelude(&guard.database.address, &scripts);
                if psql::is_installed() {
                    return psql::run(guard, &scripts, prepare, &prelude).await;
                }
                for script in &scripts {
                    if let Some(line) = script.first_psql_line() {
                        return Err(format!("{}:{line}: this needs psql. Install it, and put it on PATH", script.name));
                    }
                    run_plainly(guard, script, &prelude).await?;
                }
                Ok(())
            }
            Self::Command { prepare, log } => {
                let (_listener, address) = guard.listen()?;
                let (command, _kept) = prepare(address.clone()).await?;
                run_command(command, &address, log).await.map_err(|how| {
                    // A tool's last line is often the end of a stack trace.
                    let error = guard.last_error().filter(|error| !how.contains(error));
                    let error = error.map(|error| format!(" (the last error from PostgreSQL: {error})"));
                    format!("the command of `schema` failed: {how}{}", error.unwrap_or_default())
                })
            }
        }
    }
}

/// What each file's session starts with. Prisma's migrations name no schema, and go to the one in `?schema=`.
fn prelude(address: &Address, scripts: &[Script]) -> String {
    let schema = read_query(&address.query).find(|(name, value, _)| *name == "schema" && value != "public");
    let Some(name) = schema.map(|(_, value, _)| quoted(&value)) else { return String::new() };
    let makes_schemas = scripts.iter().any(|script| split(&script.text).any(|words| words.has(&["create", "schema"])));
    let create = if makes_schemas { String::new() } else { format!("CREATE SCHEMA IF NOT EXISTS {name};") };
    format!("{create} SET search_path = {name}, public;")
}

/// Runs SQL that has none of psql's commands.
async fn run_plainly(guard: &Arc<Guard>, script: &Script, prelude: &str) -> Result<(), String> {
    let (client, text) = (guard.log_in().await?, &script.text);
    let failed = |error| format!("{}: {}", script.name, explain(error));
    let [begin, commit] = script.transaction();
    client.batch_execute(&format!("{prelude}{begin}")).await.map_err(failed)?;
    for place in split(text).map(|words| words.place()) {
        let statement = &text[place.clone()];
        if let Err(error) = client.batch_execute(statement).await {
            let position = match error.as_db_error().and_then(|error| error.position()) {
                Some(ErrorPosition::Original(position)) => *position as usize,
                _ => 0,
            };
            let before = text[..place.start].chars().chain(statement.chars().take(position));
            let line = before.filter(|character| *character == '\n').count() + 1;
            return Err(format!("{}:{line}: {}", script.name, explain(error)));
        }
    }
    client.batch_execute(commit).await.map_err(failed)
}

/// Runs `command` to its end. libpq's variables lead to `address` too, so a bare `psql` finds no real database.
async fn run_command(mut command: Command, address: &Address, log: &Output) -> Result<(), String> {
    command.envs(LIBPQ_PARTS.into_iter().zip(address.parts())).env("PGSSLMODE", "disable").stdin(Stdio::null());
    command.env_remove("PGHOSTADDR").env_remove("PGSERVICE");
    let (process, started) = (Process::start(command, None, true, log)?, Instant::now());
    while tokio::time::timeout(Duration::from_millis(50), process.group.ended()).await.is_err() {
        if is_interrupted() {
            return Err("it was interrupted".to_owned());
        }
        if started.elapsed() > TIME_LIMIT {
            let limit = humantime::format_duration(TIME_LIMIT);
            return Err(format!("it has not ended after {limit}. Make the database once, and name it as `template`"));
        }
    }
    process.finish().await
}
