//! The protocols that a proxy can split into calls, each in a folder, and what they share.
//!
//! Nothing here knows of a target or a scenario: a proxy reports to a [`gate::Gate`].

pub(crate) mod address;
pub(crate) mod command_line;
pub(crate) mod content;
pub(crate) mod gate;
pub(crate) mod http;
pub(crate) mod length;
pub(crate) mod link;
pub(crate) mod listener;
pub(crate) mod mcp;
pub(crate) mod model;
pub(crate) mod opaque;
pub(crate) mod options;
pub(crate) mod ports;
pub(crate) mod postgres;
pub(crate) mod process;
pub(crate) mod protocol;
pub(crate) mod redis;
pub(crate) mod rule;
pub(crate) mod smtp;
pub(crate) mod stream;
pub(crate) mod tables;
pub(crate) mod throwaway;
pub(crate) mod tls;

use std::sync::Arc;

use self::protocol::Protocol;

/// A new one of each. A connection that none of them recognises is [opaque].
pub(crate) fn all() -> Vec<Arc<dyn Protocol>> {
    vec![
        Arc::new(http::Http),
        Arc::new(mcp::Mcp::default()),
        Arc::new(model::Model),
        Arc::new(postgres::Postgres::default()),
        Arc::new(redis::Redis::default()),
        Arc::new(smtp::Smtp),
    ]
}

/// A new one of the protocol with this name.
pub(crate) fn named(name: &str) -> Arc<dyn Protocol> {
    all().into_iter().find(|protocol| protocol.name() == name).expect("a wire's table is named after its protocol")
}
