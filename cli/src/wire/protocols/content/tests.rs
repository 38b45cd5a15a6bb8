use std::io::Write;

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};
use proptest::prelude::*;
use serde_json::{Value as Json, json};

use super::{Content, MAX_BODY_BYTES, json};

const FORM: &str = "application/x-www-form-urlencoded";

fn read(bytes: impl AsRef<[u8]>, encodings: &str, kind: &str) -> Content {
    Content::read(bytes.as_ref().to_vec().into(), encodings, kind)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    ruzstd::encoding::compress_to_vec(bytes, ruzstd::encoding::CompressionLevel::Fastest)
}

fn any_json() -> impl Strategy<Value = Json> {
    let leaf = prop_oneof![Just(Json::Null), any::<i64>().prop_map(Json::from), "[ab\"]{0,40}".prop_map(Json::from)];
    leaf.prop_recursive(4, 60, 6, |inner| {
        let fields = prop::collection::btree_map("[a-e]", inner.clone(), 0..6).prop_map(Json::from_iter);
        prop_oneof![prop::collection::vec(inner, 0..6).prop_map(Json::from), fields]
    })
}

/// With other spacing, and the fields in reverse.
fn respelled(value: &Json) -> String {
    let field = |(name, value)| format!("{name:?} : {}", respelled(value));
    match value {
        Json::Object(fields) => format!("{{ {} }}", fields.iter().rev().map(field).collect::<Vec<_>>().join(" , ")),
        Json::Array(items) => format!("[ {} ]", items.iter().map(respelled).collect::<Vec<_>>().join(" , ")),
        plain => plain.to_string(),
    }
}

fn leaves(value: &mut Json) -> Vec<&mut Json> {
    match value {
        Json::Object(fields) => fields.values_mut().flat_map(leaves).collect(),
        Json::Array(items) => items.iter_mut().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

#[test]
fn a_field_is_found_in_a_part_that_is_too_large_to_keep() {
    let items: Vec<Json> = (0..8_000).map(|id| json!({ "id": id })).collect();
    let body = Content::from(json!({ "order": "o-1", "items": items }));
    assert_eq!((&body.outline["order"], &body.outline["items"]["items"]), (&json!("o-1"), &json!(8_000)));
    assert_eq!(body.get("items.7999.id"), 7_999);
    assert_eq!(body.get("items.*.id"), Json::from_iter(0..8_000));
    assert!(body.field("items.*.other").unwrap().is_none());
}

#[test]
fn a_form_in_parts_gives_its_fields_whatever_its_boundary() {
    let form = |boundary: &str, last: u8| {
        let part = |rest: &str| format!("--{boundary}\r\nContent-Disposition: form-data; {rest}");
        let parts = ["name=\"a\"\r\n\r\n1\r\n", "name=a\r\n\r\n\r\n", "filename=\"x;name=y\"; name=\"file\"\r\n\r\n"];
        let body =
            [parts.map(part).concat().as_bytes(), &[0xff, last], format!("\r\n--{boundary}--\r\n").as_bytes()].concat();
        read(body, "", &format!("multipart/form-data; boundary=\"{boundary}\""))
    };
    let body = form("one", 1);
    assert_eq!(
        [body.get("a"), body.get("a.0"), body.get("file.filename")],
        [json!(["1", ""]), json!("1"), json!("x;name=y")]
    );
    assert_eq!(body.outline, form("two", 1).outline);
    assert_ne!(body.outline, form("one", 2).outline);
}

#[test]
fn what_cannot_be_read_says_why() {
    for (body, why) in [
        (read("<ok a=\"1\"/>", "", FORM), "is neither JSON nor a form"),
        (read([0xff], "compress", ""), "has the encoding `compress`, and not gzip, deflate, br or zstd"),
        (read(&gzip(b"{}")[..12], "gzip", ""), "is not valid in its encoding `gzip`"),
        (read([0x11, 0x1e, 0x03], "br", ""), "is not valid in its encoding `br`"),
        (Content::unfinished(1), "is a stream"),
    ] {
        assert_eq!(body.field("ok").err(), Some(why));
    }
    assert!(read("", "gzip", "").field("ok").unwrap().is_none());
}

#[test]
fn a_body_that_swells_past_the_limit_has_the_digest_of_what_it_says() {
    let megabyte = gzip(&[b' '; 1 << 20]);
    let swollen = |last: &[u8]| read([megabyte.repeat(MAX_BODY_BYTES >> 20), gzip(last)].concat(), "gzip", "");
    let body = swollen(b"1");
    assert_eq!(body.field("ok").err(), Some("is larger than 16 MiB"));
    assert_eq!(body.outline, read([vec![b' '; MAX_BODY_BYTES], vec![b'1']].concat(), "", "").outline);
    assert_ne!(body.outline, swollen(b"2").outline);
}

proptest! {
    #[test]
    fn an_outline_shows_every_change_and_nothing_else(value in any_json(), limit in 0..2_000_usize, at: usize) {
        let outline = |text: String| json::outline(text.as_bytes(), limit).unwrap().json;
        prop_assert_eq!(&Content::from(value.clone()).outline, &value);
        prop_assert_eq!(outline(value.to_string()), outline(respelled(&value)));
        let mut changed = json!([value, 0]);
        let mut all = leaves(&mut changed);
        *all.swap_remove(at % all.len()) = true.into();
        prop_assert_ne!(outline(json!([value, 0]).to_string()), outline(changed.to_string()));
    }

    #[test]
    fn a_compressed_body_says_what_the_plain_one_does(bytes: Vec<u8>) {
        let (mut zlib, mut raw) =
            (ZlibEncoder::new(Vec::new(), Compression::fast()), DeflateEncoder::new(Vec::new(), Compression::fast()));
        zlib.write_all(&bytes).and_then(|()| raw.write_all(&bytes)).unwrap();
        let (first, second) = bytes.split_at(bytes.len() / 2);
        let skippable = vec![0x50, 0x2a, 0x4d, 0x18, 1, 0, 0, 0, 7];
        for (encodings, body) in [
            ("gzip", gzip(&bytes)),
            ("deflate", zlib.finish().unwrap()),
            ("deflate", raw.finish().unwrap()),
            ("zstd", [zstd(first), skippable, zstd(second)].concat()),
            ("GZIP, identity, zstd", zstd(&gzip(&bytes))),
            // What only claims to be compressed is described as it is.
            ("gzip", bytes.clone()),
        ] {
            prop_assert_eq!(read(body, encodings, "").outline, read(&bytes, "", "").outline, "{}", encodings);
        }
    }

    #[test]
    fn a_form_gives_its_fields(name in ".+", value: String) {
        let form = read(form_urlencoded::Serializer::new(String::new()).append_pair(&name, &value).finish(), "", FORM);
        prop_assert_eq!(form.get(&name), value.as_str());
        prop_assert_eq!(form.outline, json!({ name: value }));
    }

    #[test]
    fn broken_parts_are_taken_as_text(text in "(--b|--|\r\n|\n|a: b|x){0,12}") {
        let body = read(&text, "", "multipart/mixed; boundary=b");
        prop_assert!(body.obscurity().is_none() || body.outline == text.replace('b', ""));
    }
}
