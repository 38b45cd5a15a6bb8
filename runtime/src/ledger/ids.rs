//! The ids in a callee's replies, which show whether two calls have made one thing or two.

use crate::model::{Operation, Value};

/// Ids with one of these in their names tell of the exchange, and not of what it has made.
const OF_THE_EXCHANGE: [&str; 8] = ["request", "req_", "trace", "span", "correlation", "debug", "log_", "operation"];
/// How deep an id may lie, as in `data.createOrder.order.id`.
const DEEPEST: usize = 4;

/// The ids in the results of two calls, if those have made two things.
pub fn other_ids<'a>(first: &'a Operation, second: &'a Operation) -> Option<[&'a Value; 2]> {
    differing(first.result.as_ref()?, second.result.as_ref()?, DEEPEST)
}

fn differing<'a>(first: &'a Value, second: &'a Value, depth: usize) -> Option<[&'a Value; 2]> {
    let pair = |name: &str| Some([&first[name], &second[name]]).filter(|pair| pair.iter().all(|it| is_plain(it)));
    // JSON-RPC's `id` is the caller's own. Anywhere else it has the last word.
    if first["jsonrpc"].is_null()
        && let Some(ids) = pair("id")
    {
        return (ids[0] != ids[1]).then_some(ids);
    }
    let names = || first.fields().map(|(name, _)| name).filter(|name| !is_of_the_exchange(name));
    let own = names().filter(|name| names_an_id(name)).filter_map(pair).find(|ids| ids[0] != ids[1]);
    own.or_else(|| names().find_map(|name| differing(&first[name], &second[name], depth.checked_sub(1)?)))
}

fn is_plain(value: &Value) -> bool {
    value.as_str().is_some() || value.as_f64().is_some()
}

fn is_of_the_exchange(name: &str) -> bool {
    OF_THE_EXCHANGE.iter().any(|part| name.to_lowercase().contains(part))
}

/// `MessageId` is SQS's, whose emulators give a new one for a message that they drop as a duplicate.
fn names_an_id(name: &str) -> bool {
    ["sid", "uuid"].contains(&name)
        || (["_id", "Id", "ID"].iter().any(|end| name.ends_with(end)) && name != "MessageId")
}
