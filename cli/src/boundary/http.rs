//! Recognises the start of an HTTP/1 request in what is written to a socket.

use serde_json::Value as Json;

use crate::model::{Habits, HttpRequest, SentRequest, Value, unseen_route_of};

/// A request line longer than this is not looked for, and no more than this of a request is read.
pub(super) const LONGEST_LINE: usize = 16 << 10;

/// The method and the target of the request that `bytes` begin with, if they begin with one.
fn request_line(bytes: &[u8]) -> Option<(&str, &str)> {
    let line =
        bytes.first().filter(|first| first.is_ascii_uppercase()).map(|_| &bytes[..bytes.len().min(LONGEST_LINE)])?;
    let line = str::from_utf8(line.split(|byte| *byte == b'\r').next()?).ok()?;
    let mut words = line.split(' ');
    let (method, target, version) = (words.next()?, words.next()?, words.next());
    version.is_some_and(|version| version.starts_with("HTTP/1.")).then_some((method, target))
}

/// Whether `bytes` may be the first part of a request line, as `write!` sends one piece by piece.
pub(super) fn is_unfinished(bytes: &[u8]) -> bool {
    let starts = ["GET /", "HEAD /", "OPTIONS /", "POST /", "PUT /", "PATCH /", "DELETE /"].map(str::as_bytes);
    starts.iter().any(|start| start.starts_with(bytes) || bytes.starts_with(start))
        && bytes.len() < LONGEST_LINE
        && !bytes.contains(&b'\r')
}

/// The request that `bytes` begin with, if they begin with one. Its body counts as far as it comes with its head.
pub(super) fn request(bytes: &[u8], has_begun: bool) -> Option<SentRequest> {
    let (method, target) = request_line(bytes)?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let path = path.split_once("://").map_or(path, |(_, rest)| rest.find('/').map_or("/", |start| &rest[start..]));
    let text = String::from_utf8_lossy(bytes);
    let (head, body) = text.split_once("\r\n\r\n").unwrap_or((&text, ""));
    let header = |name: &str| {
        let mut headers = head.lines().skip(1).filter_map(|line| line.split_once(':'));
        headers.find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim().to_owned())
    };
    let json: Json = serde_json::from_str(body).unwrap_or_default();
    let field = |name: &str| {
        let mut form = body.split('&').chain(query.split('&')).filter_map(|pair| pair.split_once('='));
        let in_json = json.pointer(&format!("/{}", name.replace('.', "/"))).cloned();
        in_json.or_else(|| form.find(|(own, _)| *own == name).map(|(_, value)| value.into())).unwrap_or_default()
    };
    let habits = Habits::of(&HttpRequest { method, path, header: &header, field: &field });
    let address = (habits.may_repeat || habits.is_telemetry).then(|| path.into());
    // A form in parts has a new boundary each time.
    let content = if body.starts_with("--") { "" } else { body };
    Some(SentRequest {
        // It has no query and no ids, which may be secrets.
        route: habits.is_write.then(|| format!("{method} {}", unseen_route_of(path))),
        fingerprint: Value::of(&[method, target, content]).fingerprint(),
        sameness: habits.key.or(address).map(|it| Value::of(&(method, it)).fingerprint()),
        has_begun,
    })
}

/// The status of the response that `bytes` begin with, if they begin with one.
pub(super) fn status(bytes: &[u8]) -> Option<u16> {
    str::from_utf8(bytes.strip_prefix(b"HTTP/1.")?.get(2..5)?).ok()?.parse().ok()
}

/// A whole response with this status, after which the connection ends.
pub(super) fn failure(status: u16) -> Vec<u8> {
    format!("HTTP/1.1 {status} Injected\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_may_come_in_pieces() {
        assert!(["POST", "POST ", "POST /mail HTTP"].iter().all(|start| is_unfinished(start.as_bytes())));
        assert!(!["POST /mail HTTP/1.1\r\n", "DELETE FROM", "SET"].iter().any(|start| is_unfinished(start.as_bytes())));
    }

    #[test]
    fn a_route_shows_no_id_query_or_token() {
        for (start, route) in [
            ("POST /mail HTTP/1.1\r\nhost: a", Some("POST /mail")),
            ("PUT /v1/orders/7?token=x HTTP/1.1\r\n", Some("PUT /v1/orders/{id}")),
            ("POST /hooks/aBcDeFgHiJkLmNoPqRsTuVwX HTTP/1.1\r\n", Some("POST /hooks/{id}")),
            ("POST /bot123:secret/send HTTP/1.1\r\n", Some("POST /{id}/send")),
            ("DELETE http://user:pw@host/items HTTP/1.1\r\n", Some("DELETE /items")),
            ("GET /mail HTTP/1.1\r\n", None),
            ("POST /login HTTP/1.1\r\n\r\nclient_id=a&grant_type=client_credentials", None),
            ("POST /graphql HTTP/1.1\r\n\r\n{\"query\": \"{ a }\"}", None),
            ("GET /bot1:a/sendMessage?text=a HTTP/1.1\r\n", Some("GET /{id}/sendMessage")),
            ("DELETE FROM orders WHERE id = 1", None),
            ("SET key value\r\n", None),
            ("", None),
        ] {
            assert_eq!(request(start.as_bytes(), false).and_then(|it| it.route).as_deref(), route, "{start}");
        }
    }
}
