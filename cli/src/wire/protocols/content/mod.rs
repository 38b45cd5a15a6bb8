//! What a body says: an outline of it for the trace, and its fields for rules.
//!
//! A tree takes hundreds of times the memory of the JSON that it is built from. So a body stays the bytes that it is,
//! a field is looked up in those, and no more than an [outline](outline) is ever built.

mod encoding;
mod form;
mod json;
mod outline;
#[cfg(test)]
mod tests;

use bytes::Bytes;
use serde_json::Value as Json;

use self::encoding::Decoded;
use self::form::Form;
pub(crate) use self::outline::Outline;

/// A larger body is passed on, and only its digest is recorded.
pub(crate) const MAX_BODY_BYTES: usize = 16 << 20;
const TOO_LARGE: &str = "is larger than 16 MiB";

/// A body, or a part of one. The default is an empty one.
#[derive(Clone, Default)]
pub(crate) struct Content {
    /// All of it if it is small, and else with digests for its large parts.
    pub outline: Json,
    fields: Fields,
}

#[derive(Clone, Default)]
enum Fields {
    #[default]
    Empty,
    Json(Bytes),
    Form(Form),
    /// It has none that can be read, for this reason. It can still be compared as a whole.
    Opaque(String),
    /// Nothing is known of it, for this reason.
    Unread(String),
}

impl Content {
    /// A whole body, with the values of its `Content-Encoding` and `Content-Type`.
    pub fn read(bytes: Bytes, encodings: &str, kind: &str) -> Self {
        match encoding::decode(&bytes, encodings) {
            Decoded::Plain(plain) => Self::of_plain(plain, kind),
            Decoded::TooLarge(digest) => Self { outline: digest, fields: Fields::Opaque(TOO_LARGE.to_owned()) },
            // Some senders name an encoding that they have not applied.
            Decoded::Failed(why) => match Self::read(bytes, "", kind) {
                Self { outline, fields: Fields::Opaque(_) } => Self { outline, fields: Fields::Opaque(why) },
                readable => readable,
            },
        }
    }

    /// A body of which `length` bytes have come, and more is to come.
    pub fn unfinished(length: usize) -> Self {
        Self::unread("a stream".into(), if length > MAX_BODY_BYTES { TOO_LARGE } else { "is a stream" })
    }

    /// What stands for a body that is not read. `why` goes on from "it".
    pub fn unread(outline: Json, why: &str) -> Self {
        Self { outline, fields: Fields::Unread(why.to_owned()) }
    }

    /// The fields of a form or a query.
    pub fn of_form(bytes: Bytes) -> Self {
        Form::encoded(bytes).into()
    }

    /// JSON or a form as its fields, other text as it is, and anything else as a digest.
    pub fn of_plain(bytes: Bytes, kind: &str) -> Self {
        if bytes.is_empty() {
            return Self::default();
        }
        // curl and urllib call JSON a form unless they are told otherwise.
        let unmarked = bytes.slice_ref(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
        if let Some(outline) = json::outline(&unmarked, outline::LIMIT) {
            return Self { outline: outline.json, fields: Fields::Json(unmarked) };
        }
        let opaque = |bytes: &[u8]| Self {
            outline: Outline::of_bytes(bytes, outline::LIMIT).json,
            fields: Fields::Opaque("is neither JSON nor a form".to_owned()),
        };
        let is_form = kind.to_ascii_lowercase().starts_with("application/x-www-form-urlencoded");
        match form::boundary(kind) {
            Some(boundary) => Form::multipart(bytes.clone(), boundary).map_or_else(
                || {
                    str::from_utf8(&bytes)
                        .map_or_else(|_| opaque(&bytes), |it| opaque(it.replace(boundary, "").as_bytes()))
                },
                Self::from,
            ),
            None if is_form && form::is_encoded(&bytes) => Self::of_form(bytes),
            None => opaque(&bytes),
        }
    }

    /// The field at `path`, or none if there is no such field. An error says why that cannot be known.
    pub fn field(&self, path: &str) -> Result<Option<Outline>, &str> {
        self.field_within(path, outline::LIMIT)
    }

    /// The same with room for a longer list, of which each item is needed.
    pub fn list(&self, path: &str) -> Result<Option<Outline>, &str> {
        self.field_within(path, outline::LIST_LIMIT)
    }

    fn field_within(&self, path: &str, limit: usize) -> Result<Option<Outline>, &str> {
        let found = match &self.fields {
            Fields::Empty => None,
            Fields::Json(bytes) => json::select(bytes, path, limit),
            Fields::Form(form) => form.select(path, limit),
            Fields::Opaque(_) if path.is_empty() => Some(Outline::of_scalar(self.outline.clone())),
            Fields::Opaque(why) | Fields::Unread(why) => return Err(why),
        };
        Ok(found.filter(|found| !found.json.is_null()))
    }

    /// The outline of the field at `path`, which is null if there is none.
    pub fn get(&self, path: &str) -> Json {
        self.field(path).ok().flatten().map(|found| found.json).unwrap_or_default()
    }

    /// The same from the outline, which costs no further pass over the body unless that is too large to have one.
    pub fn peek(&self, path: &str) -> Json {
        let step = |json: &'_ Json, name: &str| {
            name.parse::<usize>().ok().and_then(|at| json.get(at)).or(json.get(name)).cloned()
        };
        let (first, rest) = path.split_once('.').unwrap_or((path, ""));
        // Dozens of names are asked for, and a search for one costs far less than a pass.
        let may_have = || match &self.fields {
            Fields::Json(bytes) | Fields::Form(Form { bytes, .. }) => {
                memchr::memmem::find(bytes, first.as_bytes()).is_some()
            }
            _ => false,
        };
        let beyond_outline = || (self.outline.get("digest").is_some() && may_have()).then(|| self.get(first));
        let found = self.outline.get(first).cloned().or_else(beyond_outline);
        rest.split('.').filter(|it| !it.is_empty()).fold(found, |found, name| step(&found?, name)).unwrap_or_default()
    }

    /// Why it has no field that can be read, if it has none.
    pub fn obscurity(&self) -> Option<&str> {
        if let Fields::Opaque(why) | Fields::Unread(why) = &self.fields { Some(why) } else { None }
    }

    /// The part of JSON at `path`, if there is one.
    pub fn part(&self, path: &str) -> Option<Self> {
        Some(Self::of_plain(self.raw(path)?, ""))
    }

    /// The whole string at `path` in JSON, however long it is.
    pub fn text(&self, path: &str) -> Option<String> {
        serde_json::from_slice(&self.raw(path)?).ok()
    }

    /// Visits the items of the list at `path` in JSON.
    pub fn for_each(&self, path: &str, mut visit: impl FnMut(Self)) {
        let Some(list) = self.raw(path) else { return };
        json::for_each(&list, |_, item| visit(Self::of_plain(list.slice_ref(item), "")));
    }

    fn raw(&self, path: &str) -> Option<Bytes> {
        let Fields::Json(bytes) = &self.fields else { return None };
        json::locate(bytes, path).map(|part| bytes.slice_ref(part))
    }
}

impl From<Form> for Content {
    fn from(form: Form) -> Self {
        Self { outline: form.outline(outline::LIMIT).json, fields: Fields::Form(form) }
    }
}

impl From<Json> for Content {
    fn from(json: Json) -> Self {
        Self::of_plain(json.to_string().into(), "")
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Json::from(text).into()
    }
}
