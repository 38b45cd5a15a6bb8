//! The `retrial.toml` for what a search has seen. As it is written, it gives the same verdict.

use crate::back_end::BackEnd;
use crate::console::printable;
use crate::model::{Site, SiteKind};
use crate::wire::programs::Programs;
use crate::wire::protocols::rule::split_route;

/// `text` as a string of TOML, which JSON's nearly are.
pub(super) fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

pub(super) fn key(text: &str) -> String {
    let is_bare = !text.is_empty() && text.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it));
    if is_bare { text.to_owned() } else { string(text) }
}

/// `flags` is the text for the flags of the table `target`, which is that of the only one of `programs`.
pub(super) fn file(target: &str, flags: &str, programs: &'static Programs) -> String {
    let mut text =
        format!("# `retrial test` searches this target. Each line behind a `#` is an example to fill in.\n\n{flags}");
    let mut wires: Vec<_> =
        programs.all()[0].config.wires().map(|wire| (wire.protocol, wire.name().to_owned())).collect();
    for (protocol, name) in programs.met() {
        let Some(protocol) = protocol else {
            text += &format!(
                "\n# It also connects to `{}`. A `state` command can say what that holds.\n",
                printable(&name)
            );
            continue;
        };
        text += &format!("\n[{target}.{protocol}.{}]\n# upstream = \"{protocol}://127.0.0.1:8420\"\n", key(&name));
        if programs.all()[0].config.allow_remote {
            // Without it, the fake would answer for a host that has a table.
            text += "allow_remote = true\n";
        }
        wires.push((protocol, name));
    }
    for (protocol, name) in wires {
        let is_own = |site: &&Site| site.kind == SiteKind::Write && site.path == format!("{name}::{}", site.name);
        for site in programs.sites().iter().map(|site| &**site).filter(is_own) {
            let keys = match protocol {
                "http" if split_route(&site.name).is_ok_and(|(_, path)| !path.contains(' ')) => {
                    format!("route = {}\n# identity = \"body.id\"\n# reply = '{{\"id\": \"1\"}}'", string(&site.name))
                }
                "smtp" => "may_skip = false\nmay_repeat = false".to_owned(),
                _ => continue,
            };
            text += &format!("\n[[{target}.{protocol}.{}.sites]]\n{keys}\n", key(&name));
        }
    }
    text
}
