//! The servers that retrial starts by itself, and the rows that it compares there.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use crate::clock::{WITH_KEY, job};
use crate::support::{NONE, Project, assert_says, wait_until};

const POSTGRES: &str = "postgres.DB = { schema = 'schema.sql' }";
const SQL: &str = r#"sql() { psql -XqAt -v ON_ERROR_STOP=1 "$DB" -c "$1"; }"#;

pub fn with_schema(schema: &str, script: &str, keys: &str) -> Project {
    let project = job(&format!("{SQL}\n{script}"), &format!("{POSTGRES}\n{keys}"));
    project.write("schema.sql", schema);
    project
}

#[test]
#[ignore = "needs curl and PostgreSQL"]
fn a_lease_on_the_servers_own_clock_expires() {
    let leased = |pay: &str| {
        let lease = "UPDATE jobs SET until = now() + '5 min' WHERE until < now() RETURNING 1";
        let schema = "CREATE TABLE jobs (until timestamptz); INSERT INTO jobs VALUES ('-infinity')";
        with_schema(schema, &format!(r#"[ -n "$(sql "{lease}")" ] && {pay}"#), "")
    };
    let scenario = "test --scenario crash@POST%20/charges#1:after --max-faults 0";
    assert_says(&leased("pay").run(1, scenario), &["error[duplicate_write]", "2m later"]);
    assert_says(&leased(WITH_KEY).run(0, scenario), &["the end state may differ in `jobs.until`"]);
}

#[test]
#[ignore = "needs curl and PostgreSQL"]
fn rows_are_compared_by_value_less_what_is_new_in_every_run() {
    let schema = "CREATE TABLE accounts (cents int, tries int); INSERT INTO accounts VALUES (0, 0); \
        CREATE TABLE entries (id serial, deposit text UNIQUE, day date DEFAULT current_date, token uuid DEFAULT gen_random_uuid())";
    let credit = |change: &str, keys| {
        let entry = "INSERT INTO entries (deposit) VALUES ('d1') ON CONFLICT DO NOTHING";
        with_schema(schema, &format!(r#"sql "{entry}; UPDATE accounts SET {change}" && {WITH_KEY}"#), keys)
    };
    let text =
        credit("cents = cents + 500, tries = tries + 1", "").run(1, "test --max-faults 1 --faults duplicate_delivery");
    let line = r#"ignore = ["accounts.cents", "accounts.tries"]"#;
    assert_says(
        &text,
        &["error[state_diverged]", "`accounts.cents` with no fault, and then here: 500, then 1000", line],
    );
    let counting = credit("cents = 500, tries = tries + 1", "ignore = ['*.tries']");
    assert_eq!(counting.findings(0, "duplicate_delivery"), NONE);
    counting.run(0, "record t");
    counting.run(0, "replay trace.json");
}

#[test]
fn a_missing_server_is_named_with_what_to_install() {
    let project = Project::new("run = ['/bin/true']\nredis.REDIS = {}");
    let text = project.expect(2, project.command("test").env("PATH", project.path("")));
    assert_says(&text, &["`redis-server`", "apt install redis-server"]);
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn nothing_is_left_after_a_sigkill_as_root_or_as_a_plain_user() {
    for (clock, is_plain) in [("virtual", false), ("real", true), ("virtual", true)] {
        let ids = r#"{ sql 'SELECT pg_backend_pid() UNION SELECT pid FROM pg_stat_activity'; redis-cli -u $REDIS info | sed -n 's/^process_id://p'; } > ids"#;
        let project = with_schema(
            "",
            &format!("{ids}; touch ready; while [ -d tmp ] && kill -0 $PPID; do :; done"),
            &format!("redis.REDIS = {{}}\nclock = '{clock}'"),
        );
        let mut command = project.command("test --timeout 60s");
        if is_plain && rustix::process::geteuid().is_root() {
            fs::copy(command.get_program(), project.path("retrial")).unwrap();
            ["", "tmp"]
                .iter()
                .for_each(|it| fs::set_permissions(project.path(it), PermissionsExt::from_mode(0o777)).unwrap());
            command = Command::new(project.path("retrial"));
            command.args(["test", "--timeout", "60s"]).current_dir(project.path("")).env("TMPDIR", project.path("tmp"));
            command.env("HOME", project.path("")).env_remove("CARGO_MANIFEST_DIR").uid(65_534).gid(65_534);
        }
        let mut search = command.stdout(Stdio::null()).spawn().unwrap();
        wait_until(|| project.path("ready").exists());
        search.kill().and_then(|()| search.wait()).unwrap();
        project.assert_ended();
        wait_until(|| fs::read_dir(project.path("tmp")).unwrap().count() == 0);
    }
}
