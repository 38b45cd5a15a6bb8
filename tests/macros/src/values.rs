//! How arguments, results, identities and keys are recorded.

use std::collections::BTreeMap;
use std::fmt;

use retrial::{agent_target, write};
use serde::Serialize;

use crate::Checked;

#[derive(Debug, Serialize)]
struct Order {
    id: u8,
}

#[derive(Debug)]
struct OnlyDebug;

struct Nothing;

struct OnlyDisplay(u8);

impl fmt::Display for OnlyDisplay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.0)
    }
}

/// JSON has no keys that are pairs, so serializing this fails.
type Grid = BTreeMap<(u8, u8), u8>;

#[derive(Serialize)]
struct SilentGrid(Grid);

#[write]
fn each_way(_serialize: &Order, _debug: OnlyDebug, _nothing: Nothing, _fails: &Grid) -> OnlyDebug {
    OnlyDebug
}

#[write(identity = order, key = key)]
fn serialize_and_display(order: &Order, key: OnlyDisplay) {}

#[write(identity = identity, key = &key)]
fn optional(identity: Option<u8>, key: &mut Option<OnlyDisplay>) {}

#[write(identity = (text, (shown, None)), key = Some(text))]
fn composed(text: String, shown: OnlyDisplay) -> String {
    text
}

#[write(identity = text[..1], key = None)]
fn unsized_identity(text: &str) {}

#[write(identity = grid)]
fn falls_back(grid: &Grid) {}

#[write(identity = grid, skip(grid))]
fn unrecordable(grid: SilentGrid) {}

#[agent_target]
pub(crate) fn run() -> Checked {
    let grid = Grid::from([((1, 2), 3)]);
    each_way(&Order { id: 1 }, OnlyDebug, Nothing, &grid);
    serialize_and_display(&Order { id: 2 }, OnlyDisplay(3));
    optional(Some(4), &mut Some(OnlyDisplay(5)));
    optional(None, &mut None);
    assert_eq!(composed("six".to_owned(), OnlyDisplay(7)), "six");
    unsized_identity("eight");
    falls_back(&grid);
    Ok(())
}

#[agent_target]
fn unrecordable_identity() {
    unrecordable(SilentGrid(Grid::from([((1, 2), 3)])));
}
