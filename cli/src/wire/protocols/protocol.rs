//! What a protocol has to provide.

use std::io;
use std::path::Path;
use std::pin::Pin;
use std::process::Command;
use std::sync::Arc;

use super::address::Address;
use super::command_line::CommandLine;
use super::gate::{Draft, Wire};
use super::options::WireConfig;
use super::process::Output;
use super::rule::Rule;
use super::stream::Stream;
use super::tables::Tables;

pub(crate) type Pending<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Makes a command that fills the store at this address, and gives with it what must last while it runs.
pub(crate) type Launch = Arc<dyn Fn(CommandLine, Address) -> Launching + Send + Sync>;
pub(crate) type Launching = Pending<'static, Result<(Command, Box<dyn Send>), String>>;

/// What has been sent first over a connection.
#[derive(Clone, Copy)]
pub(crate) enum Opening<'a> {
    Client(&'a [u8]),
    Server(&'a [u8]),
    /// Nothing yet, and the connection leads to this port of another machine.
    Port(u16),
}

/// What a scenario needs of a wire.
#[derive(Clone)]
pub(crate) struct Needs {
    pub config: &'static WireConfig,
    pub upstream: Option<Address>,
    /// What its paths and commands are relative to.
    pub folder: &'static Path,
    pub launch: Launch,
    pub log: Output,
    /// Which of the scenarios that run at once it is. Each has a thread of its own.
    pub job: usize,
    /// Whether it is only `prepare`, which may have yet to start the upstream or to write the schema.
    pub is_preparing: bool,
    pub is_clock_real: bool,
}

/// Each wire of a target has a value of its own, which keeps what the scenarios share.
pub(crate) trait Protocol: Send + Sync {
    /// Its table in `retrial.toml`.
    fn name(&self) -> &'static str;

    /// The keys that a wire and its rules may have, beside those that all have.
    fn keys(&self) -> &'static [&'static str];

    /// An error goes on from "the upstream", and never repeats the text, which may be secret.
    fn read_address(&self, text: &str) -> Result<Address, &'static str>;

    fn recognises(&self, opening: Opening<'_>) -> bool;

    /// What is known of the calls that `rule` is about, before any has come. None if it may be only about the end state.
    fn draft_of(&self, rule: &Rule) -> Option<Draft> {
        Some(Draft { name: rule.tool.clone().or(rule.command.clone())?, is_write: true, ..Draft::default() })
    }

    /// Whether its replies have statuses, for `applied` to list.
    fn has_statuses(&self) -> bool {
        self.keys().contains(&"status")
    }

    /// Whether the server speaks first.
    fn greets(&self) -> bool {
        false
    }

    /// Whether each scenario gets its own part of an upstream, so that several can run at once.
    fn divides_upstream(&self) -> bool {
        false
    }

    /// The server at `address` as it is, or with none, the fake. None if there is no fake.
    fn meet(&self, address: Option<Address>) -> Option<Arc<dyn Peer>>;

    /// Gives a scenario what is behind a wire.
    fn open(self: Arc<Self>, needs: Needs) -> Pending<'static, Result<Arc<dyn Peer>, String>> {
        let peer = self.meet(needs.upstream).expect("a protocol with no fake opens its own store");
        Box::pin(async { Ok(peer) })
    }

    /// Removes what the scenarios have shared.
    fn clear(&self) -> Pending<'_, Result<(), String>> {
        Box::pin(async { Ok(()) })
    }
}

/// A connection that a proxy is to split into calls.
pub(crate) struct Connection {
    pub client: Stream,
    /// The one to the server, if that had to be made in order to recognise the protocol.
    pub server: Option<Stream>,
    /// The host and the port that the client meant, if it does not know of the proxy.
    pub meant: Option<Address>,
}

/// What one scenario has behind a wire: a server, a part of one, or a fake.
pub(crate) trait Peer: Send + Sync {
    /// Where it is. A program gets this, with its proxy's port.
    fn address(&self) -> Address;

    /// An error resets the connection.
    fn serve(self: Arc<Self>, wire: Wire, connection: Connection) -> Pending<'static, io::Result<()>>;

    /// Gets ready for the deliveries. With `varies`, the ids that it gives out are to differ from a usual run's.
    fn begin(&self, _has_been_set_up: bool, _varies: bool) -> Pending<'_, Result<(), String>> {
        Box::pin(async { Ok(()) })
    }

    /// Those of these sessions that wait for another's lock.
    fn blocked<'a>(&'a self, _sessions: &'a [i32]) -> Pending<'a, Vec<i32>> {
        Box::pin(async { Vec::new() })
    }

    /// Whether what it is sent may repeat and be skipped, so that only its end state shows harm.
    fn is_store(&self) -> bool {
        false
    }

    /// What it holds. None if that cannot be read.
    fn end_state<'a>(&'a self, _rules: &'a [&'a Rule]) -> Pending<'a, Result<Option<Tables>, String>> {
        Box::pin(async { Ok(None) })
    }

    /// Ends or removes whatever was made for the scenario.
    fn close(&self) -> Pending<'_, Result<(), String>> {
        Box::pin(async { Ok(()) })
    }
}
