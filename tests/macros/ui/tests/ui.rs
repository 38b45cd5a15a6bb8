//! Each misuse gives one error, at the user's own token. `TRYBUILD=overwrite` renews the expected text.

#[test]
fn misuse_is_explained() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("tests/fail/*.rs");
    cases.pass("tests/pass/*.rs");
}
