//! Keeps credentials out of what is recorded and printed.

use serde_json::Value as Json;

const HIDDEN: &str = "***";
const IN_NAMES: [&str; 10] = [
    "password",
    "passwd",
    "secret",
    "apikey",
    "accesskey",
    "authorization",
    "accesstoken",
    "refreshtoken",
    "authtoken",
    "credential",
];
const WHOLE_NAMES: [&str; 4] = ["token", "idtoken", "sessiontoken", "cookie"];
/// In an address or a header, these are credentials too. In a body they seldom are.
const ENDS_IN_ADDRESSES: [&str; 4] = ["token", "signature", "sig", "auth"];

/// Whether a field with this name holds a credential.
pub(super) fn is_secret(name: &str, is_in_body: bool) -> bool {
    let name = name.to_lowercase().replace(['_', '-'], "");
    IN_NAMES.iter().any(|word| name.contains(word))
        || WHOLE_NAMES.contains(&&*name)
        || !is_in_body && (name == "key" || ENDS_IN_ADDRESSES.iter().any(|end| name.ends_with(end)))
}

/// `value` without the credentials among its fields, at any depth.
pub(super) fn without_secrets(value: &Json, is_body: bool) -> Json {
    let field = |(name, value): (&String, &Json)| {
        (name.clone(), if is_secret(name, is_body) { HIDDEN.into() } else { without_secrets(value, is_body) })
    };
    match value {
        Json::Object(fields) => Json::Object(fields.iter().map(field).collect()),
        Json::Array(items) => items.iter().map(|item| without_secrets(item, is_body)).collect(),
        Json::String(text) => scrub(text).into(),
        plain => plain.clone(),
    }
}

/// `text` without the passwords and secret parameters of the addresses in it.
pub(super) fn scrub(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut clean = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let end = piece.find(|it: char| it.is_whitespace() || "/\"".contains(it)).unwrap_or(piece.len());
        let login = piece[..end].rsplit_once('@').and_then(|(login, _)| Some((login.split_once(':')?.0, login.len())));
        clean +=
            &login.map_or_else(|| format!("://{piece}"), |(user, end)| format!("://{user}:{HIDDEN}{}", &piece[end..]));
    }
    let parameter = |(position, piece): (usize, &str)| match piece.split_once('=') {
        Some((name, value)) if position > 0 && !name.contains(char::is_whitespace) && is_secret(name, false) => {
            let end = value.find(|it: char| it.is_whitespace() || "?&\"')".contains(it)).unwrap_or(value.len());
            format!("{name}={HIDDEN}{}", &value[end..])
        }
        _ => piece.to_owned(),
    };
    clean.split_inclusive(['?', '&']).enumerate().map(parameter).collect()
}

#[cfg(test)]
mod tests {
    use super::scrub;

    #[test]
    fn addresses_lose_their_credentials_and_nothing_else() {
        assert_eq!(scrub("at postgres://app:p@ss@db:5432/x now"), "at postgres://app:***@db:5432/x now");
        assert_eq!(scrub("GET /a?page=2&api_key=abc&q=1 failed"), "GET /a?page=2&api_key=***&q=1 failed");
        for text in ["http://host:80/a@b", "why? key = 1", "key=1", "a://", "ssh://git@host"] {
            assert_eq!(scrub(text), text);
        }
    }
}
