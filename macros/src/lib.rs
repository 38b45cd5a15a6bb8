//! The attribute macros of `retrial`, which re-exports and documents them.
