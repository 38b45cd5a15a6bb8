//! The `retrial` command, run on real programs. The tests that are ignored need what `.ci/programs` provides.
#![cfg(unix)]

mod bad_programs;
mod commands;
mod init;
mod postgres;
mod support;
mod tools;
mod traffic;
mod verdicts;
