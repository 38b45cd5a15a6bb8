//! Recognises the start of an HTTP/1 request in what is written to a socket.

use crate::model::unseen_route_of;

/// A request line longer than this is not looked for.
const LONGEST_LINE: usize = 16 << 10;

/// The method and the target of the request that `bytes` begin with, if they begin with one.
pub(super) fn request_line(bytes: &[u8]) -> Option<(&str, &str)> {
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

/// The name of a request that may change something. It has no query and no ids, which may be secrets.
pub(super) fn changing_route((method, target): (&str, &str)) -> Option<String> {
    let path = target.split(['?', '#']).next()?;
    let path = path.split_once("://").map_or(path, |(_, rest)| rest.find('/').map_or("/", |start| &rest[start..]));
    (!["GET", "HEAD", "OPTIONS", "CONNECT"].contains(&method)).then(|| format!("{method} {}", unseen_route_of(path)))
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
            ("DELETE FROM orders WHERE id = 1", None),
            ("SET key value\r\n", None),
            ("", None),
        ] {
            assert_eq!(request_line(start.as_bytes()).and_then(changing_route).as_deref(), route, "{start}");
        }
    }
}
