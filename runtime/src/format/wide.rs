//! Integers of more than 64 bits, which Python writes and a JSON parser would round until they are equal.

use std::borrow::Cow;

/// Valid JSON with those integers as text, which is how a site records its own.
pub(super) fn quote_wide_integers(json: &str) -> Cow<'_, str> {
    let (mut quoted, mut copied, mut at) = (String::new(), 0, 0);
    while let Some(start) = json[at..].find(|next| matches!(next, '"' | '-' | '0'..='9')).map(|found| at + found) {
        let token = first_token(&json[start..]);
        at = start + token.len();
        let is_integer = token.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
        if is_integer && token.parse::<i64>().is_err() && token.parse::<u64>().is_err() {
            quoted.extend([&json[copied..start], "\"", token, "\""]);
            copied = at;
        }
    }
    if copied == 0 { json.into() } else { (quoted + &json[copied..]).into() }
}

/// The string or number that `json` starts with.
fn first_token(json: &str) -> &str {
    let end = if let Some(content) = json.strip_prefix('"') {
        let mut is_escaped = false;
        let closes = |next| {
            let closes = next == '"' && !is_escaped;
            is_escaped = next == '\\' && !is_escaped;
            closes
        };
        content.find(closes).map(|length| length + 2)
    } else {
        json.find(|next| !matches!(next, '0'..='9' | '-' | '+' | '.' | 'e' | 'E'))
    };
    &json[..end.unwrap_or(json.len())]
}

#[cfg(test)]
mod tests {
    use super::quote_wide_integers;

    #[test]
    fn only_integers_that_do_not_fit_are_quoted() {
        let wide = "18446744073709551616";
        let kept = format!(r#"["\\", "\" {wide}", 18446744073709551615, -9223372036854775808, {wide}.5, 1e30"#);
        assert_eq!(quote_wide_integers(&format!("{kept}, {wide},-{wide}]")), format!(r#"{kept}, "{wide}","-{wide}"]"#));
    }
}
