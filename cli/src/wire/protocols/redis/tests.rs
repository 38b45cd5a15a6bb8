use bytes::BytesMut;
use proptest::prelude::*;
use serde_json::{Value as Json, json};

use super::commands::{Command, Role, Table};
use super::resp::{self, Cutter};

/// Frames of both versions, each with what it says.
fn frames() -> impl Strategy<Value = (Vec<u8>, Json)> {
    let string =
        |kind: char| move |text: String| (format!("{kind}{}\r\n{text}\r\n", text.len()).into_bytes(), json!(text));
    let leaf = prop_oneof![
        "[a-z*$\r\n]{0,9}".prop_map(string('$')),
        "txt:[a-z\r\n]{0,9}".prop_map(string('=')),
        any::<i64>().prop_map(|number| (format!(":{number}\r\n").into_bytes(), json!(number))),
        prop::sample::select(vec!["$-1\r\n", "*-1\r\n", "_\r\n"]).prop_map(|null| (null.into(), Json::Null)),
        Just((b",1.5\r\n".to_vec(), json!("1.5"))),
    ];
    leaf.prop_recursive(4, 32, 4, |inner| {
        (prop::sample::select(vec!['*', '~', '>', '%']), prop::collection::vec([inner.clone(), inner], 0..3)).prop_map(
            |(kind, pairs)| {
                let head = format!("{kind}{}\r\n", pairs.len() * if kind == '%' { 1 } else { 2 });
                let (bytes, values): (Vec<_>, Vec<_>) = pairs.into_iter().flatten().unzip();
                ([head.into_bytes(), bytes.concat()].concat(), values.into())
            },
        )
    })
}

proptest! {
    #[test]
    fn frames_are_the_same_however_they_are_cut(sent in prop::collection::vec(frames(), 0..4), size in 1..40_usize) {
        let (mut cutter, mut buffer, mut read) = (Cutter::default(), BytesMut::new(), Vec::new());
        for piece in sent.iter().flat_map(|(bytes, _)| bytes.clone()).collect::<Vec<u8>>().chunks(size) {
            buffer.extend_from_slice(piece);
            while let Some(frame) = cutter.take(&mut buffer).unwrap() {
                read.push((frame.to_vec(), resp::to_json(&resp::read(&frame).unwrap())));
            }
        }
        prop_assert_eq!(read, sent);
    }

    #[test]
    fn no_byte_is_lost_whatever_comes(text in "([*$%|~:+_]|-?[0-9]{1,11}|\r\n|.)*") {
        let (mut cutter, mut buffer, mut taken) = (Cutter::default(), BytesMut::from(&*text), Vec::new());
        while let Ok(Some(command)) = cutter.take_command(&mut buffer) {
            Command::of(resp::words(&command), &Table::default()).site();
            taken.extend(command);
        }
        prop_assert_eq!([&taken[..], &buffer].concat(), text.into_bytes());
    }

    #[test]
    fn a_command_has_the_words_that_it_was_made_of(words in prop::collection::vec(any::<Vec<u8>>(), 1..5)) {
        prop_assert_eq!(resp::words(&resp::command(&words.iter().map(Vec::as_slice).collect::<Vec<_>>())), words);
    }
}

#[test]
fn a_frame_that_is_nested_without_end_is_cut_and_not_read() {
    let mut deep = BytesMut::from(&*("*1\r\n".repeat(100_000) + ":1\r\n"));
    assert_eq!(resp::read(&Cutter::default().take(&mut deep).unwrap().unwrap()), None);
}

#[test]
fn the_table_says_what_a_command_does_but_for_scripts_and_messages() {
    let entry = |name: &str, flag: &str, key: u8| format!("*4\r\n+{name}\r\n:-2\r\n~1\r\n+{flag}\r\n:{key}\r\n");
    let entries =
        [("get", "readonly", 1), ("x.put", "write", 1), ("xgroup|create", "write", 2), ("xread", "readonly", 0)];
    let reply = format!("*4\r\n{}", entries.map(|(name, flag, key)| entry(name, flag, key)).concat());
    let table = Table::of(&resp::read(reply.as_bytes()).unwrap());
    for (line, role, site) in [
        ("get order:17", Role::Read, "GET order:{id}"),
        ("X.PUT a 1", Role::Write, "X.PUT a"),
        ("xgroup create jobs g $", Role::Write, "XGROUP jobs"),
        ("xread count 1 streams jobs 0", Role::Read, "XREAD jobs"),
        ("evalsha 0f 1 lock x", Role::Write, "EVAL lock"),
        ("eval_ro return 0 x", Role::Read, "EVAL_RO"),
        ("publish news x", Role::Write, "PUBLISH news"),
        ("ping", Role::Other, "PING"),
    ] {
        let command = Command::of(resp::words(line.as_bytes()), &table);
        assert_eq!((command.role, &*command.site()), (role, site));
    }
}
