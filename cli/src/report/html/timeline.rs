//! A story as a table, with time running down and a lane for each worker.

use maud::{Markup, html};

use crate::console::printable;
use crate::model::Actor;
use crate::report::story::Row;
use crate::text::clipped;

const CELL_CHARS: usize = 400;
const LANES: [(Actor, &str); 3] = [(Actor::A, "worker A"), (Actor::B, "worker B"), (Actor::Settle, "settle")];

pub(super) fn draw(rows: &[Row]) -> Markup {
    let lanes: Vec<_> = LANES.iter().filter(|(actor, _)| rows.iter().any(|row| row.actor == Some(*actor))).collect();
    html! {
        @if !lanes.is_empty() {
            table.timeline {
                tr { th.step {} @for (_, name) in &lanes { th { (name) } } }
                @for row in rows {
                    tr {
                        td.step { @if let Some((number, _)) = row.call { (number) } }
                        @if row.actor.is_none() {
                            td.gap colspan=(lanes.len()) { (printable(&row.text)) }
                        } @else {
                            @for (actor, _) in &lanes { td.lane { @if row.actor == Some(*actor) { (step(row)) } } }
                        }
                    }
                }
            }
        }
    }
}

fn step(row: &Row) -> Markup {
    let [text, outcome] = [&row.text, &row.outcome].map(|text| printable(&clipped(text, CELL_CHARS)));
    let fault = html! { @if !row.fault.is_empty() { " " span.fault { (printable(&row.fault)) } } };
    html! {
        @if let Some((_, kind)) = row.call {
            div.call.(kind).marked[row.is_marked] {
                span.kind { (kind) } " " code { (text) } " " span.outcome { (outcome) } (fault)
            }
        } @else {
            div.moment { span { (text) } (fault) }
        }
    }
}
