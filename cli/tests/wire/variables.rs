//! No command finds a wire's real address under that wire's name.

use std::os::unix::fs::PermissionsExt;

use crate::postgres::{Role, psql};
use crate::support::{Project, assert_says};

const REAL: &str = "http://127.0.0.1:1/real";

#[test]
fn every_command_has_a_proxy_in_place_of_the_shells_value() {
    let show = |name| format!("'echo {name} $API ${{API}} $TOOLS $ALIAS $COPY $WITH_PORT >> seen'");
    let hooks = ["prepare", "setup", "settle", "state", "teardown"].map(|hook| format!("{hook} = {}\n", show(hook)));
    let project = Project::new(&format!(
        "run = '$TOOLS < /dev/null; $TOOLS & until grep -q server seen; do sleep 0.1; done'
        env = {{ ALIAS = '${{COPY}}', COPY = '${{API}}', WITH_PORT = '${{API}}?${{PORT}}' }}
        http.API = {{}}
        mcp.TOOLS.serve = ['${{TOOLS}}', '${{API}}']
        {}",
        hooks.concat()
    ));
    project.write("real", "#!/bin/sh\necho server $1 $API $TOOLS $ALIAS $COPY >> seen");
    std::fs::set_permissions(project.path("real"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = project.command("record t --timeout 60s");
    command
        .envs(["API", "ALIAS", "COPY", "WITH_PORT"].map(|name| (name, REAL)))
        .env("TOOLS", "./real")
        .env_remove("PORT");
    project.expect(0, &mut command);
    let seen = project.read("seen");
    assert_says(&seen, &["prepare", "setup", "server", "settle", "state", "teardown"]);
    assert!(
        seen.lines().all(|line| line.matches("http://127.0.0.1:").count() == 4 && !line.contains("real")),
        "{seen}"
    );
}

#[test]
fn env_cannot_lead_around_a_wire() {
    let project = Project::new(&format!("run = 'true'\nhttp.API = {{}}\nenv.API = '{REAL}'"));
    assert_says(&project.run(2, "test"), &["`env` sets `API`, which leads around its wire"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn prepare_gets_a_database_of_its_own() {
    let role = Role::new("prepare");
    let real = role.database("CREATE TABLE orders AS SELECT 'real'");
    let project = Project::new(
        "run = 'psql -XAt $DB -c \"TABLE orders\" > answer'
        prepare = 'psql -X $DB -c \"TRUNCATE orders\" && psql -X ${DB} -f reset.sql'
        postgres.DB = { upstream = '${DB}', schema = 'schema.sql' }",
    );
    project.write("schema.sql", "CREATE TABLE orders AS SELECT 'own'");
    project.write("reset.sql", &format!("DROP TABLE orders; DROP DATABASE {}", role.name));
    project.expect(0, project.command("record t --timeout 60s").env("DB", &real));
    assert_eq!([project.read("answer").trim(), &psql(&real, "TABLE orders")], ["own", "real"]);
    role.drop_database();
    role.assert_left_nothing();
}

#[test]
#[ignore = "needs PostgreSQL and Python"]
fn prepare_may_start_the_server_and_write_the_schema() {
    let role = Role::new("starts");
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let url = role.url();
    let server_port = url.rsplit([':', '/']).nth(1).unwrap();
    let project = Project::new(&format!(
        "run = 'psql -XAt $DB -c \"TABLE orders\" > answer'
        prepare = 'sh prepare'
        postgres.DB = {{ upstream = '{}', schema = 'schema.sql' }}",
        url.replace(&format!(":{server_port}/"), &format!(":{port}/"))
    ));
    let forward = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/forward.py");
    let prepare = format!(
        "pg_isready -d $DB && exit 1
        python3 {forward} {port} {server_port} &
        until psql -X $DB -c SELECT; do sleep 0.1; done
        echo 'CREATE TABLE orders AS SELECT 7' > schema.sql"
    );
    project.write("prepare", &prepare);
    assert_eq!(project.answer(), "7");
    role.assert_left_nothing();
}
