//! The ways in which an injected error is built.

use std::convert::Infallible;
use std::error::Error;
use std::fmt::Debug;
use std::io;

use retrial::{Fault, agent_target, event, read, write};

use crate::Checked;

#[derive(Debug)]
enum Both {
    Fault(#[expect(dead_code)] Fault),
    Io,
}

impl From<Fault> for Both {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<io::Error> for Both {
    fn from(_: io::Error) -> Self {
        Self::Io
    }
}

/// Like `sqlx::Error`.
#[derive(Debug)]
enum Database {
    Io(#[expect(dead_code)] io::ErrorKind),
    Http,
}

impl From<io::Error> for Database {
    fn from(error: io::Error) -> Self {
        Self::Io(error.kind())
    }
}

impl From<reqwest::Error> for Database {
    fn from(_: reqwest::Error) -> Self {
        Self::Http
    }
}

#[derive(Debug)]
struct Closed;

macro_rules! returning {
    ($($name:ident: $error:ty),+) => {$(
        #[write]
        fn $name() -> Result<(), $error> {
            Ok(())
        }
    )+};
}

returning! {
    with_anyhow: anyhow::Error,
    with_eyre: eyre::Report,
    with_box: Box<dyn Error>,
    with_shared_box: Box<dyn Error + Send + Sync>,
    with_io: io::Error,
    with_string: String,
    prefers_fault: Both,
    prefers_io: Database
}

#[write(fault = |_| Err(Both::Io))]
fn prefers_option() -> Result<(), Both> {
    Ok(())
}

#[write]
fn with_bound<E: From<io::Error> + Debug>() -> Result<(), E> {
    Ok(())
}

fn check<E: Debug>(result: Result<(), E>) -> Checked {
    result.map_err(|error| anyhow::anyhow!("{error:?}"))
}

#[agent_target]
pub(crate) fn run() -> Checked {
    check(with_anyhow())?;
    check(with_eyre())?;
    check(with_box())?;
    check(with_shared_box())?;
    check(with_io())?;
    check(with_string())?;
    check(prefers_fault())?;
    check(prefers_io())?;
    check(prefers_option())?;
    check(with_bound::<Database>())
}

mod unbuildable {
    use super::{Closed, Infallible, agent_target, write};

    returning!(closed: Closed, infallible: Infallible);

    #[write]
    fn generic<T>(value: T) -> T {
        value
    }

    #[agent_target]
    fn concrete_error() -> Result<(), Closed> {
        closed()
    }

    #[agent_target]
    fn result_behind_generic() -> Result<(), String> {
        generic(Ok(()))
    }

    #[agent_target(faults = [before_operation_failure, timeout, lost_acknowledgement])]
    fn cannot_fail() -> Result<(), Infallible> {
        generic(1);
        infallible()
    }
}

mod http {
    use super::{agent_target, event, read, write};

    struct Wrapped(reqwest::Error);

    impl From<reqwest::Error> for Wrapped {
        fn from(error: reqwest::Error) -> Self {
            Self(error)
        }
    }

    #[write]
    fn post_blocking() -> Result<(), Wrapped> {
        Ok(())
    }

    #[write]
    async fn post() -> reqwest::Result<()> {
        Ok(())
    }

    #[read]
    async fn spend_budget() {
        while tokio::task::coop::has_budget_remaining() {
            tokio::task::consume_budget().await;
        }
    }

    fn report(error: &reqwest::Error) {
        event!("reqwest", (error.is_connect(), error.is_timeout(), error.is_request()));
    }

    #[agent_target]
    fn outside_runtime() -> reqwest::Result<()> {
        post_blocking().map_err(|Wrapped(error)| error).inspect_err(report)
    }

    #[agent_target]
    async fn inside_runtime() -> reqwest::Result<()> {
        spend_budget().await;
        post().await.inspect_err(report)
    }
}
