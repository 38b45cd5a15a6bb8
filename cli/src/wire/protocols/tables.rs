//! What a store holds, in the form in which end states are compared: tables of rows.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value as Json};

use super::content::Outline;
use crate::model::{ROWS, is_random_letters};

/// With these limits the state stays small enough to be kept whole in a trace.
pub(crate) const MOST_ROWS: usize = 64;
pub(crate) const LONGEST_VALUE: usize = 200;
const MOST_COLUMNS: usize = 64;
const LONGEST_DOCUMENT: usize = 1 << 20;
/// More letters than this, with no separator, are taken for an id.
const LONGEST_WORD: usize = 20;

/// Each table's number of rows under its name, and its rows under `NAME.*`. Any other field is a group of tables.
pub(crate) type Tables = Map<String, Json>;
pub(crate) type Row = BTreeMap<String, Json>;

pub(crate) fn of(tables: BTreeMap<String, Vec<Row>>) -> Tables {
    let both = |(name, rows): (String, Vec<Row>)| {
        let count = rows.len();
        let mut rows = if count > MOST_ROWS { vec![digests(rows)] } else { rows };
        rows.sort_by_cached_key(|row| Json::from_iter(row.clone()).to_string());
        [(format!("{name}{ROWS}"), rows.into_iter().map(Json::from_iter).collect()), (name, count.into())]
    };
    tables.into_iter().flat_map(both).collect()
}

/// One row with a digest of each column.
fn digests(rows: Vec<Row>) -> Row {
    let mut columns = BTreeMap::<String, Vec<String>>::new();
    rows.into_iter().flatten().for_each(|(name, value)| columns.entry(name).or_default().push(value.to_string()));
    let digest = |(name, mut values): (String, Vec<String>)| {
        values.sort();
        (name, Outline::of_bytes(values.join(",").as_bytes(), 0).json)
    };
    columns.into_iter().map(digest).collect()
}

/// Short text as it is, and anything else as a digest.
pub(crate) fn cell(bytes: &[u8]) -> Json {
    Outline::of_bytes(bytes, LONGEST_VALUE).json
}

/// The column `name`, or one for each field if `bytes` are a JSON object. So a timestamp in that hides no balance.
pub(crate) fn columns(name: &str, bytes: &[u8]) -> Row {
    fn flatten(name: String, value: Json, cells: &mut BTreeMap<String, Vec<Json>>) {
        let mut add = |name: String, value: Json| cells.entry(name).or_default().push(value);
        match value {
            Json::Object(fields) => {
                let mut entries = 0;
                for (field, value) in fields {
                    let family = family_of_field(&field);
                    entries += usize::from(family != field);
                    flatten(format!("{name}.{family}"), value, cells);
                }
                // Fields that are named by ids are entries, whose number matters whatever they hold.
                if entries > 0 {
                    cells.entry(format!("{name}.{{id}}.length")).or_default().push(entries.into());
                }
            }
            Json::Array(items) => {
                add(format!("{name}.length"), items.len().into());
                add(name, cell(Json::from(items).to_string().as_bytes()));
            }
            Json::String(text) => add(name, cell(text.as_bytes())),
            plain => add(name, plain),
        }
    }
    let mut cells = BTreeMap::new();
    let document = (bytes.len() <= LONGEST_DOCUMENT).then(|| serde_json::from_slice::<Json>(bytes).ok()).flatten();
    document
        .filter(|it| it.is_object() || it.is_array())
        .into_iter()
        .for_each(|it| flatten(name.to_owned(), it, &mut cells));
    let joined = |mut values: Vec<Json>| {
        values.sort_by_cached_key(Json::to_string);
        if values.len() == 1 { values.remove(0) } else { cell(Json::from(values).to_string().as_bytes()) }
    };
    let row: Row = cells.into_iter().map(|(name, values)| (name, joined(values))).collect();
    if (1..=MOST_COLUMNS).contains(&row.len()) { row } else { Row::from([(name.to_owned(), cell(bytes))]) }
}

/// The name of a key or a file, with `{id}` for what looks generated. Those that differ only there make one table.
pub(crate) fn family(name: &str) -> String {
    static GENERATED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9A-Za-z]{8,}").expect("it is valid")
    });
    let stand_in = |found: &regex::Captures<'_>| {
        let (word, digits) = (&found[0], found[0].bytes().filter(u8::is_ascii_digit).count());
        if digits > 1 || word.len() > LONGEST_WORD || word.bytes().all(|it| it.is_ascii_hexdigit()) {
            "{id}"
        } else {
            word
        }
        .to_owned()
    };
    GENERATED.replace_all(name, stand_in).into_owned()
}

/// The same for the name of a field, which may well be many words in camel case.
pub(crate) fn family_of_field(name: &str) -> String {
    let is_camel_case = name.bytes().all(|it| it.is_ascii_alphabetic()) && name.contains(char::is_uppercase);
    if is_camel_case && name.len() > LONGEST_WORD && !is_random_letters(name) { name.to_owned() } else { family(name) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_looks_generated_is_left_out_of_a_name() {
        for (name, expected) in [
            ("celery-task-meta-0b1f6c1e-aaaa-4bcd-9e0f-0123456789ab", "celery-task-meta-{id}"),
            ("hits:1798675200:order-1", "hits:{id}:order-1"),
            ("subscriptions/evt_1Mq8x2LkdIwHu7ix.json", "subscriptions/evt_{id}.json"),
            ("token:qWmZxKpLrTvBnHsDfGjYcUaE", "token:{id}"),
        ] {
            assert_eq!([family(name), family_of_field(name)], [expected; 2]);
        }
        assert_eq!(family_of_field("totalRefundedAmountCents"), "totalRefundedAmountCents");
    }

    #[test]
    fn each_field_of_a_document_is_a_column() {
        let row = columns("value", br#"{"at": 1, "account": {"cents": 500, "log": [1, 1]}}"#);
        let expected = json!({ "value.account.cents": 500, "value.account.log": "[1,1]", "value.account.log.length": 2, "value.at": 1 });
        assert_eq!(Json::from_iter(row), expected);
    }

    #[test]
    fn no_field_that_is_named_by_an_id_hides_another() {
        let row = columns("value", br#"{"pay_90000002": {"cents": 7}, "pay_10000001": {"cents": 500}}"#);
        assert_eq!(Json::from_iter(row), json!({ "value.pay_{id}.cents": "[500,7]", "value.{id}.length": 2 }));
    }

    #[test]
    fn a_large_table_still_shows_which_column_differs() {
        let table = |last: u32| {
            let rows = (0..100).chain([last]).map(|n| Row::from([("n".into(), n.into()), ("same".into(), 1.into())]));
            of([("t".to_owned(), rows.collect())].into())["t.*"][0].clone()
        };
        assert!(table(1)["n"] != table(2)["n"] && table(1)["same"] == table(2)["same"]);
    }
}
