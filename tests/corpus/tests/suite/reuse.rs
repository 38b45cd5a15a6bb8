//! Reused processes and fresh ones give the same report.

use std::process::Command;

use serde_json::Value;

use crate::expected;
use crate::harness::{corpus, is_full, json, remove_ids_and_times};
use crate::random_handlers::{judge, search, seeds};

/// Those of these folders that are not `fixed` stand for the rest.
const QUICK_SHARE: [&str; 2] = ["::pairs::", "::field::"];

/// A story holds values that are new in every run, such as the time, so only its calls are compared.
fn gist(search: &mut Command, isolation: &str) -> Value {
    let mut report = json(search.env("RETRIAL_ISOLATION", isolation));
    remove_ids_and_times(&mut report);
    // These may name a port.
    report["targets"][0]["reasons"].take();
    let story = |result: &Value| {
        let column = |list: &Value, pointer| -> Value {
            list.as_array().into_iter().flatten().map(|it| it.pointer(pointer).cloned()).collect()
        };
        let (findings, calls) = (&result["findings"], &result["trace"]["operations"]);
        let counts = column(findings, "/details/scenarios");
        Value::from([result["scenario"].clone(), column(findings, "/code"), counts, column(calls, "/name")])
    };
    let stories: Value = report["results"].as_array().unwrap().iter().map(story).collect();
    Value::from([report["targets"].take(), stories])
}

fn difference(name: String, mut search: Command) -> Option<String> {
    let (reused, fresh) = (gist(&mut search, ""), gist(&mut search, "fork"));
    (reused != fresh).then(|| format!("{name}:\n{reused}\n{fresh}"))
}

#[test]
#[ignore = "slow"]
fn on_the_corpus() {
    let is_due =
        |target: &String| is_full() || (!target.ends_with("fixed") && QUICK_SHARE.iter().any(|it| target.contains(it)));
    let compare =
        |target: String| difference(target.clone(), corpus(&["test", "--json", "--max-scenarios", "100", &target]));
    let differences: Vec<_> = expected::targets().into_keys().filter(is_due).filter_map(compare).collect();
    assert!(differences.is_empty(), "\n{}", differences.join("\n"));
}

#[test]
fn on_random_handlers() {
    let compare = |seed| difference(format!("HANDLER_SEED={seed}"), search(seed, &judge(seed, "0").target, "1"));
    let differences: Vec<_> = seeds(12).filter_map(compare).collect();
    assert!(differences.is_empty(), "\n{}", differences.join("\n"));
}
