//! What generated code calls. None of it is public API.

pub use std::convert::Infallible;
pub use std::option::Option::{None, Some};
pub use std::result::Result::Ok;

pub use crate::shim::hooks::{Code, apply0, apply1, apply2, discard};
pub use crate::shim::identity::{identify, identify_all, identify_tuple};
pub use crate::shim::invariant::arity;
pub use crate::shim::types::{Type, unreachable};

#[cfg(feature = "harness")]
pub use harness::*;

#[cfg(feature = "harness")]
mod harness {
    pub use std::any::type_name;
    pub use std::boxed::Box;
    pub use std::sync::OnceLock;
    pub use std::time::Duration;
    pub use std::{file, line, module_path};

    pub use crate::backend::active;
    pub use crate::model::{Code as FindingCode, FaultKind, FaultSet, SiteKind};
    pub use crate::registry::{Order, Origin, SiteDeclaration, TargetDeclaration, TargetOptions};
    pub use crate::shim::arriving::{Arriving, event};
    pub use crate::shim::register::{Node, register};
}
