//! Real HTTP passes unharmed, which the client checks, and is recorded without its credentials.

use std::process::Command;

use serde_json::Value;

use crate::support::{Project, Upstream, assert_says};

fn project(upstream: &Upstream) -> Project {
    Project::new(&format!("run = py(traffic.py, 'send']\nredeliveries = 0\nhttp.API.upstream = '{}'", upstream.url))
}

#[test]
#[ignore = "needs Python"]
fn every_kind_of_body_passes() {
    let upstream = Upstream::start(&["traffic.py", "serve"]);
    let project = project(&upstream);
    let calls = project.calls();
    assert!(!project.read("trace.json").contains("hunter2"));
    let arguments = |name: &str| calls.iter().find(|call| call["name"] == name).map(Value::to_string).unwrap();
    assert_says(&arguments("POST /form"), &[r#"{"order":"a b","password":"***"#]);
    assert_says(&arguments("POST /chunked"), &[r#"{"order":1}"#]);
    assert_says(&arguments("POST /compressed"), &[r#"{"order":2}"#]);
    assert_says(&arguments("POST /large"), &[r#""bytes":17825792,"digest""#]);
    assert_says(&project.run(1, "test --max-faults 0 --timeout 60s"), &["not_searched(API::unread)"]);
}

#[test]
#[ignore = "needs Python and openssl"]
fn an_https_upstream_is_verified() {
    let keys = Project::empty();
    let script = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 \
                  -addext basicConstraints=CA:FALSE -keyout $0.key -out $0.crt && cat $0.key $0.crt > $0.pem";
    for name in ["own", "other"] {
        keys.expect(0, Command::new("sh").args(["-c", script, name]).current_dir(keys.path("")));
    }
    let upstream = Upstream::start(&["traffic.py", "serve", keys.path("own.pem").to_str().unwrap()]);
    let project = project(&upstream);
    let trusting = |code, name| {
        let mut command = project.command("test --max-faults 0 --timeout 60s");
        project.expect(code, command.env("SSL_CERT_FILE", keys.path(name)).env_remove("SSL_CERT_DIR"))
    };
    assert_says(&trusting(1, "own.crt"), &["SAFE IF", "such as WebSocket"]);
    assert_says(&trusting(2, "other.crt"), &["the upstream of `API` cannot be reached", "certificate"]);
}
