use std::io::Write;

use hyper::HeaderMap;
use proptest::prelude::*;
use serde_json::{Value as Json, json};

use super::{body, describe};
use crate::wire::gate::{Draft, Wire, unrecorded};

fn draft(method: &str, uri: &str, header: (&str, &str), body: Json) -> Draft {
    let request = hyper::Request::builder().method(method).uri(uri).header(header.0, header.1).body(()).unwrap();
    let wire = Wire { variable: "API".to_owned(), rules: [].into(), gate: unrecorded() };
    describe::describe(&wire, "/secret", &request.into_parts().0, body).0
}

fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
    pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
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
    fn a_compressed_body_says_what_the_plain_one_does(bytes: Vec<u8>) {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(&bytes).unwrap();
        let compressed = headers(&[("content-encoding", "gzip")]);
        prop_assert_eq!(body::describe(&gzip.finish().unwrap(), &compressed), body::describe(&bytes, &HeaderMap::new()));
        // What only claims to be compressed is described as it is.
        prop_assert_eq!(body::describe(&bytes, &compressed), body::describe(&bytes, &HeaderMap::new()));
    }

    #[test]
    fn a_form_gives_its_fields(name in ".+", value: String) {
        let form = form_urlencoded::Serializer::new(String::new()).append_pair(&name, &value).finish();
        let headers = headers(&[("content-type", "application/x-www-form-urlencoded")]);
        prop_assert_eq!(body::describe(form.as_bytes(), &headers), json!({ name: value }));
    }

    #[test]
    fn a_parameter_is_its_segment_decoded(value in ".+") {
        let segment = percent_encoding::utf8_percent_encode(&value, percent_encoding::NON_ALPHANUMERIC);
        let found = describe::parameters("/a/{id}.json", &format!("/a/{segment}.json")).unwrap();
        prop_assert_eq!(&found["id"], &json!(value));
    }
}
