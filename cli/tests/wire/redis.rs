//! Redis's commands as sites, and its keys as the end state.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use crate::support::{NONE, Project, assert_says, sites};

/// A job that runs `script`, in which `redis` sends one command.
fn job(script: &str, keys: &str) -> Project {
    let project = Project::new(&format!("run = ['sh', '-e', 'job.sh']\nredeliver_after = '1s'\n{keys}"));
    project.write("job.sh", &format!("redis() {{ redis-cli -e -u $REDIS \"$@\"; }}\n{script}"));
    project
}

#[test]
#[ignore = "needs redis-py and Redis"]
fn a_client_gets_the_replies_that_it_gets_with_no_proxy() {
    let start = "redis-server --bind 127.0.0.1 --port 16383 --save '' & trap 'kill $!' EXIT; \
        until redis-cli -p 16383 ping; do sleep 0.1; done; REDIS=redis://127.0.0.1:16383 python3 \"$@\"";
    for protocol in ["2", "3"] {
        let project = Project::new(&format!("run = py(keys.py, '{protocol}']\nredis.REDIS = {{}}"));
        let mut direct = std::process::Command::new("sh");
        direct.args([
            "-c",
            &format!("({start}); sleep 0.5"),
            "sh",
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/keys.py"),
        ]);
        project.expect(0, direct.arg(protocol).current_dir(project.path("")));
        let expected = project.read("answer");
        assert_says(&expected, &["WRONGTYPE", "WatchError", "nested", "hello", "job-1"]);
        project.write("answer", "");

        let mut sites = sites(&project.calls());
        assert_eq!(project.read("answer"), expected, "RESP{protocol}");
        sites.dedup();
        let expected = "write SET blob, read GET blob, read GET missing, write RPUSH numbers, write MULTI INCRBY count, \
            write INCRBY count, write MULTI SET count, write EVAL count, write ZADD scores, read ZRANGE scores, \
            write PUBLISH news, write RPUSH jobs, write BLPOP jobs";
        assert_eq!(sites.join(", "), expected);
    }
}

#[test]
#[ignore = "needs Redis"]
fn keys_are_compared_by_value() {
    let findings = |code, script| job(script, "redis.REDIS = {}").findings(code, "lost_acknowledgement");
    assert_eq!(
        findings(1, "redis hincrby user:7 cents 500"),
        ["state_diverged lost_acknowledgement@HINCRBY%20user:%7Bid%7D#1"]
    );
    assert_eq!(findings(1, "redis rpush mails order-1").len(), 1);
    assert_eq!(findings(0, "redis hset user:7 cents 500 at $(date +%s); redis sadd mails order-1"), NONE);
    let once = r#"redis eval "if redis.call('sadd', 'seen', 'e1') == 1 then redis.call('incrby', 'cents', 500) end" 0"#;
    assert_eq!(findings(0, once), NONE);
}

#[test]
#[ignore = "needs Redis"]
fn a_rule_counts_a_command_that_leaves_nothing_behind() {
    let wire = "redis.REDIS.sites = [{ command = 'PUBLISH', may_repeat = false },\n{ command = 'XADD' }]";
    let text = job("redis publish mails order-1", wire).run(1, "test --faults lost_acknowledgement --max-faults 1");
    assert_says(&text, &["error[duplicate_write]: `PUBLISH mails` took effect twice", "takes no key"]);
    let text = job("redis publish mails order-1", wire).run(0, "test --faults timeout --max-faults 1");
    assert_says(&text, &["not reached: REDIS::XADD\n"]);
}

#[test]
#[ignore = "needs Redis"]
fn a_wire_can_be_spared_faults_and_its_keys_still_count() {
    let project = job("redis incr cents", "redis.REDIS.faults = []");
    assert_eq!(project.findings(1, "lost_acknowledgement,duplicate_delivery").len(), 1);
    assert_says(&project.run(1, "test --max-faults 1"), &["error[state_diverged]", "duplicate_delivery"]);
}
