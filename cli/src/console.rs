//! The terminal: colour and a progress bar where there is one, and plain text in a pipe.

use std::io::{self, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};

use crate::error::{Error, Result};
use crate::secrets;

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const RED: Style = AnsiColor::Red.on_default().bold();
pub(crate) const GREEN: Style = AnsiColor::Green.on_default().bold();
pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const BLUE: Style = AnsiColor::Blue.on_default().bold();
pub(crate) const CYAN: Style = AnsiColor::Cyan.on_default().bold();

/// Prints styled text. False if nobody reads it any more, which is no error.
pub(crate) fn print(text: &str) -> Result<bool> {
    write_to(anstream::stdout(), text)
}

/// Prints text for a program, byte for byte.
pub(crate) fn print_raw(text: &str) -> Result<bool> {
    write_to(io::stdout(), text)
}

fn write_to(mut stdout: impl Write, text: &str) -> Result<bool> {
    match stdout.write_all(secrets::for_output(text).as_bytes()).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Error::new(format!("the output cannot be written: {error}"), "send it somewhere else")),
    }
}

pub(crate) fn complain(error: &Error) {
    let _ = writeln!(anstream::stderr(), "{}", secrets::for_output(&styled_error(error)));
}

/// Says something beside the report, which may be for a program to read.
#[cfg(all(feature = "wire", unix))]
pub(crate) fn tell(line: &str) {
    let _ = writeln!(std::io::stderr(), "{}", printable(line));
}

#[cfg(any(feature = "behave", all(feature = "wire", unix)))]
pub(crate) fn warn(warning: &str) {
    let _ = writeln!(anstream::stderr(), "{YELLOW}warning{YELLOW:#}{BOLD}: {}{BOLD:#}", printable(warning));
}

/// An error as the message of a failed test.
pub(crate) fn printable_error(error: &Error) -> String {
    plain(&styled_error(error))
}

fn styled_error(error: &Error) -> String {
    let (cause, remedy) = (printable(&error.cause), printable(&error.remedy));
    format!("{RED}error{RED:#}{BOLD}: {cause}{BOLD:#}\n  {CYAN}help{CYAN:#}: {remedy}")
}

/// Styled text without its styles.
pub(crate) fn plain(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

/// A bar on standard error. It draws nothing unless that is a terminal.
pub(crate) fn progress_bar(label: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} [{bar:30.cyan}] {pos}/{len} scenarios")
        .map(|style| style.progress_chars("=> "));
    ProgressBar::new(1)
        .with_message(printable(label))
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

/// Users' text as one line that can neither steer a terminal nor reorder what stands around it.
pub(crate) fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        if is_steering(character) { line.extend(character.escape_default()) } else { line.push(character) }
    }
    line
}

/// Whether `character` steers a terminal, breaks or reorders a line, or cannot stand in XML.
pub(crate) fn is_steering(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// "1 finding", or "2,000 findings".
pub(crate) fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}

/// "12 ms" or "3.4 s".
pub(crate) fn elapsed(time: Duration) -> String {
    if time < Duration::from_secs(1) {
        format!("{} ms", time.as_millis())
    } else {
        format!("{:.1} s", time.as_secs_f64())
    }
}
