//! What the provider behind an HTTP request does with it, as far as the request itself tells.

mod table;
#[cfg(test)]
mod tests;

use serde_json::Value as Json;

use self::table::{Clue, Habit, KEY_FIELDS, KEY_HEADERS, TABLE};

/// A request, as much of it as is known.
pub struct HttpRequest<'a> {
    pub method: &'a str,
    /// With no query.
    pub path: &'a str,
    /// The header with this name in lower case.
    pub header: &'a dyn Fn(&str) -> Option<String>,
    /// The field at this path in the body, or else in the query. Null if there is none.
    pub field: &'a dyn Fn(&str) -> Json,
}

/// What is known of one request.
#[derive(Debug, Default)]
#[cfg_attr(not(all(feature = "wire", unix)), allow(dead_code))]
pub struct Habits {
    pub is_write: bool,
    pub may_repeat: bool,
    pub is_model: bool,
    pub is_telemetry: bool,
    pub is_graphql: bool,
    /// What tells it from other requests with its route, such as AWS's operation.
    pub operation: Option<String>,
    pub key: Option<Json>,
    pub takes_no_key: bool,
    pub shares_keys: bool,
    /// The body with which its provider refuses inside a 200, and one with which it agrees. `{id}` stands for an id.
    pub refusal: Option<&'static str>,
    pub answer: Option<&'static str>,
}

impl Habits {
    pub fn of(request: &HttpRequest<'_>) -> Self {
        let mut known = Self {
            is_write: !["GET", "HEAD", "OPTIONS", "CONNECT"].contains(&request.method),
            may_repeat: ["PUT", "DELETE"].contains(&request.method),
            operation: request.aws_operation(),
            ..Self::default()
        };
        let rows = TABLE.iter().filter(|(clues, _)| clues.iter().all(|clue| request.shows(clue)));
        for habit in rows.flat_map(|(_, habits)| *habits) {
            match *habit {
                Habit::Reads => known.is_write = false,
                Habit::Writes => known.is_write = true,
                Habit::IsModel => (known.is_model, known.is_write) = (true, false),
                Habit::IsTelemetry => known.is_telemetry = true,
                Habit::IsGraphQl => known.is_graphql = true,
                Habit::IsCalled(operation) => known.operation = Some(operation.to_owned()),
                Habit::TakesNoKey => known.takes_no_key = true,
                Habit::SharesKeys => known.shares_keys = true,
                Habit::RefusesWith(body) => known.refusal = Some(body),
                Habit::AnswersWith(body) => known.answer = Some(body),
            }
        }
        Self { key: request.key().filter(|_| known.is_write && !known.takes_no_key), ..known }
    }
}

impl HttpRequest<'_> {
    fn shows(&self, clue: &Clue) -> bool {
        let fits_any = |patterns: &[&str], text: &str| patterns.iter().any(|pattern| fits(pattern, text));
        match *clue {
            Clue::Post => self.method == "POST",
            Clue::Path(patterns) => patterns.iter().any(|pattern| {
                let mut segments = self.path.trim_end_matches('/').rsplit('/');
                pattern.rsplit('/').all(|expected| segments.next().is_some_and(|segment| fits(expected, segment)))
            }),
            Clue::Header(name, patterns) => (self.header)(name).is_some_and(|value| fits_any(patterns, &value)),
            Clue::Has(name) => !(self.field)(name).is_null(),
            Clue::Holds(name, text) => (self.field)(name).to_string().contains(text),
            Clue::AwsOperation(patterns) => self.aws_operation().is_some_and(|it| fits_any(patterns, &it)),
            Clue::GraphQl { mutates } => (self.field)("query").as_str().and_then(has_mutation) == Some(mutates),
            Clue::Not(clue) => !self.shows(clue),
        }
    }

    /// AWS posts everything to `/`, and names the operation in a header, or in a form beside its version.
    fn aws_operation(&self) -> Option<String> {
        let target = (self.header)("x-amz-target").and_then(|it| Some(it.rsplit('.').next()?.to_owned()));
        let action = || (self.field)("Action").as_str().map(str::to_owned);
        let is_by_form = || self.path.trim_matches('/').is_empty() || !(self.field)("Version").is_null();
        target.or_else(|| action().filter(|name| name.chars().all(char::is_alphanumeric) && is_by_form()))
    }

    /// The idempotency key that it carries in one of the usual places.
    pub fn key(&self) -> Option<Json> {
        let headers = KEY_HEADERS.iter().filter_map(|name| (self.header)(name)).map(Json::from);
        let paths = ["", "variables.", "variables.input."].into_iter().flat_map(|it| KEY_FIELDS.map(|name| [it, name]));
        headers.chain(paths.map(|path| (self.field)(&path.concat()))).find(|key| !key.is_null() && key != "")
    }
}

/// Whether `text` fits `pattern`, in which `*` stands for any characters and `^` for a capital.
fn fits(pattern: &str, text: &str) -> bool {
    let Some(at) = pattern.find(['*', '^']) else { return pattern == text };
    let (after, rest) = (&pattern[at + 1..], text.strip_prefix(&pattern[..at]));
    rest.is_some_and(|rest| match pattern.as_bytes()[at] {
        b'^' => rest.strip_prefix(char::is_uppercase).is_some_and(|rest| fits(after, rest)),
        _ => (0..=rest.len()).any(|skipped| rest.get(skipped..).is_some_and(|rest| fits(after, rest))),
    })
}

/// Whether a GraphQL document defines a mutation. None if the text is no such document.
fn has_mutation(document: &str) -> Option<bool> {
    let (mut outside, mut open, mut characters) = (String::new(), Vec::new(), document.chars());
    while let Some(character) = characters.next() {
        match character {
            // Only arguments have these. Elsewhere they are of JSON, or of another language with braces.
            '"' | '=' if !open.contains(&'(') => return None,
            '#' => _ = characters.find(|it| *it == '\n'),
            '"' => {
                let mut is_escaped = false;
                characters.find(|it| {
                    let is_end = !is_escaped && *it == '"';
                    is_escaped = !is_escaped && *it == '\\';
                    is_end
                });
            }
            '{' | '(' => {
                outside.push_str(if open.is_empty() && character == '{' { " {" } else { " " });
                open.push(character);
            }
            '}' | ')' => _ = open.pop()?,
            _ if open.is_empty() => outside.push(character),
            _ => {}
        }
    }
    let definitions = outside.trim().strip_suffix('{')?.split('{');
    let keywords: Vec<&str> = definitions.map(|it| it.split_whitespace().next().unwrap_or("query")).collect();
    let is_document = keywords.iter().all(|it| ["query", "mutation", "subscription", "fragment"].contains(it));
    is_document.then(|| keywords.contains(&"mutation"))
}
