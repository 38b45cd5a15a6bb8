//! The report for people. The text carries colour codes, which the console strips in a pipe.

use std::fmt::Write as _;

use anstyle::Style;

use super::entry::story_of;
use super::story::{self, CALL_CHARS, Row};
use super::{Entry, Report, Status};
use crate::check::SavedCheck;
use crate::console::{self, BLUE, BOLD, CYAN, DIM, GREEN, RED, YELLOW, counted, printable};
use crate::launch::Launch;
use crate::model::{Actor, Finding, Location};
use crate::search::Remark;
use crate::text::clipped;

/// Lists and stories fold to stay within this.
const PAGE_CHARS: usize = 120;
const OUTCOME_CHARS: usize = 72;
const OUTPUT_LINES: usize = 20;
const LINE_CHARS: usize = 200;
const UNREACHED_NAMES: usize = 40;

/// One entry: its verdict, its findings, and what was searched.
pub(crate) fn entry(entry: &Entry, launch: &Launch) -> String {
    let status = entry.status();
    let style = match status {
        Status::Safe => GREEN,
        Status::Unsettled | Status::Unsafe | Status::UnexpectedlySafe => RED,
        Status::SafeIf | Status::ExpectedUnsafe | Status::NoVerdict | Status::Skipped => YELLOW,
    };
    let (word, name) = (entry.heading(), printable(&entry.name));
    let mut text = format!("{style}{word}{style:#}  {BOLD}{name}{BOLD:#}   {}\n", entry.figures());
    for (name, fact) in entry.facts() {
        match name {
            "faults" | "pruned" => list(&mut text, "   ", name, &fact),
            _ => label(&mut text, name, &fact),
        }
    }
    for witness in entry.witnesses() {
        finding(&mut text, super::grade(witness), &witness.finding, &story_of(witness), Some(&entry.location));
        super::notes(witness).for_each(|note| label(&mut text, "note", &clipped(note, 2 * LINE_CHARS)));
        output(&mut text, &witness.output);
        witness.finding.help.iter().for_each(|help| label(&mut text, "help", help));
        label(&mut text, "rerun", &entry.rerun(witness, launch));
    }
    entry.obstacles().iter().for_each(|remark| obstacle(&mut text, remark, &entry.location));
    if status == Status::NoVerdict {
        output(&mut text, &entry.conclusion.output);
    }
    assumes(&mut text, &entry.assumes(), !entry.conclusion.witnesses.is_empty());
    text + "\n"
}

/// The block of what the verdict rests on, which stands apart from any findings before it.
fn assumes(text: &mut String, clauses: &[String], follows_findings: bool) {
    const LABEL: &str = "assumes";
    text.extend((follows_findings && !clauses.is_empty()).then_some('\n'));
    clauses.first().into_iter().for_each(|first| label(text, LABEL, first));
    for clause in clauses.iter().skip(1) {
        let _ = writeln!(text, "   {:margin$}{}", "", printable(clause), margin = LABEL.len() + 2);
    }
}

fn style_of(word: &str) -> Style {
    match word {
        "error" => RED,
        "condition" | "warning" | "interrupted" => YELLOW,
        _ => CYAN,
    }
}

/// A finding's heading, place and story.
fn finding(text: &mut String, grade: &str, finding: &Finding, story: &[Row], fallback: Option<&Location>) {
    let (style, message) = (style_of(grade), printable(&clipped(&finding.message, 5 * LINE_CHARS)));
    let _ = writeln!(text, "\n{style}{grade}[{}]{style:#}{BOLD}: {message}{BOLD:#}", finding.code);
    finding.location.as_ref().or(fallback).into_iter().for_each(|location| place(text, location));
    steps(text, story, style);
}

fn steps(text: &mut String, rows: &[Row], mark: Style) {
    let fit = |text: &str, limit| clipped(&printable(text), limit);
    let calls = || rows.iter().filter(|row| row.call.is_some());
    let width = calls().map(|row| fit(&row.text, CALL_CHARS).chars().count()).max().unwrap_or(0);
    let has_lanes = rows.iter().any(|row| row.actor == Some(Actor::B));
    for row in rows {
        let (lanes, who) = match row.actor {
            Some(Actor::A) => ("* |  ", "worker A"),
            Some(Actor::B) => ("| *  ", "worker B"),
            Some(Actor::Settle) => ("     ", "settle"),
            None => ("| |  ", ""),
        };
        let number = row.call.map(|(number, _)| number.to_string()).unwrap_or_default();
        let mut line =
            format!("{BLUE}{number:>4}{BLUE:#}  {DIM}{}{DIM:#}{who:8}  ", if has_lanes { lanes } else { "" });
        let margin = console::plain(&line).chars().count();
        let style = if row.is_marked { mark } else { Style::new() };
        let _ = match row.call {
            Some((_, kind)) => {
                write!(
                    line,
                    "{kind:6} {:width$}  {style}{}{style:#}",
                    fit(&row.text, CALL_CHARS),
                    fit(&row.outcome, OUTCOME_CHARS)
                )
            }
            None => write!(line, "{DIM}{}{DIM:#}", fit(&row.text, CALL_CHARS + OUTCOME_CHARS)),
        };
        let is_crowded = console::plain(&line).chars().count() + "   <- ".len() + row.fault.len() > PAGE_CHARS;
        let _ = match (row.fault.as_str(), row.call) {
            ("", _) => Ok(()),
            (fault, Some(_)) if is_crowded => {
                let (lanes, indent) = (if has_lanes { "| |" } else { "" }, margin + 1);
                write!(line, "\n      {DIM}{lanes:indent$}{DIM:#}{YELLOW}^ {fault}{YELLOW:#}")
            }
            (fault, _) => write!(line, "   {YELLOW}<- {fault}{YELLOW:#}"),
        };
        let _ = writeln!(text, "{}", line.trim_end());
    }
}

fn obstacle(text: &mut String, doubt: &Remark, location: &Location) {
    let _ =
        writeln!(text, "\n{RED}error{RED:#}{BOLD}: {}{BOLD:#}", printable(&clipped(&doubt.message, 5 * LINE_CHARS)));
    place(text, location);
    doubt.help.into_iter().for_each(|help| label(text, "help", help));
}

fn place(text: &mut String, location: &Location) {
    let _ = writeln!(text, "  {BLUE}-->{BLUE:#} {}", printable(&location.to_string()));
}

fn label(text: &mut String, name: &str, line: &str) {
    let _ = writeln!(text, "   {CYAN}{name}{CYAN:#}: {}", printable(line));
}

/// A label and its items, folded after their commas.
fn list(text: &mut String, indent: &str, name: &str, items: &str) {
    let margin = indent.len() + name.len() + 1;
    let mut column = margin;
    let _ = write!(text, "{indent}{CYAN}{name}{CYAN:#}:");
    for item in printable(items).split_inclusive(", ").map(str::trim_end) {
        let width = 1 + item.chars().count();
        if column > margin && column + width > PAGE_CHARS {
            let _ = write!(text, "\n{:margin$}", "");
            column = margin;
        }
        let _ = write!(text, " {item}");
        column += width;
    }
    text.push('\n');
}

/// The end of what a scenario printed.
fn output(text: &mut String, output: &str) {
    let lines: Vec<&str> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    let shown = &lines[lines.len().saturating_sub(OUTPUT_LINES)..];
    if !shown.is_empty() {
        label(
            text,
            "output",
            &format!("the scenario printed{}", if shown.len() < lines.len() { ", in the end" } else { "" }),
        );
    }
    for line in shown {
        let _ = writeln!(text, "     {DIM}|{DIM:#} {}", clipped(&printable(line), LINE_CHARS));
    }
}

/// The closing lines.
pub(super) fn summary(report: &Report) -> String {
    let mut text = String::new();
    let unreached = report.unreached_paths();
    if !unreached.is_empty() {
        let (named, rest) = unreached.split_at(unreached.len().min(UNREACHED_NAMES));
        let rest =
            if rest.is_empty() { String::new() } else { format!(", and {} more that `--json` names", rest.len()) };
        list(&mut text, "", "not reached", &(named.join(", ") + &rest));
    }
    if let Some((word, caveat)) = report.caveat() {
        let style = style_of(word);
        let _ = writeln!(text, "{style}{word}{style:#}: {caveat}");
    }
    let tally: Vec<String> =
        report.tally().map(|(status, count)| format!("{count} {}", status.in_tally(report.is_behaviour()))).collect();
    let _ = writeln!(text, "{BOLD}{}{BOLD:#}; {}", tally.join(", "), report.effort());
    text
}

/// What `check` found in a saved trace.
pub(crate) fn saved_check(checked: &SavedCheck) -> String {
    let (target, calls) = (printable(&checked.recording.target), counted(checked.recording.operations.len(), "call"));
    if checked.findings.is_empty() {
        return format!(
            "{GREEN}SAFE{GREEN:#}  {BOLD}{target}{BOLD:#}   no duplicate among the {calls} of this one trace\n"
        );
    }
    let errors = checked.findings.iter().filter(|found| found.is_error()).count();
    let (style, word) = if errors > 0 { (RED, "UNSAFE") } else { (YELLOW, "SAFE IF") };
    let counts = super::entry::counts(errors, checked.findings.len() - errors);
    let mut text = format!("{style}{word}{style:#}  {BOLD}{target}{BOLD:#}   {counts}{calls}\n");
    for found in &checked.findings {
        finding(&mut text, found.severity.name(), found, &story::tell(&checked.recording, &found.calls), None);
        found.notes.iter().for_each(|note| label(&mut text, "note", &clipped(note, 2 * LINE_CHARS)));
        found.help.iter().for_each(|help| label(&mut text, "help", help));
    }
    text
}
