//! The PostgreSQL proxy, between psycopg and the server at `DATABASE_URL`.

use std::process::Command;

use retrial_cli::wire::Database;

use crate::support::{NONE, Project, assert_says};

const SCHEMA: &str = "\u{feff}CREATE TABLE entries (id text NOT NULL); CREATE TABLE accounts AS SELECT 0 AS cents;\r
    CREATE FUNCTION credit() RETURNS void LANGUAGE sql AS 'UPDATE accounts SET cents = cents + 1'";

pub fn psql(url: &str, sql: &str) -> String {
    let output = Command::new("psql").args([url, "-XAtqc", sql]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// A role of the test's own, which logs in with SCRAM. It cannot be dropped while a database of its is left.
pub struct Role {
    pub name: String,
    pub server: String,
}

impl Role {
    pub fn new(name: &str) -> Self {
        let role =
            Self { name: format!("{name}_{}", std::process::id()), server: std::env::var("DATABASE_URL").unwrap() };
        let create = format!("CREATE ROLE {} LOGIN CREATEDB PASSWORD 'hunter2@'", role.name);
        psql(&role.server, &format!("SET password_encryption = 'scram-sha-256'; {create}"));
        role
    }

    pub fn url(&self) -> String {
        format!("postgres://{}:hunter2%40@{}", self.name, self.server.rsplit_once('@').unwrap().1)
    }

    /// One that may do anything.
    pub fn superuser(name: &str) -> Self {
        let role = Self::new(name);
        psql(&role.server, &format!("ALTER ROLE {} SUPERUSER", role.name));
        role
    }

    /// Makes a database that bears its name, runs `sql` there, and gives the address.
    pub fn database(&self, sql: &str) -> String {
        psql(&self.url(), &format!("CREATE DATABASE {}", self.name));
        let url = format!("{}/{}", self.url().rsplit_once('/').unwrap().0, self.name);
        psql(&url, sql);
        url
    }

    pub fn drop_database(&self) {
        psql(&self.server, &format!("DROP DATABASE {}", self.name));
    }

    /// A job that writes the answer to `query.sql` to the file `answer`. Its wire has these `keys`, beside the upstream.
    pub fn asking(&self, keys: &str, query: &str) -> Project {
        let run = "run = 'psql -XAtq -v ON_ERROR_STOP=1 -f query.sql -o answer $DB'";
        let project = Project::new(&format!("{run}\npostgres.DB = {{ upstream = '{}', {keys} }}", self.url()));
        project.write("query.sql", query);
        project
    }

    fn project(&self, run: &str) -> Project {
        let env =
            "env = { HOST = '${DB.host}', DB_PORT = '${DB.port}', LOGIN = '${DB.user}', WORD = '${DB.password}' }";
        let wire = format!("postgres.DB = {{ upstream = '{}', schema = 'schema.sql' }}", self.url());
        let project = Project::new(&format!("run = {run}\n{env}\n{wire}"));
        project.write("schema.sql", SCHEMA);
        project
    }

    pub fn assert_left_nothing(self) {
        psql(&self.server, &format!("DROP ROLE {}", self.name));
    }
}

#[test]
#[ignore = "needs PostgreSQL and psycopg"]
fn every_part_of_the_protocol_passes() {
    let role = Role::new("protocols");
    let project = role.project("py(database.py, 'protocols']");
    let calls: Vec<_> =
        project.calls().iter().map(|it| format!("{} {} {}", it["kind"], it["name"], it["body"])).collect();
    let expected = "write INSERT entries applied, read SELECT entries applied, read SELECT entries applied, \
        write COPY entries applied, read COPY entries applied, write INSERT entries applied, \
        write INSERT entries declined, write SELECT credit applied";
    assert_eq!(calls.join(", ").replace('"', ""), expected);
    assert_says(&project.read("trace.json"), &[r#""entries": 22002"#]);
    role.assert_left_nothing();
}

#[test]
#[ignore = "needs PostgreSQL and psycopg"]
fn a_second_worker_waits_for_a_row_lock() {
    let role = Role::new("locks");
    let race = "state_diverged concurrent_delivery@message1#1,switch@COMMIT%20accounts+entries#1";
    assert_eq!(role.project("py(database.py, 'unlocked']").findings(1, "concurrent_delivery"), [race]);
    let locked = role.project("py(database.py, 'locked']");
    assert_eq!(locked.findings(0, "concurrent_delivery,crash,lost_acknowledgement"), NONE);
    role.assert_left_nothing();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_database_outlives_a_failure_or_ctrl_c() {
    let role = Role::new("failures");
    role.project("'psql $DB -c \"SELECT 1\" && touch ready && psql $DB -c \"SELECT pg_sleep(600)\"'").interrupt();
    let project = role.project("'echo $DB; false'");
    assert!(!project.run(2, "test --json").contains("hunter2"));
    project.write("schema.sql", "CREATE TABEL a");
    assert_says(&project.run(2, "test"), &["schema.sql:1: syntax error"]);
    role.assert_left_nothing();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_of_the_api_lasts_as_long_as_its_value() {
    let role = Role::new("api");
    psql(&role.url(), "CREATE DATABASE retrial_held_0123456789abcdef");
    let [first, second] =
        [1, 2].map(|number| Database::create(&role.url(), &format!("CREATE TABLE a AS SELECT {number}")).unwrap());
    assert_eq!([psql(&first.url(), "TABLE a"), psql(&second.url(), "TABLE a")], ["1", "2"]);
    drop((first, second));
    role.assert_left_nothing();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_copy_has_the_settings_and_grants_of_its_template() {
    let role = Role::superuser("settings");
    let name = &role.name;
    role.database(&format!(
        r#"CREATE SCHEMA "My app"; CREATE TABLE "My app".orders AS SELECT 7 AS id;
        ALTER DATABASE {name} SET search_path = "My app", public; ALTER DATABASE {name} SET app.motto = 'it''s a=b';
        ALTER ROLE {name} IN DATABASE {name} SET timezone = 'Asia/Tokyo'; GRANT CREATE ON DATABASE {name} TO pg_monitor"#
    ));
    let query = "SELECT id, current_setting('app.motto'), current_setting('timezone'), \
        has_database_privilege('pg_monitor', current_database(), 'CREATE') FROM orders";
    assert_eq!(role.asking(&format!("template = '{name}'"), query).answer(), "7|it's a=b|Asia/Tokyo|t");
    role.drop_database();
    role.assert_left_nothing();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn row_level_security_hides_no_row_from_the_state() {
    const TENANTS: &str = "CREATE TABLE orders (tenant text); GRANT ALL ON orders TO PUBLIC; \
        ALTER TABLE orders ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; \
        CREATE POLICY own ON orders USING (tenant = current_setting('app.tenant', true))";
    const INSERT: &str = "SET app.tenant = 'a'; INSERT INTO orders VALUES ('a')";
    let role = Role::new("policies");
    let project = role.asking("schema = 'schema.sql'", INSERT);
    project.write("schema.sql", TENANTS);
    assert_eq!(project.findings(1, "duplicate_delivery"), ["state_diverged duplicate_delivery@message1#1"]);

    role.database("SELECT");
    psql(&format!("{}/{}", role.server.rsplit_once('/').unwrap().0, role.name), TENANTS);
    let of_another_owner = role.asking(&format!("template = '{}'", role.name), INSERT);
    assert_says(&of_another_owner.run(2, "test --timeout 60s"), &["row-level security hides rows of `orders`"]);
    role.drop_database();
    role.assert_left_nothing();
}
