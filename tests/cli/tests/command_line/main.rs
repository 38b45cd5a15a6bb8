//! The command line as users meet it: real processes, files, shells and test runners.
#![cfg(unix)]

mod agentidem;
mod conditions;
mod faults;
mod flags;
mod formats;
mod launches;
mod output;
mod policy;
mod reader;
mod remote;
mod reports;
mod selection;
mod snapshots;
mod stories;
mod support;
mod traces;
mod verdicts;
