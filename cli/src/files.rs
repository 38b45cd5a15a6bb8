//! Reading text and traces, and writing files so that a failure leaves the old one.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::iter;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::model::{FORMAT_VERSION, Recording, Unreadable, read_trace};
use crate::{console, secrets};

const MAX_TRACE_BYTES: u64 = 256 << 20;
/// Links can form a circle.
const MAX_LINKS: usize = 40;
const RECORD_AGAIN: &str = "save a trace with `record TARGET --out FILE`";

/// Text in UTF-8, or in the encoding that its byte-order mark names. A last character that is cut off is left out.
pub(crate) fn decode_text(bytes: &[u8]) -> Option<String> {
    let mut decoder = encoding_rs::UTF_8.new_decoder();
    let mut text = String::with_capacity(decoder.max_utf8_buffer_length_without_replacement(bytes.len())?);
    let (result, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, false);
    (result == encoding_rs::DecoderResult::InputEmpty).then(|| text.trim_start_matches('\u{feff}').to_owned())
}

pub(crate) fn load_trace(path: &Path) -> Result<Recording> {
    let refuse = |cause: String, remedy: &str| Error::new(format!("`{}` {cause}", path.display()), remedy);
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| match file.metadata()?.len() {
        length if length > MAX_TRACE_BYTES => Ok(length),
        _ => file.take(MAX_TRACE_BYTES + 1).read_to_end(&mut bytes).map(|length| length as u64),
    });
    match read {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Err(refuse("does not exist: no such file".into(), RECORD_AGAIN));
        }
        Err(error) => return Err(refuse(format!("cannot be read: {error}"), "check the path and its permissions")),
        Ok(length) if length > MAX_TRACE_BYTES => {
            let cause = format!("is too large: the limit for a trace is {} MiB", MAX_TRACE_BYTES >> 20);
            return Err(refuse(cause, "keep large values out of it with `skip(..)`"));
        }
        Ok(_) => {}
    }
    let text = decode_text(&bytes).ok_or_else(|| refuse("is not text in UTF-8 or UTF-16".into(), RECORD_AGAIN))?;
    read_trace(&text).map_err(|unreadable| match unreadable {
        Unreadable::Empty => refuse("is empty".into(), RECORD_AGAIN),
        Unreadable::Truncated(line) => {
            refuse(format!("is truncated: its JSON ends early, on line {line}"), "copy or record it again")
        }
        Unreadable::TooDeep => refuse("is nested too deeply: the limit is 127 levels".into(), RECORD_AGAIN),
        Unreadable::NotJson(why) => refuse(format!("is not valid JSON: {why}"), RECORD_AGAIN),
        Unreadable::Newer(version) => refuse(
            format!(
                "has a newer format: its format_version is {version}, and this release reads up to {FORMAT_VERSION}"
            ),
            "upgrade `retrial` and `retrial-cli`",
        ),
        Unreadable::Report => refuse(
            "is a report, not a trace".into(),
            "each of its `results` has a `trace`, which can be saved as a file",
        ),
        Unreadable::NotATrace(why) => refuse(format!("is not a trace: {why}"), RECORD_AGAIN),
    })
}

/// Writes beside `path` and then renames, creating folders as needed.
pub(crate) fn save(path: &Path, content: &str) -> Result<()> {
    if path == Path::new("/dev/stdout") {
        return console::print_raw(content).map(drop);
    }
    replace(path, secrets::for_output(content).as_bytes()).map_err(|error| {
        Error::new(
            format!("`{}` cannot be written: {error}", path.display()),
            "choose another path, or make room for it",
        )
    })
}

fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let old = fs::metadata(path).ok();
    // A device or a pipe cannot be replaced. Nor may a log that one of our streams is redirected to.
    let is_stream = ["/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|stream| path.starts_with(stream));
    if is_stream || old.as_ref().is_some_and(|old| !old.is_file()) {
        return File::options().append(true).open(path)?.write_all(content);
    }
    let path = behind_links(path);
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    // Unlike a plain temporary file, this one gets the usual permissions.
    let mut draft = tempfile::Builder::new().prefix(".retrial-").make_in(folder, |draft| File::create_new(draft))?;
    draft.write_all(content)?;
    if let Some(old) = old {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.as_file().sync_all()?;
    draft.persist(&path).map(drop).map_err(|failure| failure.error)
}

/// Where `path` leads, even if there is no file yet.
fn behind_links(path: &Path) -> PathBuf {
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    iter::successors(Some(path.to_owned()), follow).take(MAX_LINKS).last().unwrap_or_default()
}

/// Indented JSON with a final newline, which cannot steer a terminal that shows it.
pub(crate) fn to_json(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_string_pretty(value).expect("our types have only text for keys") + "\n";
    if json.is_ascii() {
        return json;
    }
    // serde_json escapes only ASCII. Whatever else there is stands inside a string.
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if !character.is_ascii() && console::is_steering(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}
