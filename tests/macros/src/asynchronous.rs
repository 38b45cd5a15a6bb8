//! Futures, however they are spelt.

use std::cell::Cell;
use std::error::Error;
use std::future::Future;
use std::io;
use std::pin::Pin;
use std::rc::Rc;

use async_trait::async_trait;
use retrial::{agent_target, read, write};
use tokio::task::yield_now;

use crate::Checked;

type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

struct Smtp {
    host: &'static str,
}

#[async_trait]
trait Boxed: Sync {
    async fn send(&self, to: String, _: u8) -> io::Result<String>;

    #[write]
    async fn provided(&self) -> Result<u8, Box<dyn Error>> {
        yield_now().await;
        Ok(1)
    }
}

#[async_trait]
impl Boxed for Smtp {
    #[write(identity = (self.host, to), applied = |out| out.as_ref().is_ok_and(|sent| sent.ends_with(self.host)))]
    async fn send(&self, to: String, _: u8) -> io::Result<String> {
        yield_now().await;
        Ok(to + "@" + self.host)
    }
}

trait Native {
    async fn native(&self) -> io::Result<u8>;

    #[write]
    async fn native_provided(&self) -> io::Result<u8> {
        Ok(3)
    }
}

impl Native for Smtp {
    #[write]
    async fn native(&self) -> io::Result<u8> {
        Ok(2)
    }
}

trait Service {
    type Future;

    fn call(&mut self, request: u8) -> Self::Future;
}

impl Service for Smtp {
    type Future = BoxFuture<'static, io::Result<usize>>;

    #[write(identity = (self.host, request))]
    fn call(&mut self, request: u8) -> Self::Future {
        let length = self.host.len();
        Box::pin(async move { Ok(length + usize::from(request)) })
    }
}

#[write(identity = text, applied = Result::is_ok)]
fn opaque_future(text: &str) -> impl Future<Output = io::Result<usize>> + Send + use<> {
    let length = text.len();
    async move { Ok(length) }
}

#[write(applied = Result::is_ok)]
fn opaque_inside_future() -> impl Future<Output = io::Result<impl ToString>> {
    std::future::ready(Ok(5))
}

#[write]
fn boxed_future(early: bool, text: &str) -> BoxFuture<'_, io::Result<&str>> {
    if early {
        return Box::pin(async { Ok("early") });
    }
    let trimmed = text.trim();
    Box::pin(async move { Ok(trimmed) })
}

/// Neither the argument is `Sync` nor the result `Send`, yet the future is `Send`.
#[write(identity = format!("{}", cell.get()))]
async fn stays_send(cell: Cell<u8>) -> Result<u8, Box<dyn Error>> {
    yield_now().await;
    Ok(cell.get())
}

#[write(applied = Result::is_ok)]
async fn stays_send_with_option() -> Result<u8, Box<dyn Error>> {
    Ok(6)
}

#[write]
async fn not_send(shared: Rc<u8>) -> io::Result<u8> {
    yield_now().await;
    Ok(*shared)
}

#[write]
async fn never_polled() {}

#[write]
fn never_polled_boxed() -> BoxFuture<'static, ()> {
    Box::pin(async {})
}

const PAYLOAD: usize = 4096;

#[read]
async fn depth_0() -> u8 {
    let payload = [1; PAYLOAD];
    yield_now().await;
    payload.iter().copied().max().unwrap_or_default()
}

macro_rules! nest {
    ($inner:ident $outer:ident $($rest:ident)*) => {
        #[read]
        async fn $outer() -> u8 {
            $inner().await + 1
        }
        nest!($outer $($rest)*);
    };
    ($outermost:ident) => {};
}

nest!(depth_0 depth_1 depth_2 depth_3 depth_4 depth_5 depth_6 depth_7 depth_8 depth_9 depth_10 depth_11);

fn sendable<F: Future + Send>(future: F) -> F {
    future
}

#[agent_target]
pub(crate) async fn run() -> Checked {
    let text = |error: Box<dyn Error>| anyhow::anyhow!("{error}");
    let mut smtp = Smtp { host: "mx" };
    assert_eq!((&smtp as &dyn Boxed).send("ann".to_owned(), 0).await?, "ann@mx");
    assert_eq!(smtp.provided().await.map_err(text)?, 1);
    assert_eq!((smtp.native().await?, smtp.native_provided().await?), (2, 3));
    assert_eq!(smtp.call(2).await?, 4);

    let outlives_its_argument = opaque_future(&"ab".repeat(2));
    assert_eq!(outlives_its_argument.await?, 4);
    assert_eq!(opaque_inside_future().await?.to_string(), "5");
    assert_eq!((boxed_future(true, "").await?, boxed_future(false, " late ").await?), ("early", "late"));
    assert_eq!(sendable(stays_send(Cell::new(6))).await.map_err(text)?, 6);
    assert_eq!(sendable(stays_send_with_option()).await.map_err(text)?, 6);
    assert_eq!(not_send(Rc::new(7)).await?, 7);
    drop((never_polled(), never_polled_boxed()));

    let nested = sendable(depth_11());
    assert!(size_of_val(&nested) < 2 * PAYLOAD, "twelve shims take {} bytes", size_of_val(&nested) - PAYLOAD);
    assert_eq!(nested.await, 12);
    Ok(())
}
