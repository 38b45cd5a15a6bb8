//! What `retrial-cli`, which holds the engine, needs of this crate. It is not part of the public interface, and the
//! two crates are released together.

/// What a run leaves behind, as plain data, and the pure functions of it that users' invariants need too.
pub mod model {
    pub use crate::format::{FORMAT_VERSION, Unreadable, read_trace};
    pub use crate::ledger::{Account, Booking, Fingerprints, Ledger, Unit, other_ids};
    pub use crate::metrics::Metrics;
    pub use crate::model::*;
}

/// The sites and targets that the macros registered, with each target's functions.
pub mod registry {
    pub use crate::registry::*;
    pub use crate::shim::register::{List, Registered};
}

/// The interface that the shims call, and that the engine implements.
pub mod backend {
    pub use crate::backend::*;
}
