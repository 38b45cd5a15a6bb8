//! Real `reqwest::Error`s for injected faults. The type has no public constructor, so a request is
//! made to fail: through a client that cannot connect, on a runtime that never runs.

use std::error::Error;
use std::future::{Future, Ready, ready};
use std::io;
use std::marker::PhantomData;
use std::pin::pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tower_layer::layer_fn;
use tower_service::Service;

use crate::model::Fault;

/// Lends `reqwest` a timer. Its clock stays at zero, so a timeout of zero has always just passed.
static STOPPED: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_current_thread().enable_time().start_paused(true).build().expect("a runtime without I/O can be built")
});

static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
    let builder = reqwest::Client::builder().no_proxy().connector_layer(layer_fn(Refusing::in_place_of));
    builder.build().expect("`reqwest` builds a client with default settings")
});

/// A timed-out request for an ambiguous fault, and else a refused connection.
pub(super) fn build(fault: Fault) -> reqwest::Error {
    let _runtime = STOPPED.enter();
    let request = CLIENT.get("http://retrial.invalid/");
    let request = if fault.is_ambiguous() { request.timeout(Duration::ZERO) } else { request };
    // The caller's task may have used up its budget, which would leave the timer pending.
    let response = pin!(tokio::task::unconstrained(request.send()));
    match response.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Err(error)) => error.without_url(),
        Poll::Ready(Ok(_)) | Poll::Pending => unreachable!("the connector fails at once"),
    }
}

/// Replaces the connector `S`, so that no name is looked up and no socket is opened.
#[derive(Clone)]
struct Refusing<S>(PhantomData<S>);

impl<S> Refusing<S> {
    fn in_place_of(_: S) -> Self {
        Self(PhantomData)
    }
}

impl<S: Service<Request>, Request> Service<Request> for Refusing<S> {
    type Response = S::Response;
    type Error = Box<dyn Error + Send + Sync>;
    type Future = Ready<Result<S::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Request) -> Self::Future {
        ready(Err(io::Error::from(io::ErrorKind::ConnectionRefused).into()))
    }
}
