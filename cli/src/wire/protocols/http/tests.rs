use proptest::prelude::*;
use serde_json::{Value as Json, json};

use super::describe;
use crate::wire::protocols::gate::{Draft, Wire, unrecorded};

fn draft(method: &str, uri: &str, header: (&str, &str), body: Json) -> Draft {
    let request = hyper::Request::builder().method(method).uri(uri).header(header.0, header.1).body(()).unwrap();
    let wire = Wire::plain("API", unrecorded());
    describe::describe(&wire, "/secret", &request.into_parts().0, body.into()).0
}

#[test]
fn the_defaults_tell_reads_from_writes() {
    let (none, model) = (("accept", "*/*"), json!({ "model": "m" }));
    for (method, uri, header, body, name, is_write) in [
        ("GET", "/v1/orders/17?page=2", none, Json::Null, "GET /v1/orders/{id}", false),
        ("POST", "/secret", none, Json::Null, "POST /", true),
        ("POST", "/secrets", none, Json::Null, "POST /secrets", true),
        ("POST", "/v1/messages", none, model.clone(), "POST /v1/messages", false),
        ("POST", "/v1/messages", none, json!({ "to": "+1555" }), "POST /v1/messages", true),
        ("POST", "/v1/cars", none, model, "POST /v1/cars", true),
        ("POST", "/", ("x-amz-target", "AmazonSQS.GetQueueUrl"), Json::Null, "POST / GetQueueUrl", false),
        ("POST", "/", ("x-amz-target", "AmazonSQS.SendMessage"), Json::Null, "POST / SendMessage", true),
    ] {
        let draft = draft(method, uri, header, body);
        assert_eq!((&*draft.name, draft.is_write), (name, is_write));
    }
    let put = draft("PUT", "/a", ("Idempotency-Key", "k"), Json::Null);
    assert_eq!((put.may_repeat, put.key), (true, Some("k".into())));
}

proptest! {
    #[test]
    fn a_parameter_is_its_segment_decoded(value in ".+") {
        let segment = percent_encoding::utf8_percent_encode(&value, percent_encoding::NON_ALPHANUMERIC);
        let found = describe::parameters("/a/{id}.json", &format!("/a/{segment}.json")).unwrap();
        prop_assert_eq!(&found["id"], &json!(value));
    }
}
