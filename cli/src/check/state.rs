//! Compares end states, less the parts that are new in every run or that a target ignores.
//!
//! A field whose name ends in `.*` holds a table's rows, in no order. Each of its columns is a part by itself.

use std::collections::{BTreeMap, BTreeSet};

use super::brief;
use super::contrast::contrast;
use crate::model::{EXPIRING, ROWS, Value};
use crate::text::fits;

/// Whether `state` has the rows of any table.
pub fn has_tables(state: &Value) -> bool {
    state.fields().any(|(name, value)| name.ends_with(ROWS) || has_tables(value))
}

/// Two end states as they are compared. A run that has none has no tables.
pub(super) fn comparable(
    states: [Option<&Value>; 2],
    fresh: &BTreeSet<String>,
    ignored: &[&str],
) -> Option<[Value; 2]> {
    let (usual, empty) = (states[0]?, Value::of(&BTreeMap::<&str, u8>::new()));
    let own = states[1].or(has_tables(usual).then_some(&empty))?;
    if !has_tables(usual) && !has_tables(own) && (ignored.is_empty() || usual.fields().next().is_none()) {
        return Some([usual.clone(), own.clone()]);
    }
    Some([(usual, own), (own, usual)].map(|(state, other)| steady(state, other, fresh, ignored)))
}

/// `state` without the `fresh` and the `ignored` parts and what has expired in the `other`, and with its rows in order.
fn steady(state: &Value, other: &Value, fresh: &BTreeSet<String>, ignored: &[&str]) -> Value {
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
        _ if has_tables(value) => {
            let count = |group: &Value, part: &str| group[part.strip_suffix(ROWS).unwrap_or(part)].clone();
            // Of the keys of one family, some may have expired and others not.
            let is_in_both = |part: &str| match count(&other[name], part) {
                others if part.contains("{id}") => others == count(value, part),
                others => !others.is_null(),
            };
            let parts = value.fields().filter(|(part, _)| name != EXPIRING || is_in_both(part));
            let group = steady(&Value::of(&parts.collect::<BTreeMap<_, _>>()), &other[name], fresh, ignored);
            (is_kept(name) && group.fields().next().is_some()).then(|| (name.to_owned(), group))
        }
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
        let Some(table) = name.strip_suffix(ROWS).filter(|_| before.as_list().or(now.as_list()).is_some()) else {
            let plain = || contrast("", before, now).map(|(_, text)| (name.to_owned(), text)).into_iter().collect();
            found.extend(if has_tables(before) || has_tables(now) { differences(before, now) } else { plain() });
            continue;
        };
        // With another number of rows, every column differs, and that number tells it.
        if usual[table] != own[table] {
            continue;
        }
        let [rows, others] = [before, now].map(|rows| rows.as_list().unwrap_or_default());
        let list = |values: Vec<&Value>| brief(&values.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "));
        let earlier = found.len();
        for name in rows.iter().chain(others).flat_map(Value::fields).map(|(name, _)| name).collect::<BTreeSet<_>>() {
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
    fn is_table(state: &Value, name: &str) -> bool {
        !state[&*format!("{name}{ROWS}")].is_null()
            || state.fields().any(|(_, it)| has_tables(it) && is_table(it, name))
    }
    let states = comparable([Some(first), Some(second)], &BTreeSet::new(), &[]).filter(|_| has_tables(first));
    let names = states.into_iter().flat_map(|[first, second]| differences(&first, &second)).map(|(name, _)| name);
    names.filter(|name| name.contains('.') && !is_table(first, name) && !is_table(second, name)).collect()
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
        let [usual, own] = comparable([Some(usual), Some(own)], &fresh, ignored).unwrap();
        differences(&usual, &own).into_iter().map(|it| it.0).collect()
    }

    #[test]
    fn a_key_that_expires_is_compared_only_while_both_runs_have_it() {
        let key = |value: u8| json!({ "hits": 1, "hits.*": [{ "value": value }] });
        let [one, two] = [1, 2].map(|value| Value::of(&json!({ "REDIS": { EXPIRING: key(value) } })));
        let (gone, for_ever) = (Value::of(&json!({})), Value::of(&json!({ "REDIS": key(1) })));
        assert_eq!(names(&one, &two, &[], &[]), ["hits.value"]);
        assert_eq!([names(&one, &gone, &[], &[]), names(&gone, &one, &[], &[])].concat(), [""; 0]);
        assert_eq!(names(&one, &for_ever, &[], &[]), ["hits"]);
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
