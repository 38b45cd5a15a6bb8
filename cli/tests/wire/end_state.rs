//! What counts as a write in PostgreSQL, and the files that are a part of the end state.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use crate::clock::{WITH_KEY, job};
use crate::support::{NONE, Project, assert_says, sites};
use crate::throwaways::with_schema;

const ACCOUNTS: &str = "CREATE TABLE accounts (cents int); INSERT INTO accounts VALUES (0)";

#[test]
#[ignore = "needs PostgreSQL"]
fn a_function_that_setup_has_made_writes_whatever_its_caller_looks_like() {
    let function = "CREATE FUNCTION credit() RETURNS int LANGUAGE sql AS 'UPDATE accounts SET cents = cents + 500 RETURNING 1'; \
        CREATE VIEW innocent AS SELECT credit()";
    for query in ["SELECT credit()", "SELECT * FROM innocent"] {
        let project = with_schema(
            ACCOUNTS,
            &format!("sql '{query}'; exit"),
            "setup = 'psql $DB -f setup.sql'\nredeliver_after = '1s'",
        );
        project.write("setup.sql", function);
        let text = project.run(1, "test --faults lost_acknowledgement --max-faults 1");
        assert_says(&text, &["error[state_diverged]", "`accounts.cents` with no fault, and then here: 500, then 1000"]);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_statement_that_changes_no_row_and_a_commit_that_rolls_back_take_no_effect() {
    let failing = "BEGIN; UPDATE accounts SET cents = 1; SELECT 1 / 0; COMMIT;";
    let script = format!(
        "sql 'UPDATE accounts SET cents = 1 WHERE false'; echo '{failing}' | psql -X $DB; sql 'DELETE FROM accounts'"
    );
    let calls = with_schema(ACCOUNTS, &script, "").calls();
    let applied: Vec<_> = calls.iter().filter(|it| it["kind"] == "write" && it["body"] == "applied").cloned().collect();
    assert_eq!(sites(&applied), ["write DELETE accounts"], "{calls:#?}");
}

#[test]
#[ignore = "needs curl and Python"]
fn an_sqlite_file_is_read_as_tables() {
    let credit = |change: &str| {
        let project = job(&format!("python3 credit.py && {WITH_KEY}"), "redeliver_after = '1s'");
        let script = format!(
            "PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS accounts (id PRIMARY KEY, cents, token); \
             INSERT INTO accounts VALUES (7, 500, random()) ON CONFLICT DO UPDATE SET cents = {change}"
        );
        let open = "import os, sqlite3\ndatabase = sqlite3.connect(os.environ['RETRIAL_DIR'] + '/shop.db')";
        project.write("credit.py", &format!("{open}\ndatabase.executescript('{script}')\nos._exit(0)"));
        project
    };
    let text = credit("cents + 500").run(1, "test --faults lost_acknowledgement --max-faults 1");
    assert_says(&text, &["`accounts.cents` with no fault, and then here: 500, then 1000"]);
    assert_eq!(credit("500").findings(0, "lost_acknowledgement"), NONE);
}

#[test]
#[ignore = "needs curl and Python"]
fn no_sqlite_file_hides_another_of_its_family() {
    for doubled in [10_000_001, 10_000_002] {
        let project = job(&format!("python3 credit.py && {WITH_KEY}"), "redeliver_after = '1s'");
        let script = format!(
            "import os, sqlite3\nfor tenant in (10_000_001, 10_000_002):\n    \
             database = sqlite3.connect(os.environ['RETRIAL_DIR'] + f'/tenant-{{tenant}}.db')\n    \
             id = 'NULL' if tenant == {doubled} else 1\n    \
             database.executescript(f'CREATE TABLE IF NOT EXISTS t (id UNIQUE); REPLACE INTO t VALUES ({{id}})')"
        );
        project.write("credit.py", &script);
        assert_says(&project.run(1, "test --faults lost_acknowledgement --max-faults 1"), &["error[state_diverged]"]);
    }
}

#[test]
fn files_are_compared_even_with_no_wire() {
    let findings = |code, script: &str, keys: &str| {
        Project::new(&format!("run = ['sh', '-c', '{script}']\nallow = ['not_searched(sites)']\n{keys}"))
            .findings(code, "duplicate_delivery")
            .len()
    };
    assert_eq!(findings(1, "date >> $RETRIAL_DIR/sent.log", ""), 2);
    assert_eq!(findings(1, "touch $RETRIAL_DIR/$(cat /proc/sys/kernel/random/uuid).eml", ""), 2);
    assert_eq!(findings(1, "cd $RETRIAL_DIR; touch paid; echo 1 >> paid-journal", ""), 2);
    assert_eq!(findings(0, "date > $RETRIAL_DIR/sent.log", ""), 1);
    assert_eq!(findings(0, "date >> $RETRIAL_DIR/sent.log; touch $RETRIAL_DIR/done", "ignore = ['*.log']"), 1);
}
