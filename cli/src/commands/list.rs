//! `list`: the targets and sites in this binary.

use std::fmt::Write as _;

use serde_json::json;

use crate::console::{self, BOLD, DIM, printable};
use crate::error::{Exit, Result};
use crate::model::Location;
use crate::{back_end, files, select};

pub(super) fn run(as_json: bool) -> Result<Exit> {
    let (targets, sites) = (select::all()?, back_end::current().sites());
    if as_json {
        let targets = targets.iter().map(|target| {
            json!({ "name": target.path, "file": target.location.file, "line": target.location.line, "xfail": target.options.xfail })
        });
        let sites = sites.iter().map(|site| {
            let Location { file, line } = site.location.clone().unwrap_or_default();
            json!({ "name": site.name, "path": site.path, "kind": site.kind, "file": file, "line": line })
        });
        let listing = json!({ "targets": targets.collect::<Vec<_>>(), "sites": sites.collect::<Vec<_>>() });
        return console::print_raw(&files::to_json(&listing)).map(|_| Exit::Safe);
    }

    let targets = targets.iter().map(|target| (target.path.clone(), target.location.clone()));
    let sites =
        sites.iter().map(|site| (format!("{:5}  {}", site.kind, site.path), site.location.clone().unwrap_or_default()));
    let mut text = String::new();
    for (heading, rows) in [("Targets", targets.collect::<Vec<_>>()), ("\nSites", sites.collect())] {
        let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        let _ = writeln!(text, "{BOLD}{heading}{BOLD:#}");
        for (name, location) in rows {
            let _ = writeln!(text, "  {:width$}  {DIM}{}{DIM:#}", printable(&name), printable(&location.to_string()));
        }
    }
    console::print(&text).map(|_| Exit::Safe)
}
