//! Real `reqwest::Error`s for injected faults. The type has no public constructor, so a request is
//! made to fail: through a client that cannot connect, on a runtime that never runs.

mod no_client;

use std::error::Error;
use std::future::{Future, Ready, ready};
use std::marker::PhantomData;
use std::pin::pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{io, thread};

use tokio::runtime::{Builder, Runtime};
use tower_layer::layer_fn;
use tower_service::Service;

use crate::model::Fault;

type BoxError = Box<dyn Error + Send + Sync>;

/// Lends `reqwest` a timer. Its clock stays at zero, so a timeout of zero has always just passed.
static STOPPED: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_current_thread().enable_time().start_paused(true).build().expect("a runtime without I/O can be built")
});

/// Defines `$build` for one release of reqwest. `$no_roots` is how that release is told not to load the CA store.
macro_rules! define_build {
    ($build:ident, $reqwest:ident, $no_roots:ident($argument:expr)) => {
        /// A timed-out request for an ambiguous fault, and else a refused connection.
        pub(super) fn $build(fault: Fault) -> $reqwest::Error {
            static CLIENT: LazyLock<Option<$reqwest::Client>> = LazyLock::new(|| {
                apart(|| {
                    let builder = $reqwest::Client::builder().no_proxy().$no_roots($argument);
                    builder.connector_layer(layer_fn(Refusing::in_place_of)).build().ok()
                })
            });
            let client = CLIENT.as_ref();
            let _runtime = STOPPED.enter();
            let failed_request = client.and_then(|client| {
                let request = client.get("http://retrial.invalid/");
                let request = if fault.is_ambiguous() { request.timeout(Duration::ZERO) } else { request };
                at_once(request.send())?.err()
            });
            failed_request.map_or_else(|| no_client::error($reqwest::Body::wrap, fault), $reqwest::Error::without_url)
        }
    };
}

#[cfg(feature = "reqwest")]
define_build!(build, reqwest, tls_certs_only([]));
#[cfg(feature = "reqwest-0-12")]
define_build!(build_0_12, reqwest_0_12, tls_built_in_root_certs(false));

/// reqwest has these methods only if some crate turns on its TLS. Its own then take precedence over these.
#[allow(dead_code, reason = "which are used depends on the features of reqwest")]
trait WithoutTls: Sized {
    fn tls_certs_only(self, _: [(); 0]) -> Self {
        self
    }

    fn tls_built_in_root_certs(self, _: bool) -> Self {
        self
    }
}

impl<T> WithoutTls for T {}

/// reqwest panics if rustls has no crypto provider, and cannot be asked beforehand. On a thread of its own, that is
/// not taken for a panic of the target.
fn apart<T: Send + 'static>(build: fn() -> Option<T>) -> Option<T> {
    thread::Builder::new().spawn(build).ok()?.join().ok()?
}

/// The output of a future that has nothing to wait for.
fn at_once<T>(future: impl Future<Output = T>) -> Option<T> {
    // The caller's task may have used up its budget, which would leave a timer pending.
    match pin!(tokio::task::unconstrained(future)).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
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
    type Error = BoxError;
    type Future = Ready<Result<S::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Request) -> Self::Future {
        ready(Err(io::Error::from(io::ErrorKind::ConnectionRefused).into()))
    }
}
