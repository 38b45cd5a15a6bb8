//! Schemas in the layouts that people have them in.

use std::process::Command;

use retrial_cli::wire::Database;

use crate::postgres::{Role, psql};
use crate::support::{NONE, Project, assert_says};

const ONCE: &str = "INSERT INTO orders (id, cents) VALUES (1, 5) ON CONFLICT (id) DO NOTHING";
const ORDERS: &str = "CREATE TABLE orders (id int, cents int);";
const UNIQUE: &str = "CREATE UNIQUE INDEX one_order ON orders (id);";

fn migrations(role: &Role, query: &str, files: &[(&str, &str)]) -> Project {
    let project = role.asking("schema = 'my db'", query);
    files.iter().for_each(|(name, text)| project.write(&format!("my db/{name}"), text));
    project
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_layout_gives_the_index_that_makes_a_job_safe() {
    let role = Role::new("layouts");
    let goose = format!("\u{feff}-- +goose Up\r\n{ORDERS}{UNIQUE}\r\n-- +goose Down\r\nDROP TABLE orders;\r\n");
    for files in [
        &[("001_init.SQL", ORDERS), ("002_add_cooldown.sql", UNIQUE), ("._001_init.sql", "\0")][..],
        &[("00001_init.sql", &goose)],
        &[("V2__a.sql", ORDERS), ("V10__b.sql", UNIQUE), ("U2__a.sql", "DROP TABLE orders"), ("R__c.sql", ONCE)],
        &[("1.sql", &format!("{ORDERS} CREATE UNIQUE INDEX CONCURRENTLY ON orders (id); VACUUM orders"))],
    ] {
        assert_eq!(migrations(&role, ONCE, files).findings(0, "duplicate_delivery"), NONE, "{files:?}");
    }
    role.assert_left_nothing();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_file_has_psqls_commands_and_a_transaction_if_it_can() {
    let role = Role::new("scripts");
    let files = [
        ("1.sql", "\\set name notes\nCREATE TABLE :name (note text);\n\\ir parts/a.inc\n\\i 'my db/parts/a.inc'"),
        ("parts/a.inc", "INSERT INTO notes VALUES ('included')"),
        ("2.sql", "CREATE TEMP TABLE t ON COMMIT DROP AS SELECT 'temporary'; INSERT INTO notes TABLE t"),
        ("3.sql", "CREATE TYPE mood AS ENUM ('sad')"),
        ("4.sql", "ALTER TYPE mood ADD VALUE 'glad'; INSERT INTO notes SELECT 'glad'::mood"),
        ("5.sql", "BEGIN; SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; DELETE FROM notes; ROLLBACK;"),
        ("6.sql", "CREATE RULE r AS ON UPDATE TO notes DO ALSO (SELECT 1; SELECT 2); INSERT INTO notes VALUES ('é')"),
    ];
    let project = migrations(&role, "SELECT string_agg(note, ' ') FROM notes", &files);
    project.write("my db/7.sql", "DO $$ BEGIN INSERT INTO notes VALUES ('batch'); COMMIT; END $$");
    let latin = b"SET client_encoding = 'LATIN1'; INSERT INTO notes VALUES ('\xfc')";
    std::fs::write(project.path("my db/8.sql"), latin).unwrap();
    assert_eq!(project.answer(), "included included temporary glad é batch ü");
    role.assert_left_nothing();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_dump_has_its_data_and_a_migration_may_follow() {
    let (role, owner) = (Role::superuser("dump"), Role::new("dumped"));
    let source = role.database(&format!(
        "CREATE EXTENSION file_fdw; CREATE TABLE orders (id serial, note text); ALTER TABLE orders OWNER TO {0}; \
         INSERT INTO orders (note) VALUES (E'it''s;\\n-- a\\tb'), (NULL); GRANT SELECT ON orders TO pg_monitor; \
         ALTER DATABASE {1} SET app.region = 'eu'",
        owner.name, role.name
    ));
    let dump = Command::new("pg_dump").args(["--create", "--clean", &source]).output().unwrap();
    role.drop_database();
    let name = owner.name.clone();
    owner.assert_left_nothing();
    let files = [("0_dump.sql", str::from_utf8(&dump.stdout).unwrap()), ("1.sql", "ALTER TABLE orders ADD cents int")];
    let query = "SELECT count(*), max(length(note)), count(cents), current_setting('app.region'), \
        (SELECT tableowner FROM pg_tables WHERE tablename = 'orders') FROM orders";
    assert_eq!(migrations(&role, query, &files).answer(), format!("2|12|0|eu|{name}"));
    assert_eq!(psql(&role.server, &format!("SELECT to_regrole('{name}')")), "");
    role.assert_left_nothing();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_error_names_its_file_and_line() {
    let role = Role::new("errors");
    let deferred = "CREATE TABLE a (id int UNIQUE INITIALLY DEFERRED); INSERT INTO a VALUES (1), (1)";
    for (name, text, error) in [
        ("2.sql", "-- migrate:down\nDROP TABLE a;\n-- migrate:up\nTABLE b;", "my db/2.sql:4: relation \"b\" does not"),
        ("2.sql", "\n\\nonsense", "my db/2.sql:2: invalid command \\nonsense"),
        ("2.sql", deferred, "my db/2.sql: duplicate key"),
        ("sqitch.plan", "", "only Sqitch knows"),
    ] {
        assert_says(&migrations(&role, ONCE, &[("1.sql", ORDERS), (name, text)]).run(2, "test"), &[error]);
    }
    assert_says(&migrations(&role, ONCE, &[("env.py", "")]).run(2, "test"), &["has no `.sql` file", "run ="]);
    let error = Database::create(&role.url(), "SELECT 'é';\nSELECT\n  nothing;").err().unwrap();
    assert_says(&error.to_string(), &["the schema:3: column \"nothing\""]);
    role.assert_left_nothing();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn plain_sql_needs_no_psql() {
    let role = Role::new("plain");
    let project =
        migrations(&role, "TABLE a", &[("1.sql", "CREATE TABLE a AS SELECT 1; CREATE INDEX CONCURRENTLY ON a ((1))")]);
    let path = std::env::var("PATH").unwrap();
    project.write("retrial.toml", &format!("{}\nenv.PATH = '{path}'", project.read("retrial.toml")));
    project.expect(0, project.command("record t --timeout 60s").env("PATH", ""));
    assert_eq!(project.read("answer"), "1\n");
    project.write("my db/2.sql", "\n\\set a 1");
    assert_says(&project.expect(2, project.command("test").env("PATH", "")), &["2.sql:2: this needs psql"]);
    role.assert_left_nothing();
}

#[test]
#[ignore = "needs PostgreSQL and psycopg"]
fn a_schema_may_be_a_command_that_uses_any_part_of_the_protocol() {
    let role = Role::new("command");
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/database.py");
    let project = role.asking("schema = { run = 'sh migrate' }", "SELECT count(*) FROM entries");
    let tables =
        "CREATE TABLE entries (id text NOT NULL); CREATE FUNCTION credit() RETURNS int LANGUAGE sql AS 'SELECT 1'";
    let variables = "HOST=$PGHOST DB_PORT=$PGPORT LOGIN=$PGUSER WORD=$PGPASSWORD";
    project.write("migrate", &format!("psql -X $DB -c \"{tables}\" && {variables} python3 {program} protocols"));
    assert_eq!(project.answer(), "22002");
    project.write("migrate", "psql -X $DB -c 'TABLE missing'; echo the end of a trace; exit 3");
    assert_says(
        &project.run(2, "test"),
        &["`schema` failed: exit code 3", "(the last error from PostgreSQL: relation"],
    );
    project.write("migrate", "touch ready; psql -X $DB -c 'SELECT pg_sleep(600)'");
    project.interrupt();
    role.assert_left_nothing();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_address_keeps_its_driver_and_its_parameters() {
    let role = Role::new("forms");
    let upstream = role.url().replace("postgres://", "postgresql+psycopg://") + "?schema=shop&sslmode=disable";
    let project = Project::new(&format!(
        "run = 'case $DB in postgresql+psycopg://*?schema=shop\\&sslmode=disable) psql -XAtc \"TABLE shop.a\" > answer; esac'
        env = {{ PGHOST = '${{DB.host}}', PGPORT = '${{DB.port}}', PGUSER = '${{DB.user}}', PGPASSWORD = '${{DB.password}}' }}
        postgres.DB = {{ upstream = '{upstream}', schema = 'schema.sql' }}"
    ));
    project.write("schema.sql", "CREATE TABLE a AS SELECT 7");
    assert_eq!(project.answer(), "7");
    role.assert_left_nothing();
}
