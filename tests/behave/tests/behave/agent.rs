//! The scripted agent.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use retrial_cli::behave::{Agent, Results, Script};
use serde_json::{Value, json};

use crate::feature;

/// An address on this machine that answers one request with `status`.
fn serve(status: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
        write!(stream, "HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n").unwrap();
    });
    url
}

#[test]
fn a_faulty_script_is_an_error_before_anything_runs() {
    let project = feature("");
    let folder = project.folder.path();
    let start = || Script::new(folder).op("first", "write_fixture", ["copy", "a.feature"]);
    for (script, cause) in [
        (Script::new(folder), "the script is empty"),
        (start().op("typo", "raed_file", ["a"]), "unknown op `raed_file`; the ops are `read_file`"),
        (start().op("short", "assert_json", ["a"]), "in \"short\": `assert_json` takes PATH, FIELD, [VALUE]"),
        (start().op("absent", "write_fixture", ["a", "b"]), "there is no fixture"),
        (start().op("scheme", "url_get", ["file"]), "only `http://`"),
        (start().op("later", "wait", ["a"]), "needs `run_async`"),
    ] {
        let error = Agent::new(folder).op_async("wait", |_| async { Ok(()) }).run(&script).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert!(!folder.join("copy").exists() && Results::read(folder).is_err());
    }
}

#[test]
fn each_built_in_op_can_fail_and_the_agent_carries_on() {
    let project = feature("prose").file("fixture.json", r#"{"labels": ["bug"], "score": 3, "none": null}"#);
    let (found, missing) = (serve("200 OK"), serve("404 Not Found"));
    let rows: [(&str, &[&str], Option<&str>); 19] = [
        ("read_file", &["out/a.json"], Some("cannot be read")),
        ("assert_file", &["out/a.json"], Some("there is no file")),
        ("write_fixture", &["a.feature/a.json", "fixture.json"], Some("cannot be written")),
        ("write_fixture", &["out/a.json", "fixture.json"], None),
        ("read_file", &["out/a.json"], None),
        ("assert_file", &["out/a.json", "bug"], None),
        ("assert_file", &["out/a.json", "feature"], Some("does not contain")),
        ("assert_json", &["a.feature", "labels"], Some("is not JSON")),
        ("assert_json", &["out/a.json", "labels.1"], Some("has no field")),
        ("assert_json", &["out/a.json", "none"], Some("is null")),
        ("assert_json", &["out/a.json", "score", "4"], Some("is 3")),
        ("assert_json", &["out/a.json", "score", "3"], None),
        ("assert_json", &["out/a.json", "labels.0", "bug"], None),
        ("assert_env", &["RETRIAL_NEVER_SET"], Some("is not set")),
        ("assert_env", &["TOKEN", "guess"], Some("has another value")),
        ("assert_env", &["TOKEN", "s3cret"], None),
        ("assert_env", &["CARGO_MANIFEST_DIR"], None),
        ("url_get", &[&missing], Some("status 404")),
        ("url_get", &[&found], None),
    ];
    let folder = project.folder.path();
    let script = rows.iter().fold(Script::new(folder), |script, (op, args, _)| script.op(op, op, args.iter().copied()));
    let results = Agent::new(folder).env("TOKEN", "s3cret").run(&script).unwrap();
    assert_eq!(results.operations.len(), rows.len());
    for (result, (op, args, cause)) in results.operations.iter().zip(rows) {
        assert_eq!(result.success, cause.is_none(), "{op} {args:?}: {result:?}");
        assert!(result.error.as_deref().unwrap_or_default().contains(cause.unwrap_or_default()), "{result:?}");
    }
    assert_eq!(Results::read(folder).unwrap(), results);
    assert!(!project.read("behaviour-results.json").contains("s3cret"));
}

#[test]
fn the_users_ops_run_in_order_and_their_results_are_saved() {
    let (project, log) = (feature(""), std::sync::Mutex::new(Vec::new()));
    let note = |args: &[String]| log.lock().unwrap().push(args.join("+"));
    let agent = Agent::new(project.folder.path())
        .op("read_file", |args| {
            note(args);
            Err("denied".into())
        })
        .op_async("pay", |args| async move {
            tokio::task::yield_now().await;
            note(&args);
            Ok(())
        });
    let script = Script::new(".").op("Peek", "read_file", ["a.feature"]).op("Pay", "pay", ["5", "EUR"]);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(sendable(agent.run_async(&script))).unwrap();

    assert_eq!(*log.lock().unwrap(), ["a.feature", "5+EUR"]);
    let operations = json!([{ "description": "Peek", "success": false, "error": "denied" }, { "description": "Pay", "success": true }]);
    let saved: Value = serde_json::from_str(&project.read("behaviour-results.json")).unwrap();
    assert_eq!(saved, json!({ "operations": operations }));
}

#[test]
fn an_op_that_a_guard_refuses_does_not_run() {
    let project = feature("prose");
    let folder = project.folder.path();
    let script = Script::new(folder)
        .op("built in", "write_fixture", ["src/a", "a.feature"])
        .op("added", "pay", ["5"])
        .op("allowed", "write_fixture", ["out/a", "a.feature"]);
    let agent = Agent::new(folder)
        .op("pay", |_| panic!("it ran"))
        .guard(|_, args| if args[0].starts_with("src/") { Err("read only".into()) } else { Ok(()) })
        .guard(|op, _| if op == "pay" { Err("no budget".into()) } else { Ok(()) });
    let errors: Vec<_> = agent.run(&script).unwrap().operations.into_iter().map(|result| result.error).collect();
    assert_eq!(errors, [Some("read only".to_owned()), Some("no budget".to_owned()), None]);
    assert!(!folder.join("src").exists());
    assert_eq!(project.read("out/a"), "prose");
}

/// Model traits ask for futures that are `Send`.
fn sendable<F: Future + Send>(future: F) -> F {
    future
}
