//! The schema, and the files of earlier releases. A fixture is never edited: add another beside it.

use std::fs;

use boon::{Compiler, Schemas};
use retrial::__engine::model::{Code, FaultKind};
use serde_json::{Value, json};

use crate::support::{Folder, in_repository, run};

fn load(path: &str) -> Value {
    serde_json::from_slice(&fs::read(in_repository(path)).unwrap()).unwrap()
}

fn validate(schema: &Value, part: &str, instance: &Value) -> Result<(), String> {
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    compiler.enable_format_assertions();
    compiler.add_resource("urn:retrial:report", schema.clone()).unwrap();
    let compiled = compiler.compile(&format!("urn:retrial:report#{part}"), &mut schemas).unwrap();
    schemas.validate(instance, compiled).map_err(|error| format!("{error:#}"))
}

/// The schema, less its tolerance of the keys that later releases add: this release must describe all of its own.
fn closed_schema() -> Value {
    let mut schema = load("docs/report.schema.json");
    schema["additionalProperties"] = json!(false);
    for definition in schema["$defs"].as_object_mut().unwrap().values_mut() {
        if definition.get("properties").is_some() {
            definition["additionalProperties"] = json!(false);
        }
    }
    schema
}

#[test]
fn real_reports_and_traces_of_every_kind_fit_the_schema() {
    let (schema, folder) = (closed_schema(), Folder::new());
    for arguments in ["codes doubts shop text --max-faults 1", "agent never_acknowledged", "wide --max-scenarios 20"] {
        validate(&schema, "", &folder.run(&format!("test {arguments} --json")).json()).unwrap();
    }
    for arguments in ["agent --scenario cancellation@mail", "agent --scenario crash@mail#1:after", "setup_fails"] {
        folder.run(&format!("record {arguments}"));
        validate(&schema, "/$defs/trace", &folder.read_json("trace.json")).unwrap();
    }
}

#[test]
fn reports_with_conditions_batches_and_end_states_fit_the_schema() {
    let report = Folder::new().judge("test conditions options faults --json").json();
    validate(&closed_schema(), "", &report).unwrap();
    for key in
        ["conditions", "leads_to", "statics", "request", "field", "state", "payload", "batch", "is_none", "during"]
    {
        assert!(report.to_string().contains(&format!("\"{key}\":")), "no report has `{key}`");
    }
}

#[test]
fn the_schema_refuses_a_damaged_report() {
    for pointer in ["/safe", "/targets/0/verdict", "/results/0/metrics/steps", "/results/0/trace/operations/0/kind"] {
        let mut report = load("tests/cli/fixtures/report-1.json");
        *report.pointer_mut(pointer).unwrap() = json!("wrong");
        assert!(validate(&load("docs/report.schema.json"), "", &report).is_err(), "{pointer}");
    }
}

#[test]
fn the_schema_names_every_code_and_fault() {
    let definitions = &load("docs/report.schema.json")["$defs"];
    assert_eq!(definitions["finding"]["properties"]["code"]["enum"], json!(Code::ALL));
    assert_eq!(definitions["fault"]["enum"], json!(FaultKind::ALL));
}

/// Panics unless `new` has every key of `old`, with the same type.
fn assert_keeps(old: &Value, new: Option<&Value>, at: &str) {
    let new = new.unwrap_or_else(|| panic!("{at} is gone"));
    assert_eq!(std::mem::discriminant(old), std::mem::discriminant(new), "{at} has another type");
    match old {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, old)| assert_keeps(old, new.get(key), &format!("{at}/{key}")))
        }
        Value::Array(items) => items.iter().take(1).for_each(|old| assert_keeps(old, new.get(0), &format!("{at}/0"))),
        _ => {}
    }
}

#[test]
fn a_report_keeps_every_key_of_the_first_release() {
    let old = load("tests/cli/fixtures/report-1.json");
    validate(&load("docs/report.schema.json"), "", &old).unwrap();
    assert_keeps(&old, Some(&run("test codes::invariant_violated --json").json()), "");
}

#[test]
fn a_trace_of_format_1_still_opens_replays_and_keeps_its_keys() {
    let (folder, old) = (Folder::new(), load("tests/cli/fixtures/trace-1.json"));
    folder.write("old.json", old.to_string());
    folder.run("check old.json").exits(1).says("`mail` took effect twice for \"customer@example.com\"");
    folder.run("replay old.json").exits(0);
    folder.run(&format!("record agent --scenario {}", old["scenario"].as_str().unwrap())).exits(0);
    assert_keeps(&old, Some(&folder.read_json("trace.json")), "");

    folder.write("old.json", load("tests/cli/fixtures/report-1.json")["results"][0]["trace"].to_string());
    folder.run("replay old.json").exits(0);
}

#[test]
fn a_report_with_the_additions_to_format_1_keeps_its_keys_and_its_traces_open() {
    let (folder, old) = (Folder::new(), load("tests/cli/fixtures/report-1-conditions.json"));
    validate(&load("docs/report.schema.json"), "", &old).unwrap();
    let targets = "conditions::payload_changed options::batch_resent options::state";
    assert_keeps(&old, Some(&folder.judge(&format!("test {targets} --json")).json()), "");
    let results = old["results"].as_array().unwrap();
    assert_eq!(results.len(), 3);
    for (result, checked) in results.iter().zip(["condition[payload_changed]", "twice for \"a\"", "SAFE  "]) {
        folder.write("old.json", result["trace"].to_string());
        folder.judge("replay old.json").exits(0).says("REPLAY MATCH");
        folder.judge("check old.json").says(checked);
    }
}
