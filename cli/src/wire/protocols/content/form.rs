//! Forms: URL-encoded ones, and those in several parts (RFC 7578).

use bytes::Bytes;
use memchr::memmem;

use super::json;
use super::outline::{List, Object, Outline, Repeating};

const MAX_PART_HEADERS: usize = 32;

#[derive(Clone)]
pub struct Form {
    pub(super) bytes: Bytes,
    /// Only a form in parts has one. It is new in every request, and says nothing.
    boundary: Option<String>,
}

/// Whether `bytes` can be a URL-encoded form. XML that is sent with no type of its own has an `=` too.
pub fn is_encoded(bytes: &[u8]) -> bool {
    let is_other = matches!(bytes.trim_ascii_start().first(), Some(b'<' | b'{' | b'['));
    !is_other && str::from_utf8(bytes).is_ok_and(|text| text.contains('='))
}

/// The boundary that a `Content-Type` names.
pub fn boundary(kind: &str) -> Option<&str> {
    parameter(kind, "boundary").filter(|boundary| !boundary.is_empty())
}

/// The value of one of the parameters that follow a semicolon in a header.
fn parameter<'a>(header: &'a str, name: &str) -> Option<&'a str> {
    let mut rest = header.split_once(';')?.1;
    loop {
        let (own, after) = rest.split_once('=')?;
        let (value, after) = match after.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => after.split_once(';').unwrap_or((after, "")),
        };
        if own.trim_matches([';', ' ', '\t']).eq_ignore_ascii_case(name) {
            return Some(value);
        }
        rest = after;
    }
}

impl Form {
    pub fn encoded(bytes: Bytes) -> Self {
        Self { bytes, boundary: None }
    }

    /// None if `bytes` is not in parts with this boundary.
    pub fn multipart(bytes: Bytes, boundary: &str) -> Option<Self> {
        for_each_part(&bytes, boundary, |_, _| {})?;
        Some(Self { bytes, boundary: Some(boundary.to_owned()) })
    }

    pub fn outline(&self, limit: usize) -> Outline {
        let mut fields = Repeating::default();
        self.for_each(limit, |_| true, |name, value| fields.push(name.to_owned(), value, limit));
        fields.finish()
    }

    /// The outline of what is at `path`. A field may have dots in its own name.
    pub fn select(&self, path: &str, limit: usize) -> Option<Outline> {
        if path.is_empty() {
            return Some(self.outline(limit));
        }
        self.field(path, limit).or_else(|| {
            let (name, rest) = path.split_once('.')?;
            let field = self.field(name, limit)?;
            if field.is_digest { Some(field) } else { json::select(field.json.to_string().as_bytes(), rest, limit) }
        })
    }

    fn field(&self, name: &str, limit: usize) -> Option<Outline> {
        let (mut all, mut last, mut count) = (List::default(), None, 0);
        let visit = |_: &str, value| {
            last.replace(value).into_iter().for_each(|earlier| all.push(earlier, limit));
            count += 1;
        };
        self.for_each(limit, |own| own == name, visit);
        if count == 1 {
            return last;
        }
        all.push(last?, limit);
        Some(all.finish())
    }

    fn for_each(&self, limit: usize, is_wanted: impl Fn(&str) -> bool, mut visit: impl FnMut(&str, Outline)) {
        let Some(boundary) = &self.boundary else {
            let fields = form_urlencoded::parse(&self.bytes).filter(|(name, _)| is_wanted(name));
            return fields.for_each(|(name, value)| visit(&name, Outline::of_bytes(value.as_bytes(), limit)));
        };
        for_each_part(&self.bytes, boundary, |headers, content| {
            let text = |header: &httparse::Header<'_>| String::from_utf8_lossy(header.value).into_owned();
            let find = |name| headers.iter().find(|it| it.name.eq_ignore_ascii_case(name)).map(text);
            let disposition = find("content-disposition").unwrap_or_default();
            let name = parameter(&disposition, "name").unwrap_or_default();
            if !is_wanted(name) {
                return;
            }
            let content = Outline::of_bytes(content, limit);
            let Some(file_name) = parameter(&disposition, "filename") else { return visit(name, content) };
            let mut file = Object::default();
            for (key, text) in [("filename", file_name), ("type", &find("content-type").unwrap_or_default())] {
                file.insert(key.to_owned(), Outline::of_bytes(text.as_bytes(), limit), limit);
            }
            file.insert("content".to_owned(), content, limit);
            visit(name, file.finish());
        });
    }
}

/// Visits the headers and the content of each part. None if they are not as RFC 2046, 5.1.1 has them.
fn for_each_part(bytes: &[u8], boundary: &str, mut visit: impl FnMut(&[httparse::Header<'_>], &[u8])) -> Option<()> {
    let delimiter = format!("\r\n--{boundary}");
    let finder = memmem::Finder::new(&delimiter);
    let after = |at: usize| at + delimiter.len();
    let mut rest =
        bytes.strip_prefix(&delimiter.as_bytes()[2..]).or_else(|| Some(&bytes[after(finder.find(bytes)?)..]))?;
    while !rest.starts_with(b"--") {
        let start = memchr::memchr(b'\n', rest)? + 1;
        let mut headers = [httparse::EMPTY_HEADER; MAX_PART_HEADERS];
        let httparse::Status::Complete((length, headers)) =
            httparse::parse_headers(&rest[start..], &mut headers).ok()?
        else {
            return None;
        };
        // A part with no content shares its empty line with the delimiter.
        let (content, from) = (start + length, (start + length).saturating_sub(2));
        let end = from + finder.find(&rest[from..])?;
        visit(headers, rest.get(content..end).unwrap_or_default());
        rest = &rest[after(end)..];
    }
    Some(())
}
