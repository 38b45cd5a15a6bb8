//! Bodies that are compressed, large, or of no form that a rule can read.

use std::io::Write;
use std::time::Duration;
use std::{fs, thread};

use crate::server::{CURL, respond, serve};
use crate::support::{Project, assert_says};

/// `{"ok": true, "note": "made up, made up, made up"}`, from Node's zlib and from the `zstd` command.
const BROTLI: &str = "1b3000f88dc43826f14275204a2d02c2b2b775d6defac0061cb887896732d0cdc023ec68a44b31e1431e7e2e34";
const ZSTD: &str =
    "28b52ffd045845010014027b226f6b223a20747275652c20226e6f7465223a20226d6164652075702c20227d010013294e86775a9d";
const SEARCH: &str = "test --faults lost_acknowledgement --max-faults 1 --timeout 100s";

fn unhex(digits: &str) -> Vec<u8> {
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect()
}

fn posting(body: &str, upstream: &str, rule: &str) -> Project {
    Project::new(&format!(
        "run = \"{CURL} -o /dev/null -d '{body}' $API/post\"\nhttp.API.upstream = '{upstream}'\n\
         http.API.sites = [{{ route = 'POST /post', {rule} }}]"
    ))
}

fn replying(status: u16, headers: &'static str, body: Vec<u8>) -> String {
    serve(move |_, stream| respond(stream, status, headers, &body))
}

#[test]
#[ignore = "needs curl"]
fn a_compressed_reply_says_whether_its_write_took_effect() {
    for (header, body) in [("Content-Encoding: br\r\n", BROTLI), ("Content-Encoding: zstd\r\n", ZSTD)] {
        let project = posting("a=1", &replying(200, header, unhex(body)), "applied = 'reply.ok'");
        assert_says(&project.run(1, SEARCH), &["error[duplicate_write]"]);
    }
}

#[test]
#[ignore = "needs curl"]
fn a_reply_that_pauses_is_awaited_for_a_rule() {
    let upstream = serve(|_, stream| {
        stream.write_all(b"HTTP/1.1 200 \r\nConnection: close\r\n\r\n{\"ok\":")?;
        thread::sleep(Duration::from_millis(400));
        stream.write_all(b"true}")
    });
    assert_says(&posting("a=1", &upstream, "applied = 'reply.ok'").run(1, SEARCH), &["error[duplicate_write]"]);
}

#[test]
#[ignore = "needs curl"]
fn a_rule_that_cannot_read_its_field_gives_no_verdict() {
    let ok = "applied = 'reply.ok'";
    for (status, headers, rule, cause) in [
        (200, "Content-Encoding: compress\r\n", ok, "`reply.ok`, but the reply has the encoding `compress`"),
        (200, "Content-Encoding: zstd\r\n", ok, "`reply.ok`, but the reply is not valid in its encoding"),
        (200, "Content-Type: text/event-stream\r\n", ok, "`reply.ok`, but the reply is a stream"),
        (303, "", ok, "`reply.ok`, but the reply is a redirect"),
        (200, "", "identities = 'body', rejected = 'reply.failed'", "`reply.failed`, but the reply is neither JSON"),
        (200, "", "key = 'body.id'", "`body.id`, but the request's body is neither JSON nor a form"),
        (200, "", "identity = 'body.id'", "`body.id`, but the request's body"),
        (200, "", "when = { 'body.id' = '1' }, kind = 'read'", "`body.id`, but the request's body"),
    ] {
        let project = posting("<id>1</id>", &replying(status, headers, b"<ok/>".to_vec()), rule);
        assert_says(&project.run(2, SEARCH), &["NO VERDICT", &format!("a rule for `POST /post` needs {cause}")]);
    }
}

#[test]
#[ignore = "needs curl"]
fn the_page_of_a_failure_need_not_be_readable() {
    let upstream = replying(500, "", b"<html>".to_vec());
    let project = posting("a=1", &upstream, "applied = 'reply.ok', identities = 'body.a', rejected = 'reply.failed'");
    assert_says(&project.run(2, "record t --timeout 100s"), &["message 1 was never acknowledged"]);
}

/// The most memory that retrial had, in bytes, while `body` went to an upstream and came back.
fn peak(body: &[u8], header: &'static str) -> usize {
    let upstream = replying(200, header, body.to_vec());
    let project = Project::new(&format!(
        "run = \"{CURL} -o /dev/null -H '{}' --data-binary @body $API/post\"\nhttp.API.upstream = '{upstream}'\n\
         teardown = 'grep VmHWM /proc/$PPID/status > peak'\n\
         http.API.sites = [{{ route = 'POST /post', payload = 'body' }}]",
        header.trim()
    ));
    fs::write(project.path("body"), body).unwrap();
    project.run(0, "record t --timeout 300s");
    project.read("peak").split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() << 10
}

#[test]
#[ignore = "needs curl and Linux"]
fn memory_stays_near_the_size_of_a_body() {
    const SIZE: usize = 4 << 20;
    let (json, form) = ("Content-Type: application/json\r\n", "Content-Type: application/x-www-form-urlencoded\r\n");
    let list = |item: &str| format!("[{}0]", item.repeat(SIZE / item.len()));
    let fields = |field: fn(usize) -> String| (0..SIZE / 10).map(field).collect::<String>();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(list(r#"{"a":1},"#).as_bytes()).unwrap();
    let nested = format!("[{}", r#"{"":0},"#.repeat(SIZE / 700)).repeat(100) + "0" + &"]".repeat(100);
    let usual = peak(b"{}", json);
    for (shape, body, header) in [
        ("lists", list("[],").into_bytes(), json),
        ("fields", format!("{{{}\"\":0}}", fields(|at| format!("\"{at:x}\":0,"))).into_bytes(), json),
        ("nested", nested.into_bytes(), json),
        ("form", fields(|at| format!("{at:08x}=&")).into_bytes(), form),
        ("gzip", gzip.finish().unwrap(), "Content-Encoding: gzip\r\n"),
    ] {
        let more = peak(&body, header).saturating_sub(usual);
        assert!(more < 12 * SIZE, "{shape} took {} MiB", more >> 20);
    }
}

#[test]
#[ignore = "needs curl"]
fn a_change_deep_in_a_large_body_is_a_changed_payload() {
    let project = Project::new(&format!(
        "run = 'f=first; test -e $RETRIAL_DIR/tried && f=again; touch $RETRIAL_DIR/tried; {CURL} --data-binary @$f $API/post'\n\
         http.API.sites = [{{ route = 'POST /post', key = 'body.id', payload = 'body.rows' }}]"
    ));
    let half = r#"{"a":1},"#.repeat(20_000);
    project.write("first", &format!(r#"{{"id":"k","rows":[{half}{{"a":1,"b":2}},{half}0]}}"#));
    project.write("again", &format!(r#"{{"rows": [{half}{{"b": 2, "a": 1}},{half}0], "id": "k"}}"#));
    project.run(0, SEARCH);
    project.write("again", &format!(r#"{{"id":"k","rows":[{half}{{"a":1,"b":3}},{half}0]}}"#));
    assert_says(&project.run(1, SEARCH), &["error[payload_changed]"]);
}
