//! One clock for a program, its descendants and its servers.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::process::{Command, Stdio};

use crate::server::CURL;
use crate::support::{NONE, Project, assert_says, wait_until};

/// A job that runs `script`, in which `pay` charges an order and passes its arguments on to curl.
pub fn job(script: &str, keys: &str) -> Project {
    let project = Project::new(&format!("run = ['sh', 'job.sh']\nhttp.API = {{}}\n{keys}"));
    project.write("job.sh", &format!("pay() {{ {CURL} -d order=1 \"$@\" $API/charges; }}\n{script}"));
    project
}

pub const WITH_KEY: &str = "pay -H 'Idempotency-Key: order-1'";
const LEASE: &str = r#"[ "$(redis-cli -u $REDIS set lease 1 nx ex 30)" = OK ] &&"#;
const DOUBLED: &str = "duplicate_write crash@POST%20/charges#1:after";

#[test]
#[ignore = "needs Python and Redis"]
fn waits_end_in_the_order_in_which_the_kernel_ends_them() {
    let [real, moved] = [(1, "real"), (60, "virtual")].map(|(unit, clock)| {
        let keys = format!("clock = '{clock}'\nlatency = '{}s'\nhttp.API = {{}}\nredis.REDIS = {{}}", 8 * unit);
        let project = Project::new(&format!("run = py(timeline.py, '{unit}']\n{keys}"));
        project.run(0, "record t --timeout 60s --scenario latency@POST%20/charges#1:before");
        // With a fault, the baseline has run first.
        let events = project.read("answer");
        events.split_inclusive("]\n").last().unwrap().lines().map(str::to_owned).collect::<Vec<_>>()
    });
    assert_eq!(moved, real);
    let expected = "1 pop *-1; 2 alarm; 3,6 beat; 4 grandchild; 5 pop job; 3,6 beat; 7 ended by 15; 8 reply; \
        9 slept through the alarm; 10 nothing received; 11 timer; took [11, 11]";
    assert_eq!(real.join("; "), expected);
}

#[test]
#[ignore = "needs curl"]
fn a_key_that_holds_the_time_changes_between_attempts() {
    let findings = |format| job(&format!("pay -H Idempotency-Key:$(date -u +{format})"), "").findings(1, "crash");
    assert_eq!(findings("%F-%H%M"), [DOUBLED]);
    let of_the_year = findings("%Y");
    assert!(
        matches!(&*of_the_year, [only] if only.starts_with(&format!("{DOUBLED},wall_clock=2023-12-31T23:59:"))),
        "{of_the_year:?}"
    );
}

#[test]
#[ignore = "needs curl and Redis"]
fn a_lease_expires_in_a_throwaway_redis_and_in_one_that_prepare_has_left() {
    let prepared = "env.REDIS = 'redis://127.0.0.1:16381'\nsetup = 'redis-cli -u $REDIS flushall'\nprepare = \
        'redis-server --bind 127.0.0.1 --port 16381 --daemonize yes --pidfile $PWD/ids; until redis-cli -u $REDIS ping; do sleep 0.1; done'";
    for keys in ["redis.REDIS = {}", prepared] {
        assert_eq!(job(&format!("{LEASE} pay"), keys).findings(1, "crash"), [DOUBLED], "{keys}");
        let project = job(&format!("{LEASE} {WITH_KEY}"), keys);
        assert_eq!(project.findings(0, "crash"), NONE, "{keys}");
        if keys == prepared {
            project.assert_ended();
        }
    }
}

#[test]
#[ignore = "needs curl and Redis"]
fn a_redis_that_was_running_already_is_a_condition_if_anything_expires_there() {
    let mut server = Command::new("redis-server");
    let mut server =
        server.args(["--bind", "127.0.0.1", "--port", "16382", "--save", ""]).stdout(Stdio::null()).spawn().unwrap();
    wait_until(|| std::net::TcpStream::connect("127.0.0.1:16382").is_ok());
    let keys = "redis.REDIS.upstream = 'redis://127.0.0.1:16382'\nsetup = 'redis-cli -u $REDIS flushall'";
    let search = |script: String| job(&script, keys).command("test --max-faults 1 --faults crash").output().unwrap();
    let [leased, counted] =
        [format!("{LEASE} {WITH_KEY}"), format!("redis-cli -u $REDIS set seen 1 && {WITH_KEY}")].map(search);
    server.kill().and_then(|()| server.wait()).unwrap();
    assert_says(&String::from_utf8_lossy(&leased.stdout), &["SAFE IF", "condition[real_clock]", "real_clock(REDIS)"]);
    assert_eq!((leased.status.code(), counted.status.code()), (Some(1), Some(0)), "{counted:?}");
}

#[test]
#[ignore = "needs Python"]
fn an_outbox_gets_its_backoff_and_one_that_gives_up_is_told_after_how_long() {
    let outbox = |arguments, more| {
        Project::new(&format!(
            "serve = py(outbox.py, {arguments}]\nmessages = [{{ route = 'POST /' }}]\nhttp.API = {{}}\nignore = ['outbox.tries']\n{more}"
        ))
    };
    assert_eq!(
        outbox("'', '600'", "").findings(1, "lost_acknowledgement"),
        ["duplicate_write lost_acknowledgement@POST%20/charges#1"]
    );
    assert_eq!(outbox("'k', '60', '3600'", "").findings(0, "crash,outage,shutdown"), NONE);
    let text = outbox("'k', '1', '4'", "").run(1, "test --max-faults 1 --faults outage");
    assert_says(&text, &["error[lost_write]", "it was tried 3 times in ", "s later", "gave up during the outage"]);
    assert_eq!(outbox("'k', '1', '4'", "outage = '3s'").findings(0, "outage"), NONE);
    let text = outbox("'k', '60'", "env.BEATS = '1'").run(0, "test --max-faults 1 --faults crash");
    assert_says(&text, &["may repeat and be skipped: `POST /alive`"]);
}

#[test]
#[ignore = "needs curl"]
fn telemetry_may_repeat() {
    let text =
        job(&format!("{CURL} -d spans $API/v1/traces; {WITH_KEY}"), "").run(0, "test --max-faults 1 --faults crash");
    assert_says(&text, &["may repeat and be skipped: `POST /v1/traces`"]);
}

#[test]
#[ignore = "needs curl and Redis"]
fn a_worker_that_pulls_its_jobs_is_sent_each_once() {
    let worker = |take: &str, finish: &str| {
        let keys = "messages = [{ run = 'redis-cli -u $REDIS rpush jobs order-1' }]\nredis.REDIS = {}\nhttp.API = {}";
        let project = Project::new(&format!("work = ['sh', 'worker.sh']\n{keys}"));
        let pay = format!("{CURL} -d order=1 -H Idempotency-Key:$job $API/charges");
        project.write(
            "worker.sh",
            &format!("while job=$(redis-cli -u $REDIS {take} | tail -n 1); do {pay} && {finish} || sleep 10; done"),
        );
        project
    };
    assert_eq!(worker("blpop jobs 0", "true").findings(1, "crash"), ["lost_write crash@BLPOP%20jobs#1:after"]);
    let fixed = worker("blmove jobs jobs left right 0", "redis-cli -u $REDIS lrem jobs 1 $job");
    assert_eq!(fixed.findings(0, "crash,outage,shutdown,concurrent_delivery"), NONE);
    assert!(!fixed.run(0, "test --max-faults 0").contains("duplicate_delivery"));
}

#[test]
#[ignore = "needs curl and strace"]
fn under_another_tracer_the_clock_is_real_and_that_must_be_said() {
    let traced = |project: &Project, code| {
        let mut strace = Command::new("strace");
        strace.args(["-f", "-e", "trace=none", "-o", "/dev/null", env!("CARGO_BIN_EXE_retrial")]);
        project.expect(code, strace.args("test --max-faults 1 --faults crash".split(' ')).current_dir(project.path("")))
    };
    assert_says(&traced(&job(WITH_KEY, ""), 1), &["SAFE IF", "condition[real_clock]", "ptrace is refused"]);
    assert_says(&traced(&job("pay", ""), 1), &["error[duplicate_write]"]);
    traced(&job(WITH_KEY, "clock = 'real'"), 0);
}
