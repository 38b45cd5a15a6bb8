//! The error for a program in which reqwest can build no client.
//!
//! reqwest wraps the error of a body, and looks through its causes for `is_timeout` and `is_connect`.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use http_body::{Body, Frame};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;

use super::{BoxError, Refusing, at_once};
use crate::model::Fault;

/// `wrap` is reqwest's `Body::wrap`.
pub(super) fn error<B: Body>(wrap: fn(Failing) -> B, fault: Fault) -> B::Error {
    match pin!(wrap(Failing(fault))).poll_frame(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Some(Err(error))) => error,
        _ => unreachable!("a wrapped body fails when its inner one does"),
    }
}

/// A body that fails at once.
pub(super) struct Failing(Fault);

impl Body for Failing {
    type Data = &'static [u8];
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Self::Data>, BoxError>>> {
        let refusal = if self.0.is_ambiguous() { None } else { refused_connection() };
        Poll::Ready(Some(Err(refusal.unwrap_or_else(|| io::Error::from(self.0.clone()).into()))))
    }
}

/// `is_connect` knows only the error of hyper's client, which needs no TLS.
fn refused_connection() -> Option<BoxError> {
    let connector = Refusing::in_place_of(HttpConnector::new());
    let client = Client::builder(TokioExecutor::new()).build::<_, String>(connector);
    Some(at_once(client.get("http://retrial.invalid/".parse().ok()?))?.err()?.into())
}
