//! Has psql run a schema's files, as it knows `\set`, `\i` and the data in a dump.

use std::fmt::Write;
use std::sync::Arc;

use super::script::Script;
use super::{Prepare, run_command};
use crate::wire::protocols::postgres::guard::Guard;
use crate::wire::protocols::postgres::quoted;
use crate::wire::protocols::process::Output;
use crate::wire::protocols::throwaway;

pub fn is_installed() -> bool {
    throwaway::installed(&["psql"], Vec::new()).is_some()
}

/// Runs each of `scripts` in a session of its own, since a dump leaves its session with no `search_path`.
pub async fn run(guard: &Arc<Guard>, scripts: &[Script], prepare: Prepare<'_>, prelude: &str) -> Result<(), String> {
    let unwritable = |error| format!("a temporary file cannot be used: {error}");
    let copies = tempfile::Builder::new().prefix("retrial-").tempdir().map_err(unwritable)?;
    let write = |name: &str, text: &[u8]| std::fs::write(copies.path().join(name), text).map_err(unwritable);
    let (_listener, address) = guard.listen()?;
    let mut all = String::new();
    for (number, script) in scripts.iter().enumerate() {
        let [begin, commit] = script.transaction();
        write(&format!("{number}.sql"), &script.bytes())?;
        write(&format!("{number}.end"), commit.as_bytes())?;
        if number > 0 {
            let _ = writeln!(all, "\\connect - {}", quoted(&address.user));
        }
        let _ = writeln!(all, "\\set ON_ERROR_STOP on\n{prelude}{begin}\n\\ir {number}.sql\n\\ir {number}.end");
    }
    write("all", all.as_bytes())?;

    let ((mut command, _kept), log) = (prepare(address.clone()).await?, Output::default());
    command.args(["--no-psqlrc", "--no-password", "--quiet", "--output=/dev/null", "--file"]);
    command.arg(copies.path().join("all")).env("PGCLIENTENCODING", "UTF8");
    run_command(command, &address, &log).await.map_err(|how| {
        let own = copies.path().file_name().unwrap_or_default().to_string_lossy();
        complaint(&log.text(), &own, scripts).unwrap_or_else(|| format!("psql failed: {how}"))
    })
}

/// psql's last complaint, with the name of the script in place of that of its copy in the folder `copies`.
fn complaint(output: &str, copies: &str, scripts: &[Script]) -> Option<String> {
    let line = output.lines().rev().find_map(|line| line.strip_prefix("psql:"))?;
    let (place, message) = line.split_once(": ")?;
    let message = ["ERROR:", "error:"].iter().find_map(|level| message.strip_prefix(level))?.trim();
    let Some((_, copy)) = place.split_once(&format!("{copies}/")) else { return Some(format!("{place}: {message}")) };
    let (number, rest) = copy.split_once('.')?;
    let name = &scripts.get(number.parse::<usize>().ok()?)?.name;
    Some(format!("{name}{}: {message}", rest.strip_prefix("sql").unwrap_or_default()))
}
