//! The report for CI servers: JUnit XML, with a test case for each entry.

use std::collections::BTreeMap;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Entry, Report, Status, terminal};
use crate::console::{self, printable};
use crate::launch::Launch;

const SUITE: &str = "retrial";

pub(super) fn render(report: &Report) -> String {
    let mut suite = TestSuite::new(SUITE);
    let cases =
        report.entries.iter().zip(names(&report.entries)).map(|(entry, name)| case(entry, name, &report.launch));
    suite.set_time(report.elapsed()).add_test_cases(cases);
    suite.set_system_out(console::plain(&terminal::summary(report)));
    let mut document = quick_junit::Report::new(SUITE);
    document.set_time(report.elapsed()).add_test_suite(suite);
    document.to_string().expect("writing to memory cannot fail")
}

/// A name of its own for each entry. Of test cases that share one, GitLab shows only the first.
fn names(entries: &[Entry]) -> impl Iterator<Item = String> {
    let mut counts = BTreeMap::<String, usize>::new();
    entries.iter().for_each(|entry| *counts.entry(printable(&entry.name)).or_default() += 1);
    entries.iter().map(move |entry| match printable(&entry.name) {
        name if counts[&name] > 1 => printable(&format!("{name} ({})", entry.location)),
        name => name,
    })
}

fn case(entry: &Entry, name: String, launch: &Launch) -> TestCase {
    let (witnesses, obstacles) = (entry.witnesses(), entry.obstacles());
    let failure = || TestCaseStatus::non_success(NonSuccessKind::Failure);
    let obstacle = obstacles.first().map(|remark| &remark.message);
    let problem = match entry.status() {
        Status::Safe | Status::SafeIf | Status::ExpectedUnsafe => None,
        Status::Unsafe | Status::Unsettled => {
            witnesses.first().map(|worst| (failure(), worst.finding.code.name(), Some(&worst.finding.message)))
        }
        Status::UnexpectedlySafe => Some((failure(), "xpass", obstacle)),
        Status::NoVerdict => Some((TestCaseStatus::non_success(NonSuccessKind::Error), "no_verdict", obstacle)),
        Status::Skipped => {
            Some((TestCaseStatus::skipped(), "skipped", entry.conclusion.skipped.as_ref().map(|why| &why.message)))
        }
    };
    // The terminal's text has no control characters of the user's, which XML could not hold.
    let story = console::plain(&terminal::entry(entry, launch));
    let mut case = TestCase::new(name, TestCaseStatus::success());
    match problem {
        Some((mut status, kind, message)) => {
            status.set_type(kind).set_message(printable(message.map_or("", String::as_str))).set_description(story);
            case.status = status;
        }
        None => case.system_out = Some(story.into()),
    }
    let module = entry.target.path.rsplit_once("::").map_or(SUITE, |(module, _)| module);
    case.set_classname(module).set_time(entry.elapsed);
    // With `strict = false`, nothing else tells a case that passes on a condition from one that passes.
    case.add_properties(entry.conclusion.conditions().map(|witness| ("condition", witness.finding.code.name())));
    case.extra.insert("file".into(), printable(&entry.location.file).into());
    case.extra.insert("line".into(), entry.location.line.to_string().into());
    case
}
