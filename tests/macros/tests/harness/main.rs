//! Drives the shapes through the harness.
