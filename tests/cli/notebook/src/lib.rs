//! What the bakery remembers, in a library that is not named after its package.

use std::sync::atomic::AtomicBool;

/// Whether the one order has been taken.
pub static HAS_BAKED: AtomicBool = AtomicBool::new(false);
