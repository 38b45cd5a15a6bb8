//! The tables of sites against faults.

use std::fmt::{self, Write as _};

use indicatif::HumanCount;

use super::Text;
use crate::report::matrix::{Cell, Matrix};
use crate::report::{Entry, Report};

/// Every site, over all the targets.
pub(super) fn of_report(html: &mut String, report: &Report) -> fmt::Result {
    let mut matrix = Matrix::of(&report.entries);
    matrix.rows.sort_by_key(|row| row.is_reached);
    writeln!(html, "<h2>Sites and faults</h2>\n<p class=legend>")?;
    for (cell, meaning) in [
        (Cell::Fired(3), "times that it fired"),
        (Cell::NeverFired, "never fired"),
        (Cell::NotSearched, "left out of the search"),
        (Cell::Inapplicable, "does not apply"),
    ] {
        let (class, sign) = look(cell);
        writeln!(html, "<span><span class=\"key {class}\">{sign}</span> {meaning}</span>")?;
    }
    writeln!(html, "</p>\n<div class=card>")?;
    table(html, &matrix)?;
    writeln!(html, "</div>")?;
    let others = report.unreached().filter(|site| !site.kind.touches_world());
    let others: Vec<String> = others.map(|site| format!("{} <code>{}</code>", site.kind, Text(&site.path))).collect();
    if others.is_empty() { Ok(()) } else { writeln!(html, "<p>Also never reached: {}</p>", others.join(", ")) }
}

/// The sites that one target reached.
pub(super) fn of_entry(html: &mut String, entry: &Entry) -> fmt::Result {
    let mut matrix = Matrix::of(std::slice::from_ref(entry));
    matrix.rows.retain(|row| row.is_reached);
    if matrix.rows.is_empty() {
        return Ok(());
    }
    writeln!(html, "<details class=own><summary>Its sites and faults</summary>")?;
    table(html, &matrix)?;
    writeln!(html, "</details>")
}

fn table(html: &mut String, matrix: &Matrix) -> fmt::Result {
    write!(html, "<div class=scroll><table class=matrix><tr><th>Site")?;
    matrix.faults.iter().try_for_each(|fault| write!(html, "<th>{}", fault.name().replace('_', " ")))?;
    for row in &matrix.rows {
        let location = row.site.location.as_ref().map(ToString::to_string).unwrap_or_default();
        write!(
            html,
            "\n<tr><td class=site><span class=kind>{}</span> <code>{}</code><div><span class=place>{}</span>{}</div>",
            row.site.kind,
            Text(&row.site.path),
            Text(&location),
            if row.is_reached { "" } else { " <span class=\"badge warn\">never reached</span>" },
        )?;
        for (class, sign) in row.cells.iter().copied().map(look) {
            write!(html, "<td class={class}>{sign}")?;
        }
    }
    writeln!(html, "\n</table></div>")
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
