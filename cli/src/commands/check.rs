//! `check`: looks for duplicates in a saved trace.

use std::path::Path;

use crate::check::check_saved;
use crate::error::{Error, Exit, Result};
use crate::report::terminal;
use crate::{console, files};

pub(super) fn run(file: &Path) -> Result<Exit> {
    let checked = check_saved(files::load_trace(file)?);
    let is_unsafe = checked.findings.iter().any(|finding| finding.is_error());
    if let Some(site) = checked.undecidable.first().filter(|_| !is_unsafe) {
        let cause =
            format!("`{site}` took effect more than once, and the trace holds nothing that tells those calls apart");
        return Err(Error::new(cause, "declare `identity = ...` on it, and record again"));
    }
    console::print(&terminal::saved_check(&checked))?;
    Ok(if checked.findings.is_empty() { Exit::Safe } else { Exit::Unsafe })
}
