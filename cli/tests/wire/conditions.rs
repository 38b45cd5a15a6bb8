//! What keeps a program from exit 0 although no run has shown an error, and the findings that must not vanish.

use crate::server::CURL;
use crate::support::{NONE, Project, Upstream, assert_says};

/// Adds the line that the help in `report` offers to the project's target.
fn paste_allow(project: &Project, report: &str) {
    let line = report.split('`').find(|part| part.starts_with("allow = [")).unwrap_or_else(|| panic!("{report}"));
    project.write("retrial.toml", &format!("{}\n{line}", project.read("retrial.toml")));
}

#[test]
#[ignore = "needs curl"]
fn a_wire_that_is_never_used_is_a_condition_that_one_pasted_line_settles() {
    let run = format!("run = '{CURL} -H Idempotency-Key:k -d a=1 $MAIL/send'");
    let project = Project::new(&format!("{run}\nhttp.MAIL = {{}}\nhttp.PAYMENTS = {{}}"));
    let search = "test --faults lost_acknowledgement --timeout 60s";
    let report = project.run(1, search);
    assert_says(&report, &["SAFE IF", "condition[not_searched]", "no use for `PAYMENTS`"]);
    paste_allow(&project, &report);
    assert_says(&project.run(0, search), &["assumes:", "a key that has been sent before is ignored"]);

    project.write("retrial.toml", &format!("{}\nhttp.LEDGER = {{}}", project.read("retrial.toml")));
    assert_says(&project.run(1, search), &["no use for `LEDGER`"]);
}

#[test]
#[ignore = "needs curl and Python"]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn work_that_still_waits_for_a_reply_in_the_end_is_a_condition() {
    let silent = "import socket, time; it = socket.create_server(('127.0.0.1', 0)); \
        print(f'http://127.0.0.1:{it.getsockname()[1]}', flush=True); time.sleep(600)";
    let upstream = Upstream::start(&["-c", silent]);
    let project = crate::clock::job(
        &format!("{}; ({CURL} $SLOW/order && pay) >/dev/null 2>&1 &", crate::clock::WITH_KEY),
        &format!("http.SLOW.upstream = '{}'\ntimeout = '8s'", upstream.url),
    );
    assert_says(&project.run(1, "test --max-faults 0"), &["work that waits for a reply from another process"]);
}

#[test]
#[ignore = "slow"]
fn the_flag_for_the_time_limit_wins_even_if_it_gives_the_default() {
    let project = Project::new("run = 'sleep 1.5'\nclock = 'real'\ntimeout = '200ms'\nstate = 'echo 1'");
    assert_says(&project.run(1, "test --max-faults 0"), &["outran the time limit"]);
    assert_says(&project.run(0, "test --max-faults 0 --timeout 10s"), &["1 safe"]);
}

#[test]
fn an_end_state_with_no_call_behind_it_is_not_searched() {
    let project = Project::new("run = 'echo paid > $RETRIAL_DIR/order'\nstate = 'cat $RETRIAL_DIR/order'");
    assert_says(&project.run(1, "test --timeout 60s"), &["SAFE IF", r#"allow = ["not_searched(sites)"]"#]);
}

#[test]
#[ignore = "needs curl"]
fn a_payload_that_changes_when_messages_overtake_each_other_is_reported() {
    let project = Project::new("run = 'sh event.sh'\nmessages = ['created', 'paid']\nhttp.API = {}");
    let script = format!(
        "set -e; pay() {{ {CURL} -H Idempotency-Key:pay -d cents=$1 $API/pay; }}
        if [ $(cat) = created ]; then touch $RETRIAL_DIR/created; exit; fi
        [ -e $RETRIAL_DIR/created ] || pay 0
        pay 500"
    );
    project.write("event.sh", &script);
    // The fake refuses the second payload under the same key, for ever.
    let codes = ["payload_changed", "never_acknowledged"];
    assert_eq!(project.findings(1, "reorder"), codes.map(|code| format!("{code} reorder@message1#1")));
}

#[test]
#[ignore = "needs curl"]
fn settle_gets_faults_and_runs_again_after_one() {
    let send = format!("{CURL} -H Idempotency-Key:k -d a=1 $API/send");
    let relay = |steps: &str| {
        let settle = format!("cd $RETRIAL_DIR; if [ -e outbox ]; then {steps}; fi");
        Project::new(&format!("run = 'touch $RETRIAL_DIR/outbox'\nsettle = '{settle}'\nhttp.API = {{}}"))
    };
    assert_eq!(relay(&format!("{send} && rm outbox")).findings(0, "before_operation_failure,crash"), NONE);
    let hasty = relay(&format!("rm outbox; {send}"));
    assert_eq!(hasty.findings(1, "crash"), ["lost_write crash@POST%20/send#1:before"]);
    assert_eq!(hasty.findings(1, "before_operation_failure"), ["lost_write before_operation_failure@POST%20/send#1"]);
}

#[test]
#[ignore = "needs Python"]
fn a_services_duplicate_that_does_not_come_again_stays_an_error() {
    let message = "messages = [{ route = 'POST /hook', body = { id = 1 } }]";
    let project = Project::new(&format!("serve = py(service.py, 'forgets_once']\n{message}\nhttp.API = {{}}"));
    let report = project.run(1, "test --faults duplicate_delivery --max-faults 1 --timeout 60s");
    assert_says(&report, &["UNSAFE", "error[duplicate_write]", "did not come back"]);
}
