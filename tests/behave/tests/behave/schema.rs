//! A report of `behave` fits the published schema.

use boon::{Compiler, Schemas};
use serde_json::{Value, json};

use crate::feature;

/// A scenario for each way in which `behave` makes or changes a finding, and for each verdict.
const EVERY_KIND: &str = r#"Feature: F
  Scenario: An allowed finding
    Given the target "buggy"
    When the message is delivered twice
    Then the run reports "duplicate_write"
  Scenario: Each kind of expectation fails
    Given the target "racy"
    When the message is delivered concurrently
    Then the run is safe
    And "refund" takes effect once
    And the refunds are "p2"
    And the run reports "lost_write"
  Scenario: A fault never fires
    Given the target "fixed"
    And "notify" times out
    Then the run is safe
  @xfail(it aborts)
  Scenario: A run does not end
    Given the target "brittle"
    And "refund" is refused
    Then the run is safe
  Scenario: A step cannot arrange the world
    Given the target "fixed"
    And a step that fails
    Then the run is safe
  @requires:magic
  Scenario: It is skipped
    Given the target "fixed"
    Then the run is safe
"#;

#[test]
fn a_report_with_every_verdict_fits_the_schema() {
    let run = feature(EVERY_KIND).behave(&["a.feature", "--json"]);
    let verdicts = run.verdicts();
    let verdicts: Vec<_> = verdicts.iter().filter_map(|row| row.rsplit(' ').next()).collect();
    assert_eq!(verdicts, ["safe", "unsafe", "unsafe", "unsafe", "no_verdict", "skipped"]);

    // The schema tolerates the keys of later releases. This release must describe all of its own.
    let mut schema: Value = serde_json::from_str(include_str!("../../../../docs/report.schema.json")).unwrap();
    schema["additionalProperties"] = json!(false);
    let definitions = schema["$defs"].as_object_mut().unwrap().values_mut();
    for definition in definitions.filter(|definition| definition.get("properties").is_some()) {
        definition["additionalProperties"] = json!(false);
    }
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    compiler.enable_format_assertions();
    compiler.add_resource("urn:retrial:report", schema).unwrap();
    let compiled = compiler.compile("urn:retrial:report", &mut schemas).unwrap();
    let report: Value = serde_json::from_str(&run.stdout).unwrap();
    schemas.validate(&report, compiled).unwrap_or_else(|error| panic!("{error:#}"));
}
