use std::path::PathBuf;

use proptest::prelude::*;
use serde_json::json;

use super::{Program, Source};
use crate::error::Result;
use crate::wire::protocols::command_line::{Text, Variables};
use crate::wire::protocols::rule::Selector;

const JOB: &str = "[target.a]\nrun = ['true']\n";

fn load(text: &str) -> Result<Vec<Program>> {
    let source = Source { name: "retrial.toml".to_owned(), folder: PathBuf::new(), text: text.to_owned() };
    let programs = Box::leak(Box::new(source)).programs()?;
    programs.iter().try_for_each(Program::check_environment).map(|()| programs)
}

#[test]
fn a_mistake_names_its_line_and_a_remedy() {
    let rule = "[[target.a.http.API.sites]]\n";
    for (more, expected) in [
        ("mesages = []", "3: unknown key `mesages` / did you mean `messages`?"),
        ("[target.a.http.API]\nupstraem = ''", "4: unknown key `upstraem` / did you mean `upstream`?"),
        (&format!("{rule}route = 'POST /'\nidentiy = 'body.a'"), "5: unknown key `identiy` / did you mean `identity`"),
        (&format!("{rule}route = 'POST /'\nidentity = 'order'"), "5: \"order\" names no field / start with `body.`"),
        (&format!("{rule}route = '/charges'"), "3: `/charges` is no route / write a method"),
        (&format!("{rule}tool = 'send'"), "3: a rule of this wire cannot have `tool` / remove it"),
        (
            &format!("{rule}route = 'POST /'\napplied = 'body.ok'"),
            "3: `applied` and `rejected` are about the reply / write",
        ),
        (
            "redis.R.sites = [{ command = 'SET', applied = [200] }]",
            "3: a reply on this wire has no status / let `applied`",
        ),
        ("faults = ['crahs']", "3: unknown value `crahs` / did you mean `crash`?"),
        ("allow = ['lost_wrte(x)']", "3: `lost_wrte` is no kind of finding / did you mean `lost_write`?"),
        ("latency = 5", "3: this is no length of time / write it with its unit"),
        ("setup = []", "3: this is no command / write a list"),
        ("postgres.DB = { upstream = '', schema = { command = 'x' } }", "3: this is no schema / write the path"),
        ("serve = ['x']", "1: `a` needs exactly one of `run`, `serve` and `work`"),
        ("http.'api.test/v1' = {}", "3: `api.test/v1` is neither a variable's name nor a host"),
        ("smtp.MAIL.schema = 'x'", "3: a wire under `smtp` cannot have `schema` / remove it"),
        ("redis.R.sites = [{ may_skip = false }]", "3: this rule does not say which calls it is about / add `command"),
        ("state = ['cat', '${RETRIAL_TEST_UNSET}']", "3: the variable `RETRIAL_TEST_UNSET` is not set"),
        ("http.API = {}\nenv.HOST = '${API.hots}'", "4: the variable `API.hots` is not set / the parts"),
        ("http.API.upstream = '127.0.0.1:80'", "3: the upstream of `API` is no HTTP address"),
        ("http.API.upstream = 'http://127.0.0.1:99999'", "3: the upstream of `API` is no HTTP address"),
        (
            "state = 'x'\n[target.b]\nserve = 'x'\nmessages = [\n{ rout = 'POST /' }]",
            "7: unknown key `rout` / did you mean `route`?",
        ),
    ] {
        let error = load(&format!("{JOB}{more}")).expect_err(more);
        let said = format!("{} / {}", error.cause, error.remedy);
        assert!(said.starts_with(&format!("retrial.toml:{expected}")), "{said}");
    }
}

/// The check reads only text, so none of these is looked up or connected to.
#[test]
fn an_upstream_on_another_machine_needs_consent() {
    let with = |wire: &str, upstream: &str, more: &str| {
        load(&format!("{JOB}[target.a.{wire}.API]\nupstream = '{upstream}'\n{more}"))
    };
    for (wire, upstream) in [
        ("http", "https://user:hunter2@api.invalid"),
        ("http", "http://127.0.0.1.invalid"),
        ("http", "http://localhost@api.invalid"),
        ("mcp", "http://192.0.2.1/mcp"),
        ("postgres", "postgres://user:hunter2@db.invalid/app"),
        ("postgres", "postgres://localhost/app?host=db.invalid"),
    ] {
        let error = with(wire, upstream, "").expect_err(upstream);
        assert!(error.remedy.contains("allow_remote = true") && !error.cause.contains("hunter2"), "{error:?}");
        with(wire, upstream, "allow_remote = true").unwrap();
    }
    for (wire, upstream) in
        [("http", "http://[::1]:80"), ("http", "http://LOCALHOST"), ("postgres", "postgres:///a?host=/tmp")]
    {
        with(wire, upstream, "").unwrap();
    }
}

#[test]
fn a_file_opens_however_it_was_saved() {
    let text = format!("{JOB}messages = ['''\nä\nb''']\nhttp.API = {{}}\n");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let wide: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [windows.as_bytes(), &wide] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        assert_eq!(Source::read(file.path()).unwrap().text, text);
    }
}

#[test]
fn variables_are_filled_in_and_the_shells_own_are_left() {
    let variables: Variables =
        [("PORT", "80"), ("DB.host", "h")].map(|(name, value)| (name.into(), value.into())).into();
    let text = Text("$PORT ${PORT} $PORTS ${DB.host} $${PORT} ${x:-y} $1 $".to_owned());
    assert_eq!(text.fill(&variables).unwrap(), "80 80 $PORTS h ${PORT} ${x:-y} $1 $");
}

#[test]
fn selectors_reach_into_lists_forms_and_headers() {
    let body = json!({ "a.1": 1, "items": [{ "id": 2 }, { "id": 3 }] });
    let facts = [("body", body.into()), ("header", json!({ "x-id": "4" }).into())].into();
    let select = |fields: &[&str]| Selector(fields.iter().map(|it| (*it).to_owned()).collect()).select(&facts).unwrap();
    assert_eq!(select(&["body.a.1", "body.items.1.id", "header.X-Id"]), Some(json!([1, 3, "4"])));
    assert_eq!(select(&["body.items.*.id"]), Some(json!([2, 3])));
    assert_eq!(select(&["body.a.1", "body.b"]), None);
}

proptest! {
    #[test]
    fn literal_text_comes_back_as_it_is(text in "[$${}a.é]*") {
        prop_assert_eq!(Text::literal(&text).fill(&Variables::new()), Ok(text));
    }
}
