//! `#[read]`, `#[write]`, `#[task]`, `#[gate]`, `site!` and `event!`.

mod attribute;
mod event;
mod inline;
mod options;
mod parameters;
mod returns;
mod shim;

pub use attribute::attribute;
pub use event::event;
pub use inline::inline;
pub use options::Kind;
