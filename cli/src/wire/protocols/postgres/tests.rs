use bytes::BytesMut;
use proptest::prelude::*;

use super::frame::Frame;
use super::proxy::with_database;
use super::session::Session;
use super::sql::{Role, statements};
use crate::sql::split;

/// Sends `sql` and has it complete with `tags`. Gives its site, and whether changed rows were committed.
fn query(session: &mut Session, sql: &str, tags: &[&str], status: &str) -> (Option<String>, bool) {
    session.hear_client(&Frame::new(b'Q', sql.as_bytes()));
    let site = session.step().map(|step| format!("{} {}", if step.is_write { "write" } else { "read" }, step.name));
    tags.iter().for_each(|tag| session.hear_server(&Frame::new(b'C', tag.as_bytes())));
    session.hear_server(&Frame::new(b'Z', status.as_bytes()));
    (site, std::mem::take(&mut session.results).has_changed_subjects)
}

#[test]
fn only_what_commits_changed_rows_is_a_write() {
    let mut session = Session::new(["credit".to_owned()].into());
    for (sql, tags, status, site, is_applied) in [
        ("select 1", &["SELECT 1"][..], "I", None, false),
        ("select * from pg_catalog.pg_type", &["SELECT 1"], "I", None, false),
        ("SELECT * FROM public.\"Jobs\" FOR UPDATE", &["SELECT 1"], "I", Some("read SELECT Jobs"), false),
        ("insert into a values (1) on conflict do nothing", &["INSERT 0 0"], "I", Some("write INSERT a"), false),
        ("update only s.a set n = 1", &["UPDATE 10"], "I", Some("write UPDATE s.a"), true),
        ("with x as (delete from a returning *) select 1 where false", &["SELECT 0"], "I", Some("write WITH a"), true),
        ("select credit(1)", &["SELECT 1"], "I", Some("write SELECT credit"), true),
        ("copy a from stdin", &["COPY 2"], "I", Some("write COPY a"), true),
        ("copy a to stdout", &["COPY 2"], "I", Some("read COPY a"), false),
        ("copy (select * from a) to stdout", &["COPY 2"], "I", Some("read COPY a"), false),
        ("begin; insert into b values (1)", &["BEGIN", "INSERT 0 1"], "T", None, false),
        ("delete from c; rollback to s", &["DELETE 0", "ROLLBACK"], "T", None, false),
        ("update a set n = 2; commit", &["UPDATE 1", "COMMIT"], "I", Some("write COMMIT a+b"), true),
        ("begin; delete from a", &["BEGIN", "DELETE 1"], "T", None, false),
        ("rollback", &["ROLLBACK"], "I", None, false),
        ("begin; delete from a; nonsense", &["BEGIN", "DELETE 1"], "E", None, false),
        ("commit", &["ROLLBACK"], "I", None, false),
    ] {
        assert_eq!(query(&mut session, sql, tags, status), (site.map(str::to_owned), is_applied), "{sql}");
    }
}

#[test]
fn a_client_reaches_only_the_scenarios_database() {
    assert_eq!(
        with_database(b"user\0u\0database\0real\0options\0\0\0", "own"),
        b"user\0u\0options\0\0database\0own\0\0"
    );
}

#[test]
fn a_semicolon_inside_a_body_ends_no_statement() {
    let function = "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END";
    let sql = format!("; {function}; BEGIN; -- a\rEND; /* open");
    assert_eq!(Vec::from_iter(split(&sql).map(|words| &sql[words.place()])), [function, "BEGIN", "END", "/* open"]);
}

proptest! {
    #[test]
    fn strings_and_comments_hide_their_words(text in "(delete from a|[;'\"\\\\$é -])*") {
        let (plain, escaped) = (text.replace('\'', "''"), text.replace('\\', r"\\").replace('\'', r"\'"));
        let sql = format!("/* {text} /* */ */ select '{plain}', E'{escaped}', $x${text}$x$, $1 from t -- {text}");
        let read: Vec<_> = statements(&sql, &[]).into_iter().map(|it| (it.role, it.subjects)).collect();
        prop_assert_eq!(read, [(Role::Read, vec!["t".to_owned()])]);
    }

    #[test]
    fn any_text_has_at_most_a_statement_for_each_semicolon(sql in "(.|[eE$'\"\\\\;(/*-]|update |from )*") {
        prop_assert!(statements(&sql, &[]).len() <= sql.matches(';').count() + 1);
    }

    #[test]
    fn messages_are_the_same_however_they_are_cut(messages: Vec<(u8, Vec<u8>)>, size in 1..50_usize) {
        let sent: Vec<Frame> = messages.iter().map(|(kind, payload)| Frame::new(*kind, payload)).collect();
        let (mut buffer, mut read, mut session) = (BytesMut::new(), Vec::new(), Session::default());
        for piece in sent.iter().flat_map(|frame| frame.0.to_vec()).collect::<Vec<u8>>().chunks(size) {
            buffer.extend_from_slice(piece);
            while let Some(frame) = Frame::take(&mut buffer).unwrap() {
                session.hear_client(&frame);
                session.step();
                session.hear_server(&frame);
                read.push(frame);
            }
        }
        prop_assert_eq!(read, sent);
    }
}
