//! The report for people. The text carries colour codes, which the console strips in a pipe.

use std::fmt::Write as _;

use anstyle::Style;
use retrial::__engine::{self as engine, Actor, Finding, Location, Recording, Remark, SavedCheck, Standing, Witness};

use super::story::{self, Row};
use super::{Entry, Report, Status};
use crate::console::{self, BLUE, BOLD, CYAN, DIM, GREEN, RED, YELLOW, clipped, counted, printable};
use crate::launch::Launch;

const CALL_CHARS: usize = 72;
const OUTCOME_CHARS: usize = 72;
const OUTPUT_LINES: usize = 20;
const LINE_CHARS: usize = 200;
const UNREACHED_NAMES: usize = 40;

/// One entry: its verdict, its findings, and what was searched.
pub(crate) fn entry(entry: &Entry, launch: &Launch) -> String {
    let (status, conclusion) = (entry.status(), &entry.conclusion);
    let style = match status {
        Status::Safe => GREEN,
        Status::Unsafe | Status::UnexpectedlySafe => RED,
        Status::ExpectedUnsafe | Status::NoVerdict | Status::Skipped => YELLOW,
    };
    let findings = Some(conclusion.witnesses.len()).filter(|count| *count > 0).map(|count| counted(count, "finding"));
    let facts: Vec<String> = findings
        .into_iter()
        .chain([counted(conclusion.scenarios, "scenario"), console::elapsed(entry.elapsed)])
        .collect();
    let mut text = format!(
        "{style}{}{style:#}  {BOLD}{}{BOLD:#}   {}\n",
        status.words().0,
        printable(&entry.name),
        facts.join(", ")
    );

    match (status, &entry.xfail) {
        (Status::ExpectedUnsafe, Some(reason)) => label(&mut text, "xfail", &format!("expected: {reason}")),
        (Status::UnexpectedlySafe, Some(reason)) => {
            let remark = Remark::new(
                format!("nothing went wrong, although it is marked `xfail`: {reason}"),
                "if the bug is fixed, remove the `xfail`",
            );
            doubt(&mut text, &remark, &entry.location);
        }
        (Status::Skipped, _) => conclusion.skipped.iter().for_each(|why| remark(&mut text, "reason", why)),
        _ => {}
    }
    if status != Status::Skipped && conclusion.scenarios > 0 {
        searched(&mut text, entry);
    }
    for witness in entry.witnesses() {
        text.push('\n');
        shown(&mut text, entry, witness, launch);
    }
    if status == Status::NoVerdict {
        conclusion.doubts.iter().for_each(|remark| doubt(&mut text, remark, &entry.location));
        output(&mut text, &conclusion.output);
    } else {
        conclusion.doubts.iter().for_each(|doubt| remark(&mut text, "note", doubt));
    }
    text + "\n"
}

fn searched(text: &mut String, entry: &Entry) {
    label(text, "searched", &entry.coverage());
    let fired: Vec<&str> = entry.faults_fired().into_iter().map(|(kind, _)| kind.name()).collect();
    if !fired.is_empty() {
        label(text, "faults", &fired.join(", "));
    }
    for (name, clauses) in &entry.conclusion.invariants {
        let with =
            |standing| clauses.iter().filter(move |(_, rated)| **rated == standing).map(|(clause, _)| clause.as_str());
        let groups = [(Standing::Fail, "fail"), (Standing::Pass, "pass"), (Standing::NotExercised, "not exercised")];
        let parts =
            groups.into_iter().filter(|(standing, _)| with(*standing).next().is_some()).map(|(standing, word)| {
                let named = with(standing).collect::<Vec<_>>().join(", ");
                if named.is_empty() { word.to_owned() } else { format!("{word} ({named})") }
            });
        label(text, "invariant", &format!("{name}: {}", parts.collect::<Vec<_>>().join("; ")));
    }
    entry.conclusion.notes.iter().for_each(|note| remark(text, "note", note));
}

fn shown(text: &mut String, entry: &Entry, witness: &Witness, launch: &Launch) {
    finding(text, &witness.finding, &witness.recording, Some(&entry.location), witness.is_allowed);
    if witness.is_confirmed == Some(false) {
        label(
            text,
            "note",
            "this did not come back when the scenario was run again, so it is not reproducible at will",
        );
    }
    output(text, &witness.output);
    witness.finding.help.iter().for_each(|help| label(text, "help", help));
    label(text, "rerun", &entry.rerun(witness, launch));
}

/// A finding's heading, place, story and notes.
fn finding(text: &mut String, finding: &Finding, recording: &Recording, fallback: Option<&Location>, is_allowed: bool) {
    let (word, style) = match (is_allowed, finding.is_error()) {
        (true, _) => ("allowed", CYAN),
        (false, true) => ("error", RED),
        (false, false) => ("warning", YELLOW),
    };
    let message = printable(&clipped(&finding.message, 5 * LINE_CHARS));
    let _ = writeln!(text, "{style}{word}[{}]{style:#}{BOLD}: {message}{BOLD:#}", finding.code);
    finding.location.as_ref().or(fallback).into_iter().for_each(|location| place(text, location));
    steps(text, &story::tell(recording, &finding.calls), style);
    finding.notes.iter().take(OUTPUT_LINES).for_each(|note| label(text, "note", &clipped(note, 2 * LINE_CHARS)));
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
        if !row.fault.is_empty() {
            let _ = write!(line, "   {YELLOW}<- {}{YELLOW:#}", row.fault);
        }
        let _ = writeln!(text, "{}", line.trim_end());
    }
}

fn doubt(text: &mut String, doubt: &Remark, location: &Location) {
    let _ =
        writeln!(text, "\n{RED}error{RED:#}{BOLD}: {}{BOLD:#}", printable(&clipped(&doubt.message, 5 * LINE_CHARS)));
    place(text, location);
    doubt.help.into_iter().for_each(|help| label(text, "help", help));
}

fn remark(text: &mut String, name: &str, remark: &Remark) {
    label(text, name, &remark.message);
    remark.help.into_iter().for_each(|help| label(text, "help", help));
}

fn place(text: &mut String, location: &Location) {
    let _ = writeln!(text, "  {BLUE}-->{BLUE:#} {}", printable(&location.to_string()));
}

fn label(text: &mut String, name: &str, line: &str) {
    let _ = writeln!(text, "   {CYAN}{name}{CYAN:#}: {}", printable(line));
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
pub(crate) fn summary(report: &Report) -> String {
    let mut text = String::new();
    let unreached: Vec<&str> = report.unreached().map(|site| site.path.as_str()).collect();
    if !unreached.is_empty() {
        let (named, rest) = unreached.split_at(unreached.len().min(UNREACHED_NAMES));
        let rest =
            if rest.is_empty() { String::new() } else { format!(", and {} more that `--json` names", rest.len()) };
        let _ = writeln!(text, "{CYAN}not reached{CYAN:#}: {}{rest}", printable(&named.join(", ")));
    }
    if !engine::sees_threads() {
        let _ = writeln!(
            text,
            "{CYAN}note{CYAN:#}: this platform does not show what threads wait for, so slow background work may be missed"
        );
    }
    if report.is_interrupted {
        let _ = writeln!(text, "{YELLOW}interrupted{YELLOW:#}: this is only what was found so far");
    } else if report.entries.iter().all(|entry| entry.status() == Status::Skipped) {
        let _ = writeln!(text, "{RED}error{RED:#}: everything was skipped, so there is no verdict");
    }
    let tally =
        Status::ALL.map(|status| (status, report.entries.iter().filter(|entry| entry.status() == status).count()));
    let tally: Vec<String> = tally
        .iter()
        .filter(|(_, count)| *count > 0)
        .map(|(status, count)| format!("{count} {}", status.words().1))
        .collect();
    let scenarios: u64 = report.entries.iter().map(|entry| entry.conclusion.scenarios).sum();
    let elapsed = console::elapsed(report.entries.iter().map(|entry| entry.elapsed).sum());
    let _ = writeln!(text, "{BOLD}{}{BOLD:#}; {} in {elapsed}", tally.join(", "), counted(scenarios, "scenario"));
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
    let mut text = format!(
        "{RED}UNSAFE{RED:#}  {BOLD}{target}{BOLD:#}   {}, {calls}\n",
        counted(checked.findings.len(), "finding")
    );
    for found in &checked.findings {
        text.push('\n');
        finding(&mut text, found, &checked.recording, None, false);
        found.help.iter().for_each(|help| label(&mut text, "help", help));
    }
    text
}
