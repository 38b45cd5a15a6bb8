//! No secret is in any output, and hiding them changes nothing else. Every secret here has `MADEUP` in it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::server::{CURL, respond, serve};
use crate::support::{Project, assert_says};

const SEARCH: &str = "test --faults lost_acknowledgement --max-faults 1 --timeout 60s";
const UUID: &str = "3f2b8c1e-9d4a-4e6f-8a7b-0c1d2e3f4a5b";

/// Runs `script`, in which `send` takes curl's arguments.
fn job(script: &str, keys: &str) -> Project {
    let project = Project::new(&format!("run = ['sh', '-e', 'job.sh']\n{keys}"));
    project.write("job.sh", &format!("send() {{ {CURL} \"$@\"; }}\n{script}"));
    project
}

#[track_caller]
fn assert_hidden(text: &str, secrets: &[&str]) {
    for secret in secrets {
        let line = text.lines().find(|line| line.contains(secret));
        assert!(line.is_none(), "`{secret}` is in: {}", line.unwrap_or_default());
    }
}

#[test]
#[ignore = "needs curl"]
fn no_output_has_a_secret_and_ids_stay() {
    let upstream = serve(|_, stream| {
        let body = br#"{"id": "ch_0plain0", "access_token": "MADEUP-issued", "echo": "MADEUP-cookie1"}"#;
        respond(stream, 200, "Set-Cookie: sid=MADEUP-cookie1; Path=/\r\n", body)
    });
    let script = format!(
        r#"
echo "at $API with $SHOP_SIGNING_KEY, $FROM_FILE and $CACHE_URL"
send $API/json -H "Idempotency-Key: {UUID}" -H "X-Auth: MADEUP-header" -u me:MADEUP-basic -d '{{"order": "order-17",
  "private_key": "MADEUP-key", "bot_token": "MADEUP-bot", "jwt": "MADEUP-jwt", "again": "see MADEUP-bot",
  "card": {{"number": "MADEUP-card", "cvc": "9z7"}}, "memo": "4242 4242 4242 4242", "a": "MADEUP-header MADEUP-basic",
  "b": "sk_test_MADEUP0", "c": "eyJNQURFVVAiOjF9.e30.MADEUP", "env": [{{"name": "PASSWORD", "value": "MADEUP-pair"}}]}}'
send $API/parts -H "Idempotency-Key: refund-17" -F password=MADEUP-part -F "note=$SHOP_SIGNING_KEY"
send $API/xml -H "Idempotency-Key: x" -d '<r id="1"><Password>MADEUP-xml</Password></r>'
send "$API/bot123456:MADEUP-telegram/sendMessage?key=MADEUP-query" -H "Idempotency-Key: t" -d a=1
echo "sent MADEUP-jwt, MADEUP-part, MADEUP-xml and MADEUP-cookie1"
send $API/hooks/$HOOK_TOKEN -d "api_key=MADEUP-form&early=MADEUP-late1" || {{ echo "failed with $HOOK_TOKEN"; exit 1; }}
send $API/login -H "Idempotency-Key: l" -d passphrase=MADEUP-late1
"#
    );
    let keys = format!(
        r#"env.FROM_FILE = 'ghp_MADEUP0'
state = '''echo '{{"secret": "MADEUP-state"}}' '''
invariants = ['true --password MADEUP-flag']
http.API.upstream = '{upstream}/MADEUP-path'"#
    );
    let project = job(&script, &keys);
    let run = |code, arguments: &str| {
        let mut command = project.command(arguments);
        command.env("SHOP_SIGNING_KEY", "MADEUP-variable").env("HOOK_TOKEN", "MADEUP-hook");
        project.expect(code, command.env("CACHE_URL", "redis://:MADEUP-address@127.0.0.1"))
    };
    let terminal = run(1, &format!("{SEARCH} --out report.json --html report.html --junit junit.xml"));
    run(0, "record t --timeout 60s");
    let files = ["report.json", "report.html", "junit.xml", "trace.json"].map(|name| project.read(name));
    for text in files.iter().chain([&terminal]) {
        assert_says(text, &["POST /hooks/{HOOK_TOKEN}"]);
        assert_hidden(text, &["MADEUP", "9z7", "4242 4242"]);
    }
    assert_says(&files[0], &[UUID, "refund-17", "order-17", "ch_0plain0", "/sendMessage", "failed with ***"]);
    assert_says(&run(0, "replay trace.json --timeout 60s"), &["REPLAY MATCH"]);
}

#[test]
#[ignore = "needs curl"]
fn a_secret_that_changes_between_attempts_is_a_changed_payload() {
    let script = "test -e $RETRIAL_DIR/tried && pin=$AGAIN || pin=a1b; touch $RETRIAL_DIR/tried\n\
                  send $API/pay -H 'Idempotency-Key: k' -d pin=$pin";
    let project = job(script, "http.API = {}");
    project.expect(0, project.command(SEARCH).env("AGAIN", "a1b"));
    let text = project.expect(1, project.command(SEARCH).env("AGAIN", "z2z"));
    assert_says(&text, &["payload_changed", "`body.pin`"]);
    assert_hidden(&text, &["z2z"]);
}

#[test]
#[ignore = "needs curl"]
fn a_secret_that_only_a_fault_brings_out_changes_no_verdict() {
    let script = "send $API/pay -d 'id=MADEUP-1&txn_token=txn-1' || { send $API/log?password=MADEUP-1; exit 1; }";
    let rule =
        "http.API.sites = [{ route = 'POST /pay', identity = 'body.id', key = 'body.txn_token', payload = 'body' }]";
    let project = job(script, rule);
    project.run(0, &format!("{SEARCH} --out report.json"));
    assert_hidden(&project.read("report.json"), &["MADEUP"]);
    assert_says(&project.read("report.json"), &["\"key\": \"txn-1\""]);
}

#[test]
#[ignore = "needs curl"]
fn a_replay_compares_secrets_under_the_users_key() {
    let project =
        job("send $API/pay -d \"cvc=$A&pin=$B\"", "http.API.sites = [{ route = 'POST /pay', identity = 'body.cvc' }]");
    let run = |code, arguments: &str, user: &str, [a, b]: [&str; 2]| {
        let mut command = project.command(&format!("{arguments} --timeout 60s"));
        project.expect(code, command.env("XDG_STATE_HOME", project.path(user)).env("A", a).env("B", b))
    };
    run(0, "record t", "mine", ["123", "123"]);
    assert!(!run(0, "replay trace.json", "mine", ["123", "123"]).contains("not compared"));
    run(1, "replay trace.json", "mine", ["124", "124"]);
    assert_says(
        &run(0, "replay trace.json", "other", ["123", "123"]),
        &["1 value that the trace hides under another key"],
    );
    run(1, "replay trace.json", "other", ["123", "124"]);

    // Nothing in a mark follows from the secret alone.
    run(0, "record t --out other.json", "other", ["123", "123"]);
    let hash = |file| project.read(file).split_once("***").unwrap().1[4..16].to_owned();
    assert_ne!(hash("trace.json"), hash("other.json"));
    assert_eq!(fs::metadata(project.path("mine/retrial/key")).unwrap().permissions().mode() & 0o077, 0);
}

#[test]
#[ignore = "needs curl"]
fn a_trace_of_the_first_release_still_matches() {
    let project = job("send $API/pay -d 'password=MADEUP-a&jwt=MADEUP-b'", "http.API = {}");
    project.calls();
    let mut trace: serde_json::Value = serde_json::from_str(&project.read("trace.json")).unwrap();
    let body = trace.pointer_mut("/operations/0/args/body").unwrap();
    *body = serde_json::json!({ "password": "***", "jwt": "MADEUP-b" });
    project.write("trace.json", &trace.to_string());
    project.run(0, "replay trace.json --timeout 60s");
    project.write("trace.json", &trace.to_string().replace("MADEUP-b", "MADEUP-c"));
    assert_hidden(&project.run(1, "replay trace.json --timeout 60s"), &["MADEUP"]);
}

#[test]
#[ignore = "needs curl"]
fn a_rerun_line_logs_in_and_holds_no_secret() {
    let upstream = serve(|head, stream| {
        // "me:MADEUP-login" in base64.
        let wanted = ["POST /hook/MADEUP-path/pay?MADEUP-variable&z9z&MADEUP-it's ", "bWU6TUFERVVQLWxvZ2lu"];
        respond(stream, if wanted.iter().all(|part| head.contains(part)) { 200 } else { 401 }, "", b"{}")
    });
    let project = Project::empty();
    project.write("job.sh", &format!("{CURL} -d a=1 \"$API/pay?$1&$3&$(cut -d'\"' -f4)\""));
    let mut command = project.command("run --faults lost_acknowledgement --timeout 60s --http");
    command.arg(format!("API={}/hook/MADEUP-path", upstream.replace("//", "//me:MADEUP-login@")));
    command.args([
        "--message",
        r#"{"password": "MADEUP-it's"}"#,
        "--",
        "sh",
        "job.sh",
        "MADEUP-variable",
        "--pin",
        "z9z",
    ]);
    let report = project.expect(1, command.env("SHOP_TOKEN", "MADEUP-variable"));
    assert_hidden(&report, &["MADEUP", "z9z"]);
    let line = report.lines().find_map(|line| line.trim().strip_prefix("rerun: ")).unwrap();
    assert_says(line, &["job.sh \"$SHOP_TOKEN\" --pin \"$(cat "]);
    let mut pasted = Command::new("sh");
    pasted.args(["-c", line]).current_dir(project.path("")).env("XDG_STATE_HOME", project.path("state"));
    pasted.env_remove("CARGO_MANIFEST_DIR").env_remove("CARGO");
    let again = project.expect(1, pasted.env("SHOP_TOKEN", "MADEUP-variable"));
    assert_says(&again, &["error[duplicate_write]", line]);
}

#[test]
fn an_error_repeats_no_secret() {
    let project = Project::new("run = 'true'\nmax_faults = 'postgres://me:MADEUP-1@127.0.0.1'");
    for arguments in ["test", "list postgres://me:MADEUP-1@127.0.0.1"] {
        assert_says(&project.run(2, arguments), &["postgres://me:***"]);
    }
}
