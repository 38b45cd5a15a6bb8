//! A story as a table, with time running down and a lane for each worker.

use std::fmt::{self, Write as _};

use super::Text;
use crate::console::clipped;
use crate::model::Actor;
use crate::report::story::Row;

const CELL_CHARS: usize = 400;
const LANES: [(Actor, &str); 3] = [(Actor::A, "worker A"), (Actor::B, "worker B"), (Actor::Settle, "settle")];

pub(super) fn draw(html: &mut String, rows: &[Row]) -> fmt::Result {
    let lanes: Vec<_> = LANES.iter().filter(|(actor, _)| rows.iter().any(|row| row.actor == Some(*actor))).collect();
    if lanes.is_empty() {
        return Ok(());
    }
    write!(html, "<table class=timeline><tr><th class=step>")?;
    lanes.iter().try_for_each(|(_, name)| write!(html, "<th>{name}"))?;
    for row in rows {
        write!(html, "\n<tr><td class=step>{}", row.call.map(|(number, _)| number.to_string()).unwrap_or_default())?;
        if row.actor.is_none() {
            write!(html, "<td class=gap colspan={}>{}", lanes.len(), Text(&row.text))?;
            continue;
        }
        for (actor, _) in &lanes {
            write!(html, "<td class=lane>")?;
            if row.actor == Some(*actor) {
                step(html, row)?;
            }
        }
    }
    writeln!(html, "\n</table>")
}

fn step(html: &mut String, row: &Row) -> fmt::Result {
    let (text, outcome) = (clipped(&row.text, CELL_CHARS), clipped(&row.outcome, CELL_CHARS));
    match row.call {
        Some((_, kind)) => write!(
            html,
            "<div class=\"call {kind}{}\"><span class=kind>{kind}</span> <code>{}</code> <span class=outcome>{}</span>",
            if row.is_marked { " marked" } else { "" },
            Text(&text),
            Text(&outcome)
        )?,
        None => write!(html, "<div class=moment><span>{}</span>", Text(&text))?,
    }
    if !row.fault.is_empty() {
        write!(html, " <span class=fault>{}</span>", Text(&row.fault))?;
    }
    write!(html, "</div>")
}
