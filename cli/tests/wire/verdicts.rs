//! Jobs and services, each buggy form beside its fix.

use crate::support::{NONE, Project, assert_says};

const RULE: &str =
    "[[target.t.http.API.sites]]\nroute = 'POST /charges'\nidentity = 'body.order'\nreply = '{\"id\": \"ch_1\"}'";

fn job(mode: &str, keys: &str) -> Project {
    Project::new(&format!("run = py(job.py, '{mode}']\nmessages = ['order-1']\n{keys}\n{RULE}"))
}

fn service(mode: &str) -> Project {
    let message = "messages = [{ route = 'POST /hook', body = { id = 1 } }]";
    Project::new(&format!("serve = py(service.py, '{mode}']\n{message}\nquiet = '1s'\nhttp.API = {{}}"))
}

#[test]
#[ignore = "needs Python"]
fn a_job_with_a_key_survives_every_fault() {
    let faults = "before_operation_failure,lost_acknowledgement,crash,latency,bad_status,outage,shutdown";
    assert_eq!(job("key", "").findings(0, &format!("{faults},duplicate_delivery,concurrent_delivery")), NONE);
}

#[test]
#[ignore = "needs Python"]
fn a_kill_runs_no_finally_and_leaves_the_folder() {
    let project = job("check", "");
    assert_eq!(project.findings(0, "lost_acknowledgement,duplicate_delivery"), NONE);
    assert_eq!(project.findings(1, "crash"), ["duplicate_write crash@POST%20/charges#1:after"]);
    assert_eq!(project.findings(1, "bad_status"), ["lost_write bad_status@POST%20/charges#1=503"]);
}

#[test]
#[ignore = "needs curl"]
fn a_write_that_redirects_to_its_result_has_taken_effect() {
    for (status, code) in [(302, 1), (303, 1), (307, 0)] {
        let rule = format!("http.API.sites = [{{ route = 'POST /form', status = {status} }}]");
        let project = Project::new(&format!("run = 'curl -sS --noproxy 127.0.0.1 -d a=1 $API/form'\n{rule}"));
        project.run(code, "test --faults lost_acknowledgement --timeout 60s");
    }
}

#[test]
#[ignore = "needs Python"]
fn two_processes_race() {
    let race = "duplicate_write concurrent_delivery@message1#1,switch@POST%20/charges#1";
    assert_eq!(job("check", "").findings(1, "concurrent_delivery"), [race]);
}

#[test]
#[ignore = "needs Python"]
fn a_shutdown_is_a_real_signal() {
    assert_eq!(job("graceful", "").findings(1, "shutdown"), ["lost_write shutdown@GET%20/prices#1"]);
}

#[test]
#[ignore = "needs Python"]
fn a_key_expires_with_no_real_wait() {
    let project = job("key", "");
    project.write("retrial.toml", &(project.read("retrial.toml") + "\nkey_ttl = '24h'"));
    let scenario = "test --timeout 60s --scenario duplicate_delivery@message1#1,late_redelivery@message1#1";
    assert_says(&project.run(1, scenario), &["the callee had forgotten the key"]);
}

#[test]
#[ignore = "needs Python"]
fn hooks_run_in_order_and_judge_the_end() {
    let hooks =
        ["prepare", "setup", "settle", "teardown"].map(|hook| format!("{hook} = 'echo {hook} >> log'\n")).concat();
    let judges = "state = 'grep -c setup log >/dev/null; ls $RETRIAL_DIR'\ninvariants = ['grep -q charges $RETRIAL_TRACE', 'echo no; false']";
    let project = job("key", &format!("{hooks}{judges}"));
    let text = project.run(1, "test --max-faults 0 --timeout 60s");
    assert_says(&text, &["grep -q charges $RETRIAL_TRACE: pass", "does not hold: exit code 1: no"]);
    assert!(project.read("log").starts_with("prepare\nsetup\nsettle\nteardown\nsetup\n"));
}

#[test]
#[ignore = "needs Python"]
fn a_service_loses_its_memory_and_does_not_share_it() {
    let project = service("memory");
    assert_eq!(project.findings(0, "duplicate_delivery"), NONE);
    assert_eq!(project.findings(1, "crash"), ["duplicate_write crash@POST%20/charges#1:after"]);
    assert_eq!(project.findings(1, "concurrent_delivery"), ["duplicate_write concurrent_delivery@message1#1"]);
    assert_eq!(service("key").findings(0, "crash,concurrent_delivery,shutdown"), NONE);
}

#[test]
#[ignore = "needs Python"]
fn background_work_is_waited_for() {
    assert_eq!(
        service("later").findings(1, "lost_acknowledgement"),
        ["duplicate_write lost_acknowledgement@POST%20/charges#1"]
    );
    let project = service("later_with_key");
    assert_eq!(project.findings(0, "lost_acknowledgement,before_operation_failure"), NONE);
    assert_eq!(project.findings(1, "crash"), ["lost_write crash@POST%20/charges#1:before"]);
}
