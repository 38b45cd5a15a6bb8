//! The report as one web page. It has no script, and fetches nothing.

mod coverage;
mod timeline;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Entry, Report, Status};
use crate::console::printable;
use crate::error::Exit;
use crate::launch::Launch;
use crate::model::Location;
use crate::search::Witness;
use crate::text::clipped;

const STYLE: &str = include_str!("style.css");
const TEXT_CHARS: usize = 2_000;

/// A sentence, in which what stands between backticks is code.
fn prose(sentence: &str) -> Markup {
    let sentence = printable(&clipped(sentence, TEXT_CHARS));
    let pieces: Vec<&str> = sentence.split('`').collect();
    html! {
        @for (position, piece) in pieces.iter().enumerate() {
            @if position % 2 == 0 { (piece) } @else if position + 1 < pieces.len() { code { (piece) } } @else { "`" (piece) }
        }
    }
}

pub(super) fn render(report: &Report) -> String {
    let (tone, headline) = headline(report);
    let mut entries: Vec<(usize, &Entry)> = report.entries.iter().enumerate().collect();
    entries.sort_by_key(|(_, entry)| rank(entry.status()));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
            title { "retrial: " (headline) }
            style { (PreEscaped(STYLE)) }
            header.(tone) {
                p.brand { "retrial " (env!("CARGO_PKG_VERSION")) }
                h1 { (headline) }
                p.tally {
                    @for (status, count) in report.tally() {
                        span.badge.(tone_of(status)) { (count) " " (status.in_tally(report.is_behaviour())) } " "
                    }
                    span.dim { (report.effort()) }
                }
                @if let Some((label, caveat)) = report.caveat() { p { b { (label) ":" } " " (prose(caveat)) } }
            }
            main {
                (verdicts(&entries))
                h2 { "Targets" }
                @for (number, entry) in &entries { (target(*number, entry, &report.launch)) }
                (coverage::of_report(report))
            }
        }
    };
    page.into_string() + "\n"
}

/// The page's tone, and what it says first.
fn headline(report: &Report) -> (&'static str, &'static str) {
    let has = |status| report.entries.iter().any(|entry| entry.status() == status);
    match report.exit() {
        Exit::NoVerdict if !has(Status::Unsafe) => ("warn", "No verdict"),
        Exit::Safe if has(Status::SafeIf) => ("warn", "Safe only on a condition"),
        Exit::Safe if report.is_behaviour() => ("good", "Every scenario is as expected"),
        Exit::Safe if has(Status::ExpectedUnsafe) => ("good", "Every verdict is as expected"),
        Exit::Safe => ("good", "Safe to retry, as far as was searched"),
        _ if report.is_behaviour() => ("bad", "Not every scenario is as expected"),
        _ if has(Status::Unsafe) => ("bad", "Not safe to retry"),
        _ if has(Status::Unsettled) => ("bad", "Safe only on a condition"),
        _ => ("bad", "A target that is marked unsafe is safe"),
    }
}

/// What needs somebody's attention comes first.
fn rank(status: Status) -> u8 {
    match status {
        Status::Unsafe | Status::UnexpectedlySafe => 0,
        Status::NoVerdict | Status::Unsettled | Status::SafeIf => 1,
        Status::ExpectedUnsafe => 2,
        Status::Safe => 3,
        Status::Skipped => 4,
    }
}

fn tone_of(status: Status) -> &'static str {
    match status {
        Status::Safe => "good",
        Status::Unsettled | Status::Unsafe | Status::UnexpectedlySafe => "bad",
        Status::NoVerdict | Status::SafeIf => "warn",
        Status::ExpectedUnsafe => "known",
        Status::Skipped => "idle",
    }
}

fn badge(entry: &Entry) -> Markup {
    let is_expected = entry.status() == Status::ExpectedUnsafe && entry.behaviour.is_none();
    html! { span.badge.(tone_of(entry.status())) { (entry.heading()) @if is_expected { ", xfail" } } }
}

fn verdicts(entries: &[(usize, &Entry)]) -> Markup {
    html! {
        h2 { "Verdicts" }
        div.card.scroll { table.verdicts {
            tr { th { "Verdict" } th { "Target" } th { "What was found" } th.number { "Scenarios" } }
            @for (number, entry) in entries {
                tr {
                    td { (badge(entry)) }
                    td { a href={ "#target-" (number) } { (printable(&entry.name)) } }
                    td { (gist(entry)) }
                    td.number {
                        @if entry.conclusion.left_out > 0 { span.dim { "a sample of" } " " }
                        (indicatif::HumanCount(entry.conclusion.scenarios))
                    }
                }
            }
        } }
    }
}

/// The worst that there is to say about an entry, and how much more there is.
fn gist(entry: &Entry) -> Markup {
    let (witnesses, obstacles) = (entry.witnesses(), entry.obstacles());
    let remark = obstacles.first().or(entry.conclusion.skipped.as_ref()).map(|remark| &remark.message);
    let worst = remark.or(witnesses.first().map(|worst| &worst.finding.message));
    let more = witnesses.len().saturating_sub(usize::from(remark.is_none()));
    html! {
        @if let Some(worst) = worst { (prose(&clipped(worst, 160))) } @else { span.dim { "nothing" } }
        @if more > 0 { " " span.dim { "and " (more) " more" } }
    }
}

fn target(number: usize, entry: &Entry, launch: &Launch) -> Markup {
    let (obstacles, assumes) = (entry.obstacles(), entry.assumes());
    html! {
        details.card.target open[!entry.conclusion.witnesses.is_empty() || !obstacles.is_empty()] {
            summary { (badge(entry)) h3 { (printable(&entry.name)) } span.dim { (entry.figures()) } }
            // A link to something inside a closed element opens it.
            dl id={ "target-" (number) } {
                dt { "at" } dd { code { (printable(&entry.location.to_string())) } }
                @for (label, text) in entry.facts() { (fact(label, &text)) }
            }
            @for witness in entry.witnesses() { (finding(entry, witness, launch)) }
            @for obstacle in &obstacles {
                section.finding.error {
                    (heading("error", &obstacle.message, &entry.location))
                    dl { @if let Some(help) = obstacle.help { (fact("help", help)) } (output(&entry.conclusion.output)) }
                }
            }
            @if !assumes.is_empty() { dl { dt { "assumes" } dd { @for clause in &assumes { div { (prose(clause)) } } } } }
            (coverage::of_entry(entry))
        }
    }
}

fn fact(label: &str, text: &str) -> Markup {
    html! { dt { (label) } dd { (prose(text)) } }
}

fn heading(label: &str, message: &str, location: &Location) -> Markup {
    html! {
        h4 { span.grade { (label) ":" } " " (prose(message)) }
        p.place { (printable(&location.to_string())) }
    }
}

fn finding(entry: &Entry, witness: &Witness, launch: &Launch) -> Markup {
    let (finding, grade) = (&witness.finding, super::grade(witness));
    let location = finding.location.as_ref().unwrap_or(&entry.location);
    html! {
        section.finding.(grade) {
            (heading(&format!("{grade}[{}]", finding.code), &finding.message, location))
            (timeline::draw(&super::entry::story_of(witness)))
            dl {
                @for note in super::notes(witness) { (fact("note", note)) }
                (output(&witness.output))
                @if let Some(help) = &finding.help { (fact("help", help)) }
                dt { "rerun" } dd { pre.command { (printable(&entry.rerun(witness, launch))) } }
            }
        }
    }
}

fn output(output: &str) -> Markup {
    let lines: Vec<String> = output.trim().lines().map(printable).collect();
    html! { @if !lines.is_empty() { dt { "output" } dd { pre { (lines.join("\n")) } } } }
}
