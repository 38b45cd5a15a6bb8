//! One wire of a target, which is named after a variable or after a host.

use std::sync::Arc;

use toml::Spanned;

use crate::wire::protocols::address::Address;
use crate::wire::protocols::command_line::Variables;
use crate::wire::protocols::options::WireConfig;
use crate::wire::protocols::{self, protocol::Protocol};

#[derive(Clone, Copy)]
pub(crate) struct NamedWire<'a> {
    pub protocol: &'static str,
    pub key: &'a Spanned<String>,
    pub config: &'a WireConfig,
}

impl<'a> NamedWire<'a> {
    pub fn name(&self) -> &'a str {
        self.key.get_ref()
    }

    /// A new value of its protocol.
    pub fn protocol(&self) -> Arc<dyn Protocol> {
        protocols::named(self.protocol)
    }

    /// No variable has a dot or a colon in its name.
    pub fn is_host(&self) -> bool {
        self.name().contains(['.', ':'])
    }

    /// The host that it is named after. Its port is zero if any will do.
    pub fn host(&self) -> Option<Address> {
        let address = Address::of_url(&format!("any://{}", self.name().to_ascii_lowercase()), &[("any", 0)]);
        address
            .filter(|it| self.is_host() && it.path.is_empty() && it.user.is_empty() && (it.port > 0 || !it.is_local()))
    }

    /// Whether it is named after the host at `address`.
    pub fn names(&self, address: &Address) -> bool {
        self.host().is_some_and(|host| match host.port {
            0 => host.host.eq_ignore_ascii_case(&address.host),
            _ => host.endpoint() == address.endpoint(),
        })
    }

    /// Whether it only gives rules for its host, which is itself what answers.
    pub fn leads_to_its_host(&self) -> bool {
        let has_own_peer = self.config.upstream.is_some() || self.config.turns.is_some();
        !has_own_peer && self.host().is_some_and(|host| host.is_local() || self.config.allow_remote)
    }

    pub fn upstream(&self) -> Result<Option<Address>, String> {
        let Some(text) = &self.config.upstream else { return Ok(None) };
        Ok(Some(self.protocol().read_address(text.expand(&Variables::new())?.trim())?))
    }
}
