//! The outside world that the cases run against.

mod sender;
mod service;
mod shared;
mod shop;
mod store;

use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering};

use retrial::{Fault, read};

pub use sender::Sender;
pub use service::Service;
pub use shared::Shared;
pub use shop::{Shop, key_for};
pub use store::{Lease, Store};

#[derive(Default)]
pub struct World {
    pub store: Store,
    pub service: Service,
    /// A second provider, which shares no keys with the first.
    pub backup: Service,
    pub model: Model,
}

/// Stands in for a language model: it never says the same thing twice.
#[derive(Default)]
pub struct Model;

impl Model {
    #[read]
    pub fn draft(&self, topic: &str) -> Result<String> {
        Ok(format!("About {topic}, wording {}", fresh_number()))
    }
}

/// Stands in for a random id, but is the same in every run of a scenario.
pub fn fresh_number() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub type Result<T = ()> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq)]
pub enum Error {
    /// The row exists, or someone else holds the lock.
    Conflict,
    /// The call certainly had no effect.
    Refused,
    /// The call may have had its effect.
    TimedOut,
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        if fault.is_ambiguous() { Self::TimedOut } else { Self::Refused }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Conflict => "conflict",
            Self::Refused => "refused",
            Self::TimedOut => "timed out",
        })
    }
}

impl std::error::Error for Error {}

/// Whether the caller won a row that only one can have. A conflict is an answer, not a failure.
pub fn won(attempt: Result) -> Result<bool> {
    match attempt {
        Err(Error::Conflict) => Ok(false),
        other => other.map(|()| true),
    }
}
