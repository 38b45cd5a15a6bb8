//! What is known is shared by all tests, so each has values of its own.

use proptest::prelude::*;
use serde_json::json;

use super::names::secrecy;
use super::{
    Place, for_output, identity, known, learn_from_now_on, learn_header, mark, recorded, replaced, site_name, spans,
    tail,
};

/// With `#` for each secret that it gives away itself.
fn blanked(text: &str) -> String {
    replaced(text, 0, &spans(text, 0), |_| "#".to_owned())
}

#[test]
fn names_are_read_in_any_style() {
    let secret = "private_key bot_token jwt PGPASSWORD clientSecret card[number] cvv2 X-Api-Key SSHKey db.pass secret_id \
                  client_token access_token_v2";
    let plain = "max_tokens token_type NextToken ClientToken Idempotency-Token idempotencyKey authorization_id key \
                 secretary author shipping compass monkey order_key password_file session_id";
    for (names, is_secret) in [(secret, true), (plain, false)] {
        names.split(' ').for_each(|name| assert_eq!(secrecy(name, Place::Body).is_some(), is_secret, "{name}"));
    }
    let in_environment =
        ["STRIPE_KEY", "IDEMPOTENCY_KEY", "PWD", "SSH_AUTH_SOCK"].map(|it| secrecy(it, Place::Environment));
    assert_eq!(in_environment.map(|it| it.is_some()), [true, false, false, false]);
}

#[test]
fn a_text_loses_what_is_between_the_angles() {
    for case in [
        "at postgres://app:«p@ss»@db:5432/x and https://«madeupmadeup»@host/1",
        "GET /a?page=2&api_key=«abc»&next=http://h/?sig=«def» failed",
        "host=db password=«made-up» user=app",
        r#"{"a": 1, "pin": «12», "password": "«a \"b\" c»", "n": "x"}"#,
        r#""{\"password\": \"«a \\\"b»\", \"n\": 1}""#,
        "{'cvc': ['«123»'], 'token': b'«xy»', :secret => \"«z»\"}",
        "HOME=/home\nDB_PASSWORD=«two words»\nAuthorization: Bearer «abc»\nCookie: «a=1; b=2»\n",
        "<a><w:Password Type=\"t\">«x y»</w:Password><pin><![CDATA[«1<2»]]></pin><b secret='«c»'/></a>",
        "<f name=\"token\">«x»</f><p key='password' value='«y»'/><name>pin</name><value><string>«z»</string></value>",
        "Content-Disposition: form-data; name=\"otp\"\r\n\r\n«12»\r\n--",
        "curl -u me:«pw» --api-key «abc» --retry 3",
        "redis-cli -u redis://127.0.0.1:6379",
        "redis-cli -u redis:«//pw@127.0.0.1:6379»",
        "Authorization: Key «abc»",
        "using token «madeup0madeup0» at /reset-password/«madeup1madeup1»/now",
        "«sk_test_madeup»,«ghp_madeup»\\n«xoxb-0-madeup» «AKIAMADEUPMADEUP0000» «eyJtYWRlIjoidXAifQ.e30.madeup»",
        "POST /bot«123456:made-up»/sendMessage and /services/«T000/B000/madeup»",
        "a «-----BEGIN PRIVATE KEY-----\nmade up\n-----END PRIVATE KEY-----» b «-----BEGIN EC PRIVATE KEY-----\ncut»",
        "paid by «4242 4242 4242 4242», «5555555555554444» and «378282246310005».",
        "4242424242424241 1700000000000004 0.4242424242424242 order-4242424242424242",
        "3f2b8c1e-9d4a-4e6f-8a7b-0c1d2e3f4a5b ch_3MmlLrLkdIwHu7ix0snN0B15 task-0123456789abcdef0123 the bearer responsibilities",
        "http://host:80/a@b ssh://git@host a:// key=1 auth::login token == 1 usage: <password> x, password=${PW}",
        "token = os.environ[\"T\"]\n  at /app/token:12 POST /oauth/token: 500, token: null",
    ] {
        let expected: String =
            case.split(['«', '»']).enumerate().map(|(at, it)| if at % 2 == 0 { it } else { "#" }).collect();
        assert_eq!(blanked(&case.replace(['«', '»'], "")), expected);
    }
}

#[test]
fn a_known_value_is_hidden_in_its_other_spellings() {
    learn_from_now_on();
    // "me:made up/1&\"2" in base64.
    learn_header("authorization", "Basic bWU6bWFkZSB1cC8xJiIy");
    for spelling in
        ["made up/1&\"2", "made+up%2F1%26%222", "made up/1&\\\"2", "made up/1&amp;&quot;2", "bWFkZSB1cC8xJiIy"]
    {
        assert_eq!(tail(&format!("x{spelling}y"), 99), format!("x{}y", mark(spelling)));
    }
    // "x:" and the password in base64, of which the middle is the same whatever stands around it.
    assert_eq!(tail("eDptYWRlIHVwLzEmIjI=", 99), format!("eDp{}I=", mark("tYWRlIHVwLzEmIj")));
    assert_eq!(for_output("cut: made up/…"), format!("cut: {}…", mark("made up/")));
}

#[test]
fn a_short_value_is_hidden_only_as_a_word() {
    learn_from_now_on();
    let hidden = recorded(&json!({ "pin": "7391", "note": "is 7391, not 173915" }), Place::Body);
    assert_eq!(hidden["note"], &*format!("is {}, not 173915", mark("7391")));
    assert_eq!(for_output("{\"elapsed\": 7391}"), "{\"elapsed\": 7391}");
}

#[test]
fn a_value_stays_equal_to_itself_when_it_turns_out_to_be_secret() {
    learn_from_now_on();
    let (body, id) = (json!({ "note": "Made-Up-Late-Value" }), json!("Made-Up-Late-Value"));
    let all = |is_secret| {
        (recorded(&body, Place::Body), identity(&id, is_secret), site_name("GET /Made-Up-Late-Value", None))
    };
    let before = all(false);
    recorded(&json!({ "password": id }), Place::Body);
    assert!(known::read().get("Made-Up-Late-Value").is_some());
    assert_eq!(all(true), before);
    assert!(!for_output(&format!("{before:?}")).contains("Late"));
}

#[test]
fn a_secret_that_the_start_of_a_tail_cuts_is_hidden_whole() {
    assert_eq!(tail("password=made-up-and-cut end", 9), format!("{} end", mark("made-up-and-cut")));
}

proptest! {
    #[test]
    fn hiding_keeps_texts_apart(texts in prop::array::uniform2(r#"(pwd|token|[:=>< /"'\\\n]|://|@|é|--|1|</|\]\]>|name){0,14}"#)) {
        let hidden = texts.each_ref().map(|text| replaced(text, 0, &spans(text, 0), mark));
        prop_assert_eq!(hidden[0] == hidden[1], texts[0] == texts[1]);
    }
}
