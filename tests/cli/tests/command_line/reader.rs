//! Properties of the trace reader, and of what runs on whatever it accepts.

use proptest::prelude::*;
use proptest::sample::Index;
use retrial::__engine::model::{Unreadable, read_trace};
use serde_json::{Value, json};

use crate::support::Folder;

const TRACE: &str = include_str!("../../fixtures/trace-1.json");
const STARTS: &[&str] = &["", "{", "{\"operations\": ["];

fn any_json() -> impl Strategy<Value = Value> {
    let edges = json!([null, true, 0, 1, -1, 99, u32::MAX, u64::MAX, 0.5, "", "write", "B", "$opaque", "$digest"]);
    let leaf = prop_oneof![3 => prop::sample::select(edges.as_array().unwrap().clone()), 1 => any::<String>().prop_map(Value::from)];
    leaf.prop_recursive(2, 6, 3, |inner| {
        let objects = prop::collection::btree_map("[a-z]{1,4}", inner.clone(), 0..3).prop_map(Value::from_iter);
        prop_oneof![prop::collection::vec(inner, 0..3).prop_map(Value::from), objects]
    })
}

/// The pointer to every value below `value`.
fn pointers(value: &Value, at: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (format!("{at}/{index}"), item)).collect(),
        Value::Object(fields) => fields.iter().map(|(name, field)| (format!("{at}/{name}"), field)).collect(),
        _ => Vec::new(),
    };
    children.into_iter().flat_map(|(at, child)| [pointers(child, &at), vec![at]].concat()).collect()
}

fn saved_again(text: &str) -> Result<Value, Unreadable> {
    read_trace(text).map(|recording| serde_json::to_value(recording).unwrap())
}

#[test]
fn every_beginning_of_a_trace_is_truncated() {
    for (length, _) in TRACE.trim_end().char_indices().skip(1) {
        assert!(matches!(read_trace(&TRACE[..length]), Err(Unreadable::Truncated(_))), "{length}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn other_text_is_refused(start in prop::sample::select(STARTS), text: String) {
        prop_assert!(read_trace(&[start, &text].concat()).is_err());
    }

    #[test]
    fn any_value_comes_back_as_it_was_saved(value in any_json()) {
        let mut trace: Value = serde_json::from_str(TRACE).unwrap();
        trace["operations"][0]["result"] = value.clone();
        prop_assert_eq!(&saved_again(&trace.to_string()).unwrap()["operations"][0]["result"], &value);
    }

    #[test]
    fn a_damaged_trace_gets_a_verdict_or_a_refusal(edits in prop::collection::vec((any::<Index>(), any_json()), 1..3)) {
        let mut trace: Value = serde_json::from_str(TRACE).unwrap();
        for (place, value) in edits {
            let pointer = place.get(&pointers(&trace, "")).clone();
            *trace.pointer_mut(&pointer).unwrap() = value;
        }
        let folder = Folder::new();
        folder.write("trace.json", trace.to_string());
        let ran = folder.run("check trace.json").never_says("panicked at");
        match saved_again(&trace.to_string()) {
            Ok(saved) => prop_assert!(saved_again(&saved.to_string()).is_ok() && matches!(ran.code, Some(0..=2))),
            Err(_) => prop_assert_eq!(ran.code, Some(2)),
        }
    }
}
