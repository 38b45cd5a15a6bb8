//! `--junit`, `--html`, and the keys of `--json` that sum up a run.

use roxmltree::Document;
use serde_json::json;

use crate::support::{Folder, run};

const EVERY_STATUS: &str = "safe::run racy known mended setup_fails skips_itself --max-faults 1";

fn saved(flag: &str, arguments: &str) -> String {
    let folder = Folder::new();
    folder.run(&format!("test {arguments} {flag} saved"));
    folder.read("saved")
}

/// What a browser shows of some HTML.
fn shown(html: &str) -> String {
    let text: String = html.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text)).collect();
    text.replace("&quot;", "\"").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

fn rows(html: &str) -> impl Iterator<Item = &str> {
    html.split_inclusive("</tr>").filter_map(|piece| Some(&piece[piece.rfind("<tr>")?..]))
}

/// The cells of the last table row that holds `text`.
fn row(html: &str, text: &str) -> Vec<String> {
    let row = rows(html).filter(|row| row.contains(text)).last().unwrap();
    row.split("<td").skip(1).map(|cell| shown(cell).trim().to_owned()).collect()
}

#[test]
fn junit_has_a_case_for_each_target() {
    let xml = saved("--junit", EVERY_STATUS);
    let document = Document::parse(&xml).unwrap();
    let totals =
        ["tests", "failures", "errors", "skipped"].map(|name| document.root_element().attribute(name).unwrap());
    assert_eq!(totals, ["6", "2", "1", "1"]);
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
    let cases: Vec<_> =
        cases.map(|case| (case.attribute("name").unwrap(), case.first_element_child().unwrap())).collect();
    let kinds: Vec<_> =
        cases.iter().map(|(name, child)| (*name, child.tag_name().name(), child.attribute("type"))).collect();
    let expected = [
        ("cases::shop::safe::run", "system-out", None),
        ("cases::shop::racy::run", "failure", Some("duplicate_write")),
        ("cases::shop::marked::known", "system-out", None),
        ("cases::shop::marked::mended", "failure", Some("xpass")),
        ("cases::doubts::setup_fails", "error", Some("no_verdict")),
        ("cases::doubts::skips_itself", "skipped", Some("skipped")),
    ];
    assert_eq!(kinds, expected);
    assert!(cases[1].1.text().unwrap().contains("applied again"));
    assert_eq!(cases[5].1.attribute("message"), Some("there is no printer"));
}

#[test]
fn junit_keeps_users_text_as_text() {
    let xml = saved("--junit", "awkward");
    let document = Document::parse(&xml).unwrap();
    let text = document.descendants().find(|node| node.has_tag_name("system-out")).unwrap().text().unwrap();
    assert!(text.contains(r"\u{1b}[2J") && text.contains("<script>alert(1)</script>]]>&amp;"), "{text}");
}

#[test]
fn the_page_lists_the_verdicts_worst_first() {
    let html = saved("--html", EVERY_STATUS);
    let rows = rows(&html).filter(|row| row.contains("href=\"#target-"));
    let verdicts: Vec<String> = rows.map(|line| row(line, "")[0].clone()).collect();
    assert_eq!(verdicts, ["UNSAFE", "XPASS", "NO VERDICT", "UNSAFE, xfail", "SAFE", "SKIPPED"]);
    assert!(html.contains("<h1>Not safe to retry</h1>"));
    assert!(saved("--html", "setup_fails").contains("<h1>No verdict</h1>"));
}

#[test]
fn the_timeline_has_a_lane_for_each_worker() {
    let html = saved("--html", "racy");
    assert_eq!(row(&html, "step\">3"), ["3", "", r#"write refund("pay-1", null) applied"#]);
    assert_eq!(row(&html, "step\">4"), ["4", r#"write refund("pay-1", null) applied again"#, ""]);
}

#[test]
fn the_table_tells_what_fired_from_what_did_not_and_why() {
    let html = saved("--html", "racy --faults before_operation_failure,timeout,cancellation --max-faults 1");
    // Refusal, timeout, lost acknowledgement, crash, cancellation, latency, outage.
    assert_eq!(row(&html, "cases::shop::refund")[1..], ["1", "1", "off", "off", "–", "off", "off"]);
    assert_eq!(row(&html, "cases::shop::is_paid")[1..], ["1", "–", "–", "–", "–", "off", "off"]);
    let unreached = row(&html, "cases::shop::close_account");
    assert!(unreached[0].contains("never reached") && unreached[1..] == ["0"; 7], "{unreached:?}");
    // `settle` gets faults too.
    assert_eq!(row(&saved("--html", "agent --faults latency --max-faults 1"), "recorded::balance")[6], "2");
}

#[test]
fn the_page_fetches_nothing_and_keeps_users_text_as_text() {
    let html = saved("--html", "awkward");
    for markup in ["<script", "<i>", "<b>`", "src=", "url(", "http:", "https:", "\u{1b}", "\u{202e}"] {
        assert!(!html.contains(markup), "{markup:?} in {html}");
    }
    assert!(shown(&html).contains("</td><script>alert(1)</script>]]>&amp;"));
}

#[test]
fn the_baseline_in_a_report_is_the_first_that_failed() {
    let report = run("test codes::duplicate_write always_fails --json").json();
    assert_eq!(report["baseline_failure"], json!({"error_type": "failed", "message": "the ledger is closed"}));
    assert_eq!(report["baseline"]["target"], "cases::doubts::always_fails");

    let failure = &run("test doubts::setup_fails --json").json()["baseline_failure"];
    assert_eq!(failure["error_type"], "unfinished");
    assert!(failure["message"].as_str().unwrap().contains("the database is down"), "{failure}");

    let report = run("test skips_itself codes::duplicate_write --json").json();
    assert_eq!(report["baseline_failure"], json!(null));
    assert_eq!(report["baseline"]["target"], "cases::codes::duplicate_write");
    assert_eq!(report["baseline"]["scenario"], "baseline");
}

#[test]
fn a_result_tells_of_its_error_and_its_duplicates() {
    let result = |arguments| run(&format!("test {arguments} --json")).json()["results"][0].take();
    let panicked = result("codes::panic");
    assert_eq!((&panicked["failed"], &panicked["duplicates"]), (&json!(true), &json!([])));
    assert!(panicked["error"].as_str().unwrap().starts_with("panicked: the refund went through"), "{panicked}");

    let repeated = result("codes::duplicate_write --scenario duplicate_delivery@message1#1..2");
    assert_eq!((&repeated["failed"], &repeated["error"]), (&json!(false), &json!(null)));
    let calls = repeated["trace"]["operations"].as_array().unwrap();
    let ids: Vec<_> = calls.iter().map(|call| call["began"]["tick"].to_string()).collect();
    let expected = json!([{"operation_name": "refund", "args": calls[0]["args"], "count": 3, "operation_ids": ids}]);
    assert_eq!(repeated["duplicates"], expected);
}

#[test]
fn a_result_says_that_an_invariant_passed_only_if_it_was_checked() {
    let invariants = |arguments| run(&format!("test {arguments} --json")).json()["results"][0]["invariants"].take();
    let broken = json!([{"name": "books_balance", "passed": false, "message": "the books are 1200 short"}]);
    assert_eq!(invariants("codes::invariant_violated"), broken);
    assert_eq!(invariants("codes::aborted"), json!([]));
    assert_eq!(invariants("codes::lost_write"), json!([{"name": "is_delivered", "passed": true, "message": null}]));
}
