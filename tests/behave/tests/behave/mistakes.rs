//! What cannot be run exits 2, and names its cause and place.

use crate::{feature, scenario};

const SAFE: &str = "Given the target \"fixed\"\nThen the run is safe\n";

#[test]
fn a_faulty_step_is_named_with_its_line() {
    for (step, cause, remedy) in [
        (r#"And "refund" looses its acknowledgement"#, "undefined step", "`{string} loses its acknowledg(e)ment`"),
        (r#"Then "refund" takes efect 12 times"#, "undefined step", "`{string} takes effect {int} time(s)`"),
        ("Then the playlist gives \"x\"", "undefined step", "`the playlist gave {string}`"),
        ("Then a twin step", "ambiguous step", "`a {word} step`, `a twin {word}`"),
        (r#"And "refnud" times out"#, "no site `refnud`", "`refund`"),
        (r#"And the worker crashes after "refnud""#, "no site `refnud`", "`refund`"),
        (r#"Then "refnud" takes effect 0 times"#, "no site `refnud`", "`refund`"),
        (r#"Then "is_refunded" takes effect 0 times"#, "is no write", "`refund`"),
        (r#"Then "post" takes effect twice"#, "`post` matches 2 sites", "`Blog::post`, `Forum::post`"),
        (r#"Then "post" is called twice"#, "`post` matches 2 sites", "`Blog::post`, `Forum::post`"),
        (r#"And "post" stalls"#, "`post` matches 2 sites", "`Blog::post`, `Forum::post`"),
        ("Then the orders:; | p1 |", "as a `Then` it would check nothing", "`Suite::then`"),
        ("Then the message is delivered", "as a `Then` it would check nothing", "`When`"),
        (r#"Then the run reports "duplicate""#, "`duplicate` is no finding", "`duplicate_write`"),
        (r#"And "refund" times out on call 0"#, "`0` is out of range", "from 1 on"),
        (r#"Then "refund" takes effect -1 times"#, "`-1` is out of range", "from 0 on"),
        ("When the message is delivered 0 times", "`0` is out of range", "from 1 on"),
        (r#"And "refund" stalls for ever"#, "`ever` is no length of time", "`30s`"),
        (r#"And "refund" is refused with a fatal error"#, "`fatal` is no class", "`terminal`"),
        (r#"And the faults "crash@nowhere""#, "no site `nowhere`", "help"),
        (r#"And the target "buggy""#, "has a target already", "of its own"),
        ("When the message is delivered; | a |", "takes no table", "remove it"),
    ] {
        let run = scenario("fixed", &format!("{step}; Then the run is safe")).run();
        run.ends(2, &["a.feature:4: ", cause, remedy]).lacks("PASS");
    }
}

#[test]
fn an_unknown_target_is_named() {
    scenario("fixd", "Then the run is safe").run().ends(2, &["a.feature:3: no target matches `fixd`", "::fixed`"]);
}

#[test]
fn a_scenario_must_have_a_target_and_an_expectation() {
    feature("Feature: F\nScenario: S\nThen the run is safe").run().ends(2, &["a.feature:2: ", "names no target"]);
    scenario("fixed", "When the message is delivered").run().ends(2, &["a.feature:2: ", "no `Then` step"]);
}

#[test]
fn steps_that_would_not_mean_what_they_say_are_refused() {
    for (steps, cause) in [
        ("Then the run is safe; When the message is delivered twice", "comes after an expectation"),
        ("When the message is delivered; And the orders:; | p1 |", "comes after a delivery"),
        ("When the message is delivered; And the message is delivered", "delivered 2 times"),
        ("When the message is delivered; And the message is delivered twice", "delivers message 1 already"),
        ("When message 2 is delivered; And message 1 is delivered", "message 1 cannot come after message 2"),
    ] {
        scenario("steps::shop", &format!("{steps}; Then the run is safe")).run().ends(2, &["a.feature:5: ", cause]);
    }
}

#[test]
fn a_syntax_error_is_named_with_its_line() {
    let start = format!("Feature: F\nScenario: S\n{SAFE}");
    for (text, place) in [
        (String::new(), "a.feature:1: the file is empty"),
        (format!("Scenario: S\n{SAFE}"), "a.feature:1: syntax error"),
        ("\nFeature: F\n".to_owned(), "a.feature:2: this feature has no scenario"),
        (format!("# language: xx\n{start}"), "a.feature:1: `xx` is no language"),
        (format!("{start}Oops\n\nAnd the run is safe\n"), "a.feature:5: syntax error: `Oops`"),
        (format!("{start}\nFeature: G\n"), "a.feature:6: syntax error"),
        (format!("{start}@dangling\n"), "a.feature:5: syntax error"),
        (format!("@two words\n{start}"), "a.feature:1: syntax error: `words`"),
        (format!("{start}\"\"\"\nopen\n"), "a.feature:5: syntax error: this doc string never ends"),
        (format!("{start}```\nopen\nAnd more\n```json\n1\n```\n"), "a.feature:5: syntax error: this doc string runs"),
        (format!("Feature: F\nBackground:\n{SAFE}Scenario: Later\n"), "a.feature:5: this scenario has no steps"),
        (format!("Feature: F\nScenario Outline: S\n{SAFE}"), "a.feature:2: this outline has no examples"),
        (format!("{start}Examples:\n| a |\n| 1 | 2 |\n"), "a.feature:7: syntax error: this row has 2"),
        (format!("{start}Examples:\n| a |\n| 1\n"), "a.feature:7: syntax error: this row does not end"),
        (format!("{start}Examples:\n| a |\n"), "a.feature:5: these examples have no rows"),
        (format!("Feature: F\nScenario S\n{SAFE}"), "a.feature:2: syntax error: `Scenario S`"),
        (format!("Feature: F\nScenario Outlin: S\n{SAFE}"), "a.feature:2: syntax error: `Scenario Outlin: S`"),
        (format!("{start}Rules: too late\n"), "a.feature:5: syntax error: `Rules: too late`"),
        (format!("{start}| a\n"), "a.feature:5: syntax error: this row does not end"),
        (format!("{start}| a |\n```\n```\n| b |\n"), "a.feature:6: syntax error: this doc string belongs to no"),
        (format!("{start}```\n```\n| a |\n```\n```\n"), "a.feature:8: syntax error: this doc string belongs to no"),
        (format!("{start}Examples:\n| a |\n| 1 |\n```\n```\n"), "a.feature:8: syntax error: this doc string belongs"),
        (format!("@xfail\n{start}"), "a.feature:1: `@xfail` needs a reason"),
    ] {
        feature(&text).run().ends(2, &[place]);
    }
    feature(b"Feature: F\nScenario: caf\xe9\n").run().ends(2, &["a.feature:2: this is not text in UTF-8"]);
}

#[test]
fn a_misspelt_keyword_does_not_turn_steps_into_a_description() {
    feature(format!("Feature: F\nScenario: S\nGivn \"refund\" times out\n{SAFE}"))
        .run()
        .ends(2, &["a.feature:3: ", "looks like a step"]);
    feature(format!("Feature: F\nScenaro: Lost\n{SAFE}Scenario: S\n{SAFE}"))
        .run()
        .ends(2, &["a.feature:3: ", "looks like a step"]);
    for text in [
        format!("\nFeature: F\nScenario: S\nGiven\"refund\" times out\n{SAFE}"),
        format!("\nFeature: F\nScenario Outline: S\ngiven \"refund\" <fault>\n{SAFE}Examples:\n|fault|\n|times out|"),
        "# language: fr\nFonctionnalité: F\nScénario: S\nÉtant done que \"refund\" times out\n* a step".to_owned(),
    ] {
        feature(text).run().ends(2, &["a.feature:4: ", "looks like a step"]);
    }
}

#[test]
fn a_placeholder_that_misses_its_column_is_not_taken_for_text() {
    let outline = |examples: &str| {
        feature(format!("Feature: F\nScenario Outline: S\n{SAFE}And a <size> step\nExamples:\n{examples}")).run()
    };
    outline("| sise |\n| big |").ends(2, &["a.feature:7: this table has no column for `<size>`", "`sise`"]);
    outline("| size | size |\n| big | small |").ends(2, &["a.feature:7: two columns are called `size`"]);
    outline("| size | remark |\n| big | unused |").ends(0, &["PASS"]);

    let two = format!("Feature: F\nScenario Outline: <n>\n{SAFE}And a <b> step\nExamples:\n| n |\n| 1 |\n");
    feature(&two).run().ends(0, &["PASS"]);
    feature(two + "Examples:\n| n | b |\n| 2 | big |").run().ends(2, &["a.feature:7: this table has no column"]);
}

#[test]
fn every_mistake_is_reported_once_and_nothing_runs() {
    let project = feature(format!("Feature: F\nBackground:\nGiven luck\nScenario: A\n{SAFE}Scenario: B\n{SAFE}"))
        .file("b.feature", "nonsense")
        .file("c.feature", format!("Feature: F\nScenario: S\n{SAFE}"));
    let run = project.behave(&["."]).ends(2, &["b.feature:1: syntax error"]).lacks("PASS");
    assert_eq!(run.text.matches("a.feature:3: undefined step `Given luck`").count(), 1, "{}", run.text);
}

#[test]
fn selecting_nothing_is_no_pass() {
    let project = scenario("fixed", "Then the run is safe").file("empty/notes.txt", "");
    project.behave(&["empty"]).ends(2, &["`empty` holds no feature file"]);
    project.behave(&["a.feature", "missing"]).ends(2, &["`missing` cannot be read"]);
    project.behave(&["a.feature:99"]).ends(2, &["a.feature:99: there is no scenario on this line"]);
    project.behave(&["a.feature", "--tags", "@absent"]).ends(2, &["no scenario matches `--tags`"]);
    project.behave(&["a.feature", "--tags", "@a and"]).ends(2, &["join tags with"]);
    project.behave(&["a.feature", "--scenario", "timeout@refund"]).ends(2, &["takes no `--scenario`"]);
    project.behave(&["a.feature", "--shard", "1/2"]).ends(2, &["takes no `--shard`"]);
    let variant = r#"And the faults "timeout@refund,first_redelivery=10m"; Then the run is safe"#;
    scenario("fixed", variant).run().ends(2, &["a step cannot pin a variant"]);
    project.behave(&[]).ends(2, &["<PATH>"]);
}

#[test]
fn a_faulty_definition_is_named_with_its_place() {
    let project = scenario("fixed", "Then the run is safe").env("EXTRA_PATTERN", "{number} orders");
    project.run().ends(2, &["steps.rs:", "`{number}` is no placeholder"]);
}
