//! SMTP (RFC 5321), with AUTH (RFC 4954) and STARTTLS (RFC 3207). The end of `DATA` is a write.

mod fake;
mod mail;
mod proxy;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;

use super::address::Address;
use super::gate::Wire;
use super::protocol::{Connection, Opening, Peer, Pending, Protocol};

pub(crate) struct Smtp;

/// With no address, it is the fake.
struct Relay(Option<Address>);

impl Protocol for Smtp {
    fn name(&self) -> &'static str {
        "smtp"
    }

    fn keys(&self) -> &'static [&'static str] {
        &["when"]
    }

    fn has_statuses(&self) -> bool {
        true
    }

    fn read_address(&self, text: &str) -> Result<Address, &'static str> {
        Address::of_url(text, &[("smtp", 25), ("smtps", 465)])
            .ok_or("is no SMTP address; write it like \"smtp://127.0.0.1:1025\"")
    }

    fn recognises(&self, opening: Opening<'_>) -> bool {
        match opening {
            // FTP greets with the same code.
            Opening::Server(greeting) => greeting.starts_with(b"220") && !greeting.windows(3).any(|it| it == b"FTP"),
            Opening::Port(port) => [25, 465, 587, 2465, 2525, 2587].contains(&port),
            Opening::Client(_) => false,
        }
    }

    fn greets(&self) -> bool {
        true
    }

    fn meet(&self, address: Option<Address>) -> Option<Arc<dyn Peer>> {
        Some(Arc::new(Relay(address)))
    }
}

impl Peer for Relay {
    fn address(&self) -> Address {
        self.0.clone().unwrap_or_else(|| Address { scheme: "smtp".to_owned(), ..Address::local(0) })
    }

    fn serve(self: Arc<Self>, wire: Wire, connection: Connection) -> Pending<'static, io::Result<()>> {
        Box::pin(proxy::serve(wire, self.0.clone(), connection))
    }
}
