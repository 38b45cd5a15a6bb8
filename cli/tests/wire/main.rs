//! The `retrial` command, run on real programs. The tests that are ignored need what `.ci/programs` provides.
#![cfg(unix)]

mod bad_programs;
mod bodies;
mod calls;
mod clock;
mod commands;
mod conditions;
mod confinement;
mod end_state;
mod hosts;
mod init;
mod postgres;
mod python;
mod redis;
mod schemas;
mod secrets;
mod server;
mod support;
mod throwaways;
mod tools;
mod traffic;
mod variables;
mod verdicts;
