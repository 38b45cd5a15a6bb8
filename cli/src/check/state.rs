//! Compares end states, less the parts that are new in every run or that a target ignores.
//!
//! A field whose name ends in `.*` holds a table's rows, in no order. Each of its columns is a part by itself.

use std::collections::{BTreeMap, BTreeSet};

use super::brief;
use super::contrast::contrast;
use crate::model::Value;

const ROWS: &str = ".*";

/// Whether `state` has the rows of any table.
pub fn has_tables(state: &Value) -> bool {
    state.fields().any(|(name, value)| name.ends_with(ROWS) || has_tables(value))
}

/// Whether `name` fits `pattern`, in which `*` stands for any text.
fn fits(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        None => pattern == name,
        Some((start, rest)) => name.strip_prefix(start).is_some_and(|name| {
            name.char_indices().map(|(at, _)| at).chain([name.len()]).any(|at| fits(rest, &name[at..]))
        }),
    }
}

/// `state` without the `fresh` and the `ignored` parts, and with its rows in order.
pub(super) fn steady(state: &Value, fresh: &BTreeSet<String>, ignored: &[&str]) -> Value {
    if !has_tables(state) && (ignored.is_empty() || state.fields().next().is_none()) {
        return state.clone();
    }
    let is_kept = |name: &str| !fresh.contains(name) && !ignored.iter().any(|pattern| fits(pattern, name));
    let part = |(name, value): (&str, &Value)| match (name.strip_suffix(ROWS), value.as_list()) {
        (Some(table), _) if !is_kept(table) || !is_kept(name) => None,
        (Some(table), Some(rows)) => {
            let kept = |row: &Value| {
                let columns = row.fields().filter(|(column, _)| is_kept(&format!("{table}.{column}")));
                Value::of(&columns.collect::<BTreeMap<_, _>>())
            };
            let mut rows: Vec<Value> = rows.iter().map(kept).collect();
            rows.sort_by_cached_key(ToString::to_string);
            Some((name.to_owned(), Value::of(&rows)))
        }
        _ if has_tables(value) => Some((name.to_owned(), steady(value, fresh, ignored))),
        _ => is_kept(name).then(|| (name.to_owned(), value.clone())),
    };
    Value::of(&state.fields().filter_map(part).collect::<BTreeMap<_, _>>())
}

/// One column's values, in order.
fn column<'a>(rows: &'a [Value], name: &str) -> Vec<&'a Value> {
    let mut values: Vec<_> = rows.iter().map(|row| &row[name]).collect();
    values.sort_by_cached_key(ToString::to_string);
    values
}

/// Each part in which two states with tables differ: its name, and what each has there.
pub(super) fn differences(usual: &Value, own: &Value) -> Vec<(String, String)> {
    let names: BTreeSet<&str> = usual.fields().chain(own.fields()).map(|(name, _)| name).collect();
    let mut found = Vec::new();
    for name in names.into_iter().filter(|name| usual[*name] != own[*name]) {
        let (before, now) = (&usual[name], &own[name]);
        let Some((table, (rows, others))) = name.strip_suffix(ROWS).zip(before.as_list().zip(now.as_list())) else {
            let plain = || contrast("", before, now).map(|(_, text)| (name.to_owned(), text)).into_iter().collect();
            found.extend(if has_tables(before) { differences(before, now) } else { plain() });
            continue;
        };
        // With another number of rows, every column differs, and that number tells it.
        if usual[table] != own[table] {
            continue;
        }
        let list = |values: Vec<&Value>| brief(&values.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "));
        let earlier = found.len();
        for (name, _) in rows.first().into_iter().flat_map(Value::fields) {
            let (before, now) = (column(rows, name), column(others, name));
            if before != now {
                found.push((format!("{table}.{name}"), format!("{}, then {}", list(before), list(now))));
            }
        }
        if found.len() == earlier {
            found.push((name.to_owned(), "the same values, but in other rows".to_owned()));
        }
    }
    found
}

/// The columns that differ between two runs with no fault. A table's number of rows is never among them.
pub(super) fn differing_columns(first: &Value, second: &Value) -> Vec<String> {
    let is_count = |name: &str| {
        let has_rows = |state: &Value| !state[&*format!("{name}{ROWS}")].is_null();
        has_rows(first) || first.fields().any(|(_, database)| has_rows(database))
    };
    let found = if has_tables(first) { differences(first, second) } else { Vec::new() };
    found.into_iter().map(|(name, _)| name).filter(|name| name.contains('.') && !is_count(name)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn accounts(rows: serde_json::Value) -> Value {
        Value::of(&json!({ "bank.accounts": rows.as_array().unwrap().len(), "bank.accounts.*": rows }))
    }

    fn names(usual: &Value, own: &Value, fresh: &[&str], ignored: &[&str]) -> Vec<String> {
        let fresh = fresh.iter().map(|name| name.to_string()).collect();
        differences(&steady(usual, &fresh, ignored), &steady(own, &fresh, ignored)).into_iter().map(|it| it.0).collect()
    }

    #[test]
    fn rows_are_compared_whole_and_in_any_order() {
        let usual = accounts(json!([{ "at": 1, "id": "a", "cents": 0 }, { "at": 2, "id": "b", "cents": 5 }]));
        let later = accounts(json!([{ "at": 3, "id": "b", "cents": 5 }, { "at": 4, "id": "a", "cents": 0 }]));
        let swapped = accounts(json!([{ "at": 1, "id": "a", "cents": 5 }, { "at": 2, "id": "b", "cents": 0 }]));
        assert_eq!(differing_columns(&usual, &later), ["bank.accounts.at"]);
        assert_eq!(names(&usual, &later, &["bank.accounts.at"], &[]), [""; 0]);
        assert_eq!(names(&usual, &swapped, &["bank.accounts.at"], &[]), ["bank.accounts.*"]);
    }

    #[test]
    fn rows_are_counted_unless_their_table_is_ignored() {
        let (one, two) = (accounts(json!([{ "id": 1 }])), accounts(json!([{ "id": 1 }, { "id": 2 }])));
        assert_eq!(differing_columns(&one, &two), [""; 0]);
        assert_eq!(names(&one, &two, &[], &["*.id"]), ["bank.accounts"]);
        assert_eq!(names(&one, &two, &[], &["bank.*"]), [""; 0]);
    }
}
