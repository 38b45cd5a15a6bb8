//! The tables of sites against faults.

use indicatif::HumanCount;
use maud::{Markup, html};

use crate::console::printable;
use crate::report::matrix::{Cell, Matrix};
use crate::report::{Entry, Report};

const LEGEND: [(Cell, &str); 4] = [
    (Cell::Fired(3), "times that it fired"),
    (Cell::NeverFired, "never fired"),
    (Cell::NotSearched, "left out of the search"),
    (Cell::Inapplicable, "does not apply"),
];

/// Every site in scope, over all the targets.
pub(super) fn of_report(report: &Report) -> Markup {
    let mut matrix = Matrix::of(&report.entries);
    matrix.rows.retain(|row| row.is_reached || report.is_in_scope(row.site));
    matrix.rows.sort_by_key(|row| row.is_reached);
    let others: Vec<_> = report.unreached().filter(|site| !site.kind.touches_world()).collect();
    html! {
        h2 { "Sites and faults" }
        p.legend {
            @for (cell, meaning) in LEGEND {
                @let (class, sign) = look(cell);
                span { span.key.(class) { (sign) } " " (meaning) } " "
            }
        }
        div.card { (table(&matrix)) }
        @if !others.is_empty() {
            p {
                "Also never reached: "
                @for (position, site) in others.iter().enumerate() {
                    @if position > 0 { ", " }
                    (site.kind) " " code { (printable(&site.path)) }
                }
            }
        }
    }
}

/// The sites that one target reached.
pub(super) fn of_entry(entry: &Entry) -> Markup {
    let mut matrix = Matrix::of(std::slice::from_ref(entry));
    matrix.rows.retain(|row| row.is_reached);
    html! { @if !matrix.rows.is_empty() { details.own { summary { "Its sites and faults" } (table(&matrix)) } } }
}

fn table(matrix: &Matrix) -> Markup {
    html! {
        div.scroll { table.matrix {
            tr { th { "Site" } @for fault in &matrix.faults { th { (fault.name().replace('_', " ")) } } }
            @for row in &matrix.rows {
                tr {
                    td.site {
                        span.kind { (row.site.kind) } " " code { (printable(&row.site.path)) }
                        div {
                            span.place { @if let Some(place) = &row.site.location { (printable(&place.to_string())) } }
                            @if !row.is_reached { " " span.badge.warn { "never reached" } }
                        }
                    }
                    @for (class, sign) in row.cells.iter().copied().map(look) { td.(class) { (sign) } }
                }
            }
        } }
    }
}

/// A cell's class, and what it shows.
fn look(cell: Cell) -> (&'static str, String) {
    match cell {
        Cell::Fired(count) => ("fired", HumanCount(count).to_string()),
        Cell::NeverFired => ("never", "0".to_owned()),
        Cell::NotSearched => ("off", "off".to_owned()),
        Cell::Inapplicable => ("none", "–".to_owned()),
    }
}
