//! Drives the shapes through the harness binary, to see that each is really recorded and faulted.

mod driver;
mod sites;
mod targets;
