//! The sites and targets that are linked into this binary.

mod declarations;

pub use declarations::*;
