//! Connections that no variable leads to. Whatever names another host runs in a namespace with loopback alone.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use crate::server::CURL;
use crate::support::{NONE, Project, Upstream, assert_says, sites};

fn job(arguments: &str, keys: &str) -> Project {
    Project::new(&format!("run = py(hosts.py, {arguments}]\nredeliver_after = '1s'\n{keys}")).isolated()
}

#[test]
#[ignore = "needs Python and bubblewrap"]
fn a_built_in_host_reaches_the_fake_over_one_tls_connection() {
    let project = job("'https'", "http.'api.pay.test'.sites = [{ route = 'POST /charges', reply = '[7]' }]");
    assert_eq!(sites(&project.calls()), ["read GET /prices", "write POST /charges"]);
    assert_eq!(project.read("answer"), "[7] kept");
    let findings = |code, arguments| job(arguments, "").findings(code, "lost_acknowledgement");
    assert_eq!(findings(1, "'https'"), ["duplicate_write lost_acknowledgement@POST%20/charges#1"]);
    assert_eq!(findings(0, "'https', 'order-1'"), NONE);
}

#[test]
#[ignore = "needs Python and bubblewrap"]
fn a_host_that_no_fake_can_stand_in_for_gives_no_verdict() {
    for (mode, reason) in [
        ("'silent'", "connects to `db.shop.test:3306`, which is not this machine"),
        ("'binary'", "connects to `queue.shop.test:5672`, which is not this machine"),
        ("'pinned'", "certificate"),
    ] {
        assert_says(&job(mode, "").run(2, "test --timeout 60s"), &[reason]);
    }
}

#[test]
#[ignore = "needs Python and bubblewrap"]
fn with_allow_remote_the_host_itself_is_asked() {
    for keys in ["allow_remote = true", "http.'api.pay.test'.allow_remote = true"] {
        let project = job("'https'", &format!("redeliveries = 1\n{keys}"));
        assert_says(&project.run(2, "test --timeout 60s"), &["api.pay.test"]);
        assert_eq!(project.read("answer"), "", "{keys}");
    }
}

#[test]
#[ignore = "needs Python and bubblewrap"]
fn a_mail_is_counted_for_each_recipient_and_its_login_is_not_recorded() {
    for how in ["starttls", "tls"] {
        let project = job(&format!("'mail', '{how}', 'ann@shop.test', 'bob@shop.test'"), "");
        assert_eq!(sites(&project.calls()), ["write SMTP DATA"; 2], "{how}");
        assert!(!project.read("trace.json").contains("MADEUP"));
    }
    let mail = |keys| job("'mail', 'starttls', 'ann@shop.test', 'bob@shop.test'", keys);
    let text = mail("").run(1, "test --timeout 60s --max-faults 0 --scenario timeout@SMTP%20DATA#2");
    assert_says(&text, &["error[duplicate_write]: `SMTP DATA` took effect twice for \"ann@shop.test\""]);
    assert_eq!(mail("smtp.'mail.shop.test'.sites = [{ may_repeat = true }]").findings(0, "crash"), NONE);
}

#[test]
#[ignore = "needs Python"]
fn a_link_in_a_reply_does_not_lead_around_the_proxy() {
    let upstream = Upstream::start(&["hosts.py", "linking_server"]);
    let project = Project::new(&format!("run = py(hosts.py, 'link']\nhttp.API.upstream = '{}'", upstream.url));
    assert_eq!(project.findings(1, "lost_acknowledgement"), ["duplicate_write lost_acknowledgement@POST%20/charges#1"]);
}

#[test]
#[ignore = "needs curl and bubblewrap"]
fn a_saved_file_has_what_was_seen_and_gives_the_same_verdict() {
    let faults = "--faults lost_acknowledgement --max-faults 1";
    for (code, command) in [(1, format!("run --save {faults} -- sh pay.sh")), (0, "init -- sh pay.sh".to_owned())] {
        let project = Project::empty().isolated();
        project.write("pay.sh", &format!("{CURL} -d order=1 https://api.pay.test/v1/orders/17/charges"));
        assert_says(&project.run(code, &command), &["Wrote retrial.toml"]);
        let saved = project.read("retrial.toml");
        assert_says(&saved, &[r#"[target.pay.http."api.pay.test"]"#, r#"route = "POST /v1/orders/{id}/charges""#]);
        assert_says(&project.run(1, &format!("test {faults}")), &["error[duplicate_write]"]);
        assert_says(&project.run(2, &command), &["`retrial.toml` already exists"]);
        assert_eq!(project.read("retrial.toml"), saved);
    }
}
