//! A schema stays inside its own database. All that these tests put at risk is their own.

use retrial_cli::wire::Database;

use crate::postgres::{Role, psql};
use crate::support::assert_says;

/// All that the server knows of the role and the database called `name`.
fn facts(server: &str, name: &str) -> String {
    let sql = "SELECT a, datname, datdba, datacl, datconnlimit, shobj_description(d.oid, 'pg_database'),
        ARRAY(SELECT setconfig::text FROM pg_db_role_setting WHERE setrole = a.oid OR setdatabase = d.oid),
        ARRAY(SELECT roleid FROM pg_auth_members WHERE member = a.oid),
        ARRAY(SELECT name FROM pg_file_settings WHERE name = 'cursor_tuple_fraction')
        FROM pg_authid a, pg_database d WHERE rolname = 'NAME' AND datname = 'NAME'";
    psql(server, &sql.replace("NAME", name))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn what_reaches_beyond_the_database_is_refused() {
    let (role, real) = (Role::superuser("refused"), Role::new("refused_real"));
    real.database("SELECT");
    let before = facts(&role.server, &real.name);
    for (sql, cause) in [
        ("ALTER SYSTEM SET cursor_tuple_fraction = 0.2", "the server's settings"),
        ("CREATE TABLESPACE NAME LOCATION '/nonexistent'", "a tablespace"),
        ("COMMENT ON TABLESPACE pg_default IS 'a'", "the comment on"),
        ("ALTER TABLESPACE pg_default SET (seq_page_cost = 1)", "`pg_tablespace`"),
        ("ALTER ROLE NAME PASSWORD 'other'", "the role `NAME`"),
        ("BEGIN; SAVEPOINT a; ALTER ROLE NAME NOLOGIN; COMMIT", "the role `NAME`"),
        ("GRANT pg_monitor TO NAME", "the members of `pg_monitor`"),
        ("REASSIGN OWNED BY NAME TO CURRENT_USER", "the database `NAME`"),
        ("DO $$ BEGIN EXECUTE 'DROP ' || 'DATABASE NAME'; END $$", "DROP DATABASE cannot"),
        ("DO $$ BEGIN ALTER DATABASE NAME SET work_mem = '1MB'; END $$", "the settings of"),
        ("DO $$ BEGIN ALTER ROLE NAME NOLOGIN; COMMIT; END $$", "the role `NAME`"),
        ("DO 'BEGIN ALTER ROLE NAME NOLOGIN; COMMIT; END'", "invalid transaction termination"),
        ("CREATE FUNCTION f() RETURNS void LANGUAGE sql AS 'ALTER ROLE NAME NOLOGIN'; SELECT f()", "the role `NAME`"),
        ("ALTER DATABASE NAME IS_TEMPLATE true", "the database `retrial_held_"),
        ("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'NAME'", "`pg_terminate_backend`"),
        ("DO $$ BEGIN EXECUTE 'COPY (SELECT 1) TO ''/nonexistent/a'''; END $$", "writes a file"),
    ] {
        let error = Database::create(&role.url(), &sql.replace("NAME", &real.name)).err().expect(sql);
        assert_says(&error.to_string(), &["the schema:1: ", &cause.replace("NAME", &real.name)]);
        assert_eq!(facts(&role.server, &real.name), before, "{sql}");
    }
    let error = Database::create(&real.url(), "ALTER USER CURRENT_USER PASSWORD 'other'").err().unwrap();
    assert_says(&error.to_string(), &["a role's password"]);
    assert_eq!(facts(&role.server, &real.name), before);
    real.drop_database();
    [role, real].into_iter().for_each(Role::assert_left_nothing);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_script_for_the_real_database_fills_the_throwaway_one() {
    let (role, real) = (Role::superuser("reset"), Role::new("reset_real"));
    let url = real.database("CREATE TABLE orders AS SELECT 'real'");
    let before = facts(&role.server, &real.name);
    let script = "DROP DATABASE NAME; DROP ROLE IF EXISTS NAME; CREATE USER NAME PASSWORD 'other';
        CREATE DATABASE NAME OWNER NAME; GRANT ALL ON DATABASE NAME TO NAME; COMMENT ON DATABASE NAME IS 'a';
        ALTER DATABASE NAME SET app.a = 'a'; ALTER ROLE CURRENT_USER SET app.b = 'b'; ALTER ROLE NAME SET app.c = 'c';
        \\connect NAME
        DROP TABLE IF EXISTS orders; CREATE TABLE orders AS SELECT 'own';";
    let query = "SELECT *, current_setting('app.a'), current_setting('app.b') FROM orders";
    for schema in ["'reset.sql'", "{ run = 'psql -X -v ON_ERROR_STOP=1 -f reset.sql' }"] {
        let project = role.asking(&format!("schema = {schema}"), query);
        project.write("reset.sql", &script.replace("NAME", &real.name));
        assert_eq!(project.answer(), "own|a|b");
        project.write("reset.sql", &format!("SELECT;\nALTER ROLE {} NOLOGIN;", real.name));
        assert_says(&project.run(2, "test"), &["reset.sql:2: ", "must stay inside its own database"]);
    }
    let project = role.asking("schema = 'reset.sql'", query);
    project.write("reset.sql", &format!("\\c {url}\nDROP TABLE orders;"));
    assert_says(&project.run(2, "test"), &["reset.sql:1: this connects to a server by its address"]);
    assert_eq!((facts(&role.server, &real.name), psql(&url, "TABLE orders")), (before, "real".to_owned()));
    real.drop_database();
    [role, real].into_iter().for_each(Role::assert_left_nothing);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_schemas_roles_last_as_long_as_its_databases() {
    let role = Role::superuser("roles");
    let schema = "CREATE EXTENSION pgcrypto; CREATE ROLE NAME_app; COMMENT ON ROLE NAME_app IS 'mine';
        DO $$ BEGIN CREATE ROLE NAME_idle; EXCEPTION WHEN duplicate_object THEN NULL; END $$;
        ALTER ROLE NAME_app LOGIN PASSWORD 'a'; GRANT NAME_app TO CURRENT_USER; GRANT pg_monitor TO NAME_app;
        CREATE TABLE a AS SELECT generate_series(1, 3) AS id; GRANT SELECT ON a TO NAME_app;
        ALTER TABLE a ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON a TO NAME_app USING (id = 2);
        SET ROLE NAME_app; ALTER ROLE NAME_app SET work_mem = '1MB';"
        .replace("NAME", &role.name);
    let query = format!("SET ROLE {0}_idle; SET ROLE {0}_app; TABLE a", role.name);
    let left = || psql(&role.server, &format!("SELECT count(*) FROM pg_roles WHERE rolname ~ '^{}_'", role.name));
    let project = role.asking("schema = 'schema.sql'", &query);
    project.write("schema.sql", &schema);
    for _ in 0..2 {
        assert_eq!([project.answer(), left()], ["2", "0"]);
    }
    project.write("schema.sql", &format!("{schema} COMMIT; nonsense"));
    assert_says(&project.run(2, "test"), &["syntax error"]);
    assert_eq!(left(), "0");

    let create = || Database::create(&role.url(), &schema).unwrap();
    let [first, second] =
        std::thread::scope(|scope| [(); 2].map(|()| scope.spawn(create)).map(|it| it.join().unwrap()));
    drop(first);
    assert_eq!(psql(&second.url(), &query), "2");
    drop(second);
    assert_eq!(left(), "0");
    role.assert_left_nothing();
}
