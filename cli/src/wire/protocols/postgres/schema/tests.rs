use std::path::PathBuf;

use super::layout::arrange;
use super::script::Script;

#[test]
fn each_tools_files_run_in_its_order() {
    // Those before the bar run, and in that order.
    for layout in [
        "001_init.sql 002_add_cooldown.sql 003_scale_down.sql 004_markdown.SQL |",
        "1_a.up.sql 2_b.up.sql 10_c.up.sql seed.sql | 1_a.down.sql 2_b.DOWN.SQL 11_lone.down.sql",
        "1_a_up.sql 2-b-up.sql 3_up_c.sql 4_d.sql | 1_a_down.sql 2-b-down.sql 3_down_c.sql 4_d.rollback.sql",
        "1_make_a_up.sql 2_scale_down.sql | 1_drop_a_down.sql",
        "001.do.a.sql up/1.sql up/2_make.sql | 001.undo.a.sql down/1.sql down/2_drop.sql",
        "00000000000000_setup/up.sql 20160815133237_a/up.sql 2017-09-23-182408_b/up.sql | 20160815133237_a/down.sql",
        "0_init/migration.sql 20240101000000_a/migration.sql 20240102000000_cool_down/migration.sql |",
        "beforeMigrate.sql V1__a.sql V1.1__b.sql z/V1_2__c.sql V1.10__d.sql V2__e.sql a/V10__f.sql R__a.sql R__b.sql \
         afterMigrate.sql | U2__e.sql afterClean.sql",
        "B2__all.sql V3__c.sql | V1__a.sql V2__b.sql B1__old.sql",
        "Accounts.sql U2.sql Users.sql Views.sql |",
    ] {
        let paths = |names: &str| names.split_whitespace().map(PathBuf::from).collect::<Vec<_>>();
        let (run, skipped) = layout.split_once('|').unwrap();
        assert_eq!(arrange([paths(skipped), paths(run)].concat().into_iter().rev().collect()), paths(run));
    }
}

#[test]
fn the_half_that_undoes_is_left_out_and_lines_keep_their_numbers() {
    for (up, down) in [
        ("-- +goose Up", "-- +goose Down"),
        ("--+goose up", "--  +goose   down"),
        ("-- +migrate Up notransaction", "-- +migrate Down"),
        ("-- migrate:up transaction:false", "-- migrate:down transaction:false"),
        ("-- Up Migration", "-- Down Migration"),
        ("# --- !Ups", "# --- !Downs"),
        ("", "---- create above / drop below ----"),
        ("", "-- //@UNDO"),
    ] {
        assert_eq!(Script::of_text(&format!("{up}\nmake\n{down}\ndrop")).text, "\nmake\n\n", "{down}");
    }
    assert_eq!(Script::of_text("-- migrate:down\ndrop\n-- migrate:up\nmake").text, "\n\n\nmake");
    assert_eq!(Script::of_text("a\n-- down\nb").text, "a\n-- down\nb");
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let text = "-- migrate:up\nSELECT 'ä';\n-- migrate:down\nSELECT 2;\n";
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let wide: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let folder = tempfile::tempdir().unwrap();
    let read = |bytes: &[u8]| {
        std::fs::write(folder.path().join("a.sql"), bytes).unwrap();
        Script::read(&folder.path().join("a.sql"), folder.path()).map(|script| script.text)
    };
    for bytes in [text.as_bytes(), windows.as_bytes(), &wide, text.replace('\n', "\r").as_bytes()] {
        assert_eq!(read(bytes).unwrap(), "\nSELECT 'ä';\n\n\n");
    }
    assert!(read(b"PGDMP\x01\x0e\0").unwrap_err().contains("pg_restore"));
}
