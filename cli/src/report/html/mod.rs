//! The report as one web page. It has no script, and fetches nothing.

mod coverage;
mod timeline;

use std::fmt::{self, Display, Write as _};

use super::{Entry, Report, Status};
use crate::console::{clipped, printable};
use crate::error::Exit;
use crate::launch::Launch;
use crate::model::Location;
use crate::search::Witness;

const STYLE: &str = include_str!("style.css");
const TEXT_CHARS: usize = 2_000;

/// Users' text, made safe to stand in an element or in a quoted attribute.
struct Text<'a>(&'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        printable(self.0).chars().try_for_each(|character| match character {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '"' => f.write_str("&quot;"),
            '\'' => f.write_str("&#39;"),
            other => f.write_char(other),
        })
    }
}

/// A sentence, in which what stands between backticks is code.
struct Prose<'a>(&'a str);

impl Display for Prose<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = clipped(self.0, TEXT_CHARS);
        let mut rest = text.as_str();
        while let Some((before, (code, after))) =
            rest.split_once('`').and_then(|(before, opened)| Some((before, opened.split_once('`')?)))
        {
            write!(f, "{}<code>{}</code>", Text(before), Text(code))?;
            rest = after;
        }
        Text(rest).fmt(f)
    }
}

pub(super) fn render(report: &Report) -> String {
    let mut html = String::new();
    page(&mut html, report).expect("writing to memory cannot fail");
    html
}

fn page(html: &mut String, report: &Report) -> fmt::Result {
    let (tone, headline) = headline(report);
    writeln!(
        html,
        "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n\
         <meta name=viewport content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>retrial: {headline}</title>\n<style>\n{STYLE}</style>\n\
         <header class={tone}><p class=brand>retrial {}</p><h1>{headline}</h1><p class=tally>",
        env!("CARGO_PKG_VERSION")
    )?;
    for (status, count) in report.tally() {
        writeln!(
            html,
            "<span class=\"badge {}\">{count} {}</span>",
            tone_of(status),
            status.in_tally(report.is_behaviour())
        )?;
    }
    writeln!(html, "<span class=dim>{}</span></p>", report.effort())?;
    for (label, caveat) in report.caveats() {
        writeln!(html, "<p><b>{label}:</b> {caveat}</p>")?;
    }
    writeln!(html, "</header>\n<main>")?;

    let mut entries: Vec<(usize, &Entry)> = report.entries.iter().enumerate().collect();
    entries.sort_by_key(|(_, entry)| rank(entry.status()));
    verdicts(html, &entries)?;
    writeln!(html, "<h2>Targets</h2>")?;
    entries.iter().try_for_each(|(number, entry)| target(html, *number, entry, &report.launch))?;
    coverage::of_report(html, report)?;
    writeln!(html, "</main>\n</html>")
}

/// The page's tone, and what it says first.
fn headline(report: &Report) -> (&'static str, &'static str) {
    let has = |status| report.entries.iter().any(|entry| entry.status() == status);
    match report.exit() {
        Exit::NoVerdict if !has(Status::Unsafe) => ("warn", "No verdict"),
        Exit::Safe if report.is_behaviour() => ("good", "Every scenario is as expected"),
        Exit::Safe if has(Status::SafeIf) => ("warn", "Safe only on a condition"),
        Exit::Safe if has(Status::ExpectedUnsafe) => ("good", "Every verdict is as expected"),
        Exit::Safe => ("good", "Safe to retry, as far as was searched"),
        _ if report.is_behaviour() => ("bad", "Not every scenario is as expected"),
        _ if has(Status::Unsafe) => ("bad", "Not safe to retry"),
        _ => ("bad", "A target that is marked unsafe is safe"),
    }
}

/// What needs somebody's attention comes first.
fn rank(status: Status) -> u8 {
    match status {
        Status::Unsafe | Status::UnexpectedlySafe => 0,
        Status::NoVerdict | Status::SafeIf => 1,
        Status::ExpectedUnsafe => 2,
        Status::Safe => 3,
        Status::Skipped => 4,
    }
}

fn tone_of(status: Status) -> &'static str {
    match status {
        Status::Safe => "good",
        Status::Unsafe | Status::UnexpectedlySafe => "bad",
        Status::NoVerdict | Status::SafeIf => "warn",
        Status::ExpectedUnsafe => "known",
        Status::Skipped => "idle",
    }
}

fn badge(entry: &Entry) -> String {
    let (status, is_behaviour) = (entry.status(), entry.behaviour.is_some());
    let word =
        if status == Status::ExpectedUnsafe && !is_behaviour { "UNSAFE, xfail" } else { status.heading(is_behaviour) };
    format!("<span class=\"badge {}\">{word}</span>", tone_of(status))
}

fn verdicts(html: &mut String, entries: &[(usize, &Entry)]) -> fmt::Result {
    writeln!(html, "<h2>Verdicts</h2>\n<div class=\"card scroll\"><table class=verdicts>")?;
    writeln!(html, "<tr><th>Verdict<th>Target<th>What was found<th class=number>Scenarios")?;
    for (number, entry) in entries {
        let (witnesses, obstacles) = (entry.witnesses(), entry.obstacles());
        let remark = obstacles.first().or(entry.conclusion.skipped.as_ref()).map(|remark| &remark.message);
        let gist = remark.or(witnesses.first().map(|worst| &worst.finding.message));
        let more = match witnesses.len().saturating_sub(usize::from(remark.is_none())) {
            0 => String::new(),
            more => format!(" <span class=dim>and {more} more</span>"),
        };
        writeln!(
            html,
            "<tr><td>{}<td><a href=#target-{number}>{}</a><td>{}{more}<td class=number>{}{}",
            badge(entry),
            Text(&entry.name),
            gist.map_or_else(
                || "<span class=dim>nothing</span>".to_owned(),
                |gist| Prose(&clipped(gist, 160)).to_string()
            ),
            if entry.conclusion.left_out > 0 { "<span class=dim>a sample of</span> " } else { "" },
            indicatif::HumanCount(entry.conclusion.scenarios),
        )?;
    }
    writeln!(html, "</table></div>")
}

fn target(html: &mut String, number: usize, entry: &Entry, launch: &Launch) -> fmt::Result {
    let obstacles = entry.obstacles();
    let is_open = !entry.conclusion.witnesses.is_empty() || !obstacles.is_empty();
    writeln!(
        html,
        "<details class=\"card target\"{}><summary>{}<h3>{}</h3><span class=dim>{}</span></summary>",
        if is_open { " open" } else { "" },
        badge(entry),
        Text(&entry.name),
        entry.figures()
    )?;
    // A link to something inside a closed element opens it.
    writeln!(html, "<dl id=target-{number}><dt>at<dd><code>{}</code>", Text(&entry.location.to_string()))?;
    entry.facts().iter().try_for_each(|(label, fact)| writeln!(html, "<dt>{label}<dd>{}", Prose(fact)))?;
    writeln!(html, "</dl>")?;
    entry.witnesses().into_iter().try_for_each(|witness| finding(html, entry, witness, launch))?;
    for obstacle in &obstacles {
        heading(html, "error", "error", &obstacle.message, &entry.location)?;
        writeln!(html, "<dl>")?;
        obstacle.help.iter().try_for_each(|help| writeln!(html, "<dt>help<dd>{}", Prose(help)))?;
        output(html, &entry.conclusion.output)?;
        writeln!(html, "</dl></section>")?;
    }
    coverage::of_entry(html, entry)?;
    writeln!(html, "</details>")
}

/// Opens a section.
fn heading(html: &mut String, grade: &str, label: &str, message: &str, location: &Location) -> fmt::Result {
    writeln!(html, "<section class=\"finding {grade}\"><h4><span class=grade>{label}:</span> {}</h4>", Prose(message))?;
    writeln!(html, "<p class=place>{}</p>", Text(&location.to_string()))
}

fn finding(html: &mut String, entry: &Entry, witness: &Witness, launch: &Launch) -> fmt::Result {
    let (finding, grade) = (&witness.finding, super::grade(witness));
    let location = finding.location.as_ref().unwrap_or(&entry.location);
    heading(html, grade, &format!("{grade}[{}]", finding.code), &finding.message, location)?;
    timeline::draw(html, &super::story::tell(&witness.recording, &finding.calls))?;
    writeln!(html, "<dl>")?;
    super::notes(witness).try_for_each(|note| writeln!(html, "<dt>note<dd>{}", Prose(note)))?;
    output(html, &witness.output)?;
    finding.help.iter().try_for_each(|help| writeln!(html, "<dt>help<dd>{}", Prose(help)))?;
    writeln!(html, "<dt>rerun<dd><pre class=command>{}</pre></dl></section>", Text(&entry.rerun(witness, launch)))
}

fn output(html: &mut String, output: &str) -> fmt::Result {
    if output.trim().is_empty() {
        return Ok(());
    }
    let lines: Vec<String> = output.trim().lines().map(|line| Text(line).to_string()).collect();
    writeln!(html, "<dt>output<dd><pre>{}</pre>", lines.join("\n"))
}
