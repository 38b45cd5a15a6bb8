//! Gherkin's constructs, and files as people save them.

use crate::{feature, scenario};

const CLEAN: &str = r#"@all
Feature: Café
  Rules apply, and this is only prose.

  Background:
    Given the target "fixed"

  @plain
  Scenario: Déjà vu
    When the message is delivered 3 times
    Then "refund" takes effect 1 time

  @ruled
  Rule: Keys
    Background:
      Given the target "steps::shop"
      And the orders:
        | é1 |

    Scenario Outline: A <fault>
      Given the note:
        """
        <fault>
          indented
        """
      And "refund" <fault>
      Then the note is "<fault>\n  indented"
      * the refunds are "é1"
      And "refund" is called <calls> times

      Examples:
        | fault     | calls |
        | times out | 2     |

      @wrong
      Examples:
        | fault      | calls |
        | is refused | 3     |
"#;
const VERDICTS: [&str; 3] = ["Café: Déjà vu 9 safe", "Café: A times out 33 safe", "Café: A is refused 38 unsafe"];

#[track_caller]
fn assert_reads_as_clean(content: impl AsRef<[u8]>) {
    let run = feature(content).behave(&["a.feature", "--json"]).ends(1, &["\"line\": 29", "was called 2 times"]);
    assert_eq!(run.verdicts(), VERDICTS);
}

#[test]
fn backgrounds_rules_and_outlines_are_spelt_out() {
    assert_reads_as_clean(CLEAN);
}

#[test]
fn encodings_and_line_ends_change_nothing() {
    let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{CLEAN}").encode_utf16().flat_map(unit).collect::<Vec<_>>();
    assert_reads_as_clean(format!("\u{feff}{CLEAN}"));
    assert_reads_as_clean(format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")));
    assert_reads_as_clean(CLEAN.replace('\n', "\r"));
    assert_reads_as_clean(CLEAN.trim_end());
    assert_reads_as_clean(CLEAN.replace('é', "e\u{301}"));
    assert_reads_as_clean(utf16(u16::to_le_bytes));
    assert_reads_as_clean(utf16(u16::to_be_bytes));
}

#[test]
fn white_space_and_comments_change_nothing() {
    assert_reads_as_clean(CLEAN.replace('\n', " \t \n"));
    assert_reads_as_clean(CLEAN.replace("        ", "\t\t").replace("\n      ", "\n\t").replace("| ", "|\t"));
    assert_reads_as_clean(CLEAN.replace("Given ", "Given\t").replace("\" takes effect", "\"\u{a0}takes  effect"));
    assert_reads_as_clean(format!("    {}", CLEAN.replace('\n', "\n    ")));
    assert_reads_as_clean(CLEAN.replace("\n\n", "\n  # Given a comment | @x\n").replace("@plain", "@plain # why"));
    assert_reads_as_clean(CLEAN.replace("\"refund\"", "“refund”"));
}

#[test]
fn a_language_header_changes_the_keywords() {
    let words = [
        ("Feature:", "Fonctionnalité:", "Funktionalität:"),
        ("Background:", "Contexte:", "Grundlage:"),
        ("Scenario Outline:", "Plan du scénario:", "Szenariogrundriss:"),
        ("Scenario:", "Scénario:", "Szenario:"),
        ("Rule:", "Règle:", "Regel:"),
        ("Examples:", "Exemples:", "Beispiele:"),
        ("Given ", "Étant donné que ", "Angenommen "),
        ("When ", "Quand ", "Wenn "),
        ("Then ", "Alors ", "Dann "),
        ("And ", "Et ", "Und "),
    ];
    let english = CLEAN.replace("@all", "HEADER");
    let french = words.iter().fold(english.clone(), |text, (word, french, _)| text.replace(word, french));
    let german = words.iter().fold(english.clone(), |text, (word, _, german)| text.replace(word, german));
    assert_reads_as_clean(english.replace("HEADER", "# language: en"));
    assert_reads_as_clean(french.replace("HEADER", "\u{feff}# language: fr \r"));
    assert_reads_as_clean(german.replace("HEADER", "  #language:de"));
    feature(french.replace("HEADER", "")).run().ends(2, &["a.feature:2: syntax error", "# language:"]);
}

#[test]
fn tags_are_inherited_and_lines_pick_scenarios() {
    for (arguments, picked) in [
        (&["a.feature", "--tags", "@all and not @wrong"][..], &[0, 1][..]),
        (&["a.feature", "--tags", "@ruled"], &[1, 2]),
        (&["a.feature", "--tags", "not (@plain or @wrong)"], &[1]),
        (&["a.feature:10"], &[0]),
        (&["a.feature:20"], &[1, 2]),
        (&["a.feature:38", "./a.feature:9"], &[0, 2]),
        (&["a.feature:38", ".", "a.feature"], &[0, 1, 2]),
    ] {
        let verdicts = feature(CLEAN).behave(&[arguments, &["--json"]].concat()).verdicts();
        assert_eq!(verdicts, picked.iter().map(|at| VERDICTS[*at]).collect::<Vec<_>>(), "{arguments:?}");
    }
}

#[test]
fn rows_are_told_apart_by_their_cells_if_the_title_has_none() {
    let run = feature(CLEAN.replace("A <fault>", "Faults")).behave(&["a.feature:33", "--json"]);
    assert_eq!(run.verdicts(), ["Café: Faults [times out, 2] 33 safe"]);
}

#[test]
fn folders_are_walked_in_order() {
    let one = |name| format!("Feature: {name}\nScenario: S\nGiven the target \"fixed\"\nThen the run is safe");
    let project = feature(one("A")).file("deep/er/c.FEATURE", one("C")).file("b.feature", one("B"));
    let project = project.file("._a.feature", [0, 5, 22]).file("notes.md", "no feature");
    #[cfg(unix)]
    std::os::unix::fs::symlink("..", project.folder.path().join("deep/up")).unwrap();
    assert_eq!(project.behave(&[".", "--json"]).verdicts(), ["A: S 2 safe", "B: S 2 safe", "C: S 2 safe"]);
}

#[test]
fn a_description_may_start_like_a_keyword() {
    for line in ["Rules: one for each order", "Examples: none yet", "Scenarios:", "Background reading: the guide"] {
        assert_reads_as_clean(CLEAN.replace("Rules apply, and this is only prose.", line));
    }
}

#[test]
fn text_after_the_last_bar_of_a_row_is_ignored() {
    assert_reads_as_clean(CLEAN.replace("| é1 |", "| é1 | the only one").replace("| 2     |", "| 2     | retried"));
}

#[test]
fn a_step_may_have_both_a_table_and_a_doc_string() {
    let (table, doc_string) = ("| p1 |; | p2 |", "```; fragile; ```");
    for (first, second) in [(table, doc_string), (doc_string, table)] {
        let checks = r#"Then the note is "fragile"; And "refund" takes effect twice"#;
        scenario("steps::shop", &format!("And the orders, with a note:; {first}; {second}; {checks}"))
            .run()
            .ends(0, &["PASS"]);
        let unread = scenario("steps::shop", &format!("And the orders:; {first}; {second}; {checks}"));
        unread.run().ends(2, &["did not read its doc string"]);
    }
}

#[test]
fn no_two_test_cases_of_a_junit_report_share_a_name() {
    let one =
        |title, times| format!("Scenario: {title}\nGiven the target \"fixed\"\nThen \"refund\" takes effect {times}\n");
    let (passes, fails, alone) = (one("S", "once"), one("S", "twice"), one("Alone", "once"));
    let project = feature(format!("Feature: F\nRule: Cards\n{passes}{alone}Rule: Cash\n{fails}"))
        .file("b.feature", format!("Feature: G\n{passes}{passes}"))
        .file("c.feature", format!("Feature: G\n{fails}"));
    project.behave(&["a.feature", "b.feature", "c.feature", "--junit", "junit.xml"]).ends(1, &[]);
    let report = project.read("junit.xml");
    let cases = report.split("<testcase name=\"").skip(1);
    let cases: Vec<_> = cases.map(|case| (case.split('"').next().unwrap(), case.contains("<failure"))).collect();
    let expected = [
        ("F: S (Cards)", false),
        ("F: Alone", false),
        ("F: S (Cash)", true),
        ("G: S (b.feature:2)", false),
        ("G: S (b.feature:5)", false),
        ("G: S (c.feature:2)", true),
    ];
    assert_eq!(cases, expected);
    assert_eq!(project.behave(&["a.feature:10", "--json"]).verdicts(), ["F: S (Cash) 10 unsafe"]);
}
