//! What a mail is to the ledger, and where the parts of a session end.

use memchr::{memchr_iter, memmem};
use serde_json::{Map, Value as Json};

use crate::wire::protocols::gate::{Draft, Wire};
use crate::wire::protocols::rule::Facts;

const SITE: &str = "SMTP DATA";
/// Only this much of a mail is searched for its header.
const LONGEST_HEADER: usize = 64 << 10;

/// The length of the reply at the start of `bytes`, if it is all there. Each line but the last has a dash after its code.
pub fn reply_length(bytes: &[u8]) -> Option<usize> {
    let mut start = 0;
    memchr_iter(b'\n', bytes).map(|end| end + 1).find(|end| {
        let line = &bytes[std::mem::replace(&mut start, *end)..*end];
        line.get(3) != Some(&b'-')
    })
}

/// The same for the text of a mail, which ends in a line with only a dot. The first `seen` bytes are known to lack that.
pub fn text_length(bytes: &[u8], seen: usize) -> Option<usize> {
    let from = seen.saturating_sub(4);
    if bytes.starts_with(b".\r\n") {
        Some(3)
    } else {
        memmem::find(&bytes[from..], b"\r\n.\r\n").map(|at| from + at + 5)
    }
}

/// The address in `RCPT TO:<ann@example.test> NOTIFY=NEVER`.
pub fn recipient(command: &str) -> String {
    let rest = command.split_once(':').map_or("", |(_, rest)| rest.trim());
    let bracketed = rest.strip_prefix('<').and_then(|rest| Some(rest.split_once('>')?.0));
    bracketed.or(rest.split(' ').next()).unwrap_or_default().to_lowercase()
}

/// The fields of a mail's header, by their names in lower case.
pub fn header(text: &[u8]) -> Map<String, Json> {
    let text = String::from_utf8_lossy(&text[..text.len().min(LONGEST_HEADER)]).replace("\r\n", "\n");
    let unfolded = text.split("\n\n").next().unwrap_or_default().replace("\n ", " ").replace("\n\t", " ");
    let fields = unfolded.lines().map_while(|line| line.split_once(':'));
    fields.map(|(name, value)| (name.to_lowercase(), value.trim().into())).collect()
}

/// The call that a mail is, and the position of its rule. Its text may hold a secret link, so that is not recorded.
pub fn describe(wire: &Wire, recipients: Vec<String>, text: &[u8]) -> (Draft, Option<usize>) {
    let (header, to) = (header(text), Json::from(recipients));
    let args =
        [("to", to.clone())].into_iter().chain(header.get("subject").map(|it| ("subject", it.clone()))).collect();
    let facts = Facts::from([
        ("header", Json::from(header).into()),
        ("arguments", Json::from_iter([("to", to.clone())]).into()),
    ]);
    let rule = wire.rules.iter().position(|(rule, _)| wire.fits(SITE, rule, &facts));
    (
        Draft {
            name: SITE.to_owned(),
            is_write: true,
            recipients: to.as_array().cloned(),
            args,
            facts,
            ..Draft::default()
        },
        rule,
    )
}
