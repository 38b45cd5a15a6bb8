//! Return types, and the ways out of a body.

use std::fmt::Display;
use std::io;
use std::panic::catch_unwind;

use retrial::{agent_target, read, write};

use crate::Checked;

type Aliased<T> = Result<T, io::Error>;

#[write]
fn early_return(stop: bool) -> Aliased<u8> {
    if stop {
        return Ok(1);
    }
    Ok(2)
}

#[write]
fn converts(text: &str) -> anyhow::Result<u8> {
    let number: u8 = text.parse()?;
    Ok(number + 1)
}

#[write]
async fn converts_async(text: &str) -> anyhow::Result<u8> {
    let number: u8 = text.parse()?;
    Ok(number + 1)
}

#[write(applied = Result::is_ok, fault = |fault| Err(fault.into()))]
fn opaque_ok() -> io::Result<impl Iterator<Item = u8>> {
    Ok((1..3).map(|number| number * 2))
}

#[read]
async fn opaque_closure(step: u8) -> impl Fn(u8) -> u8 {
    move |number| number + step
}

#[write]
fn collects() -> io::Result<Vec<u8>> {
    (1..3).map(Ok).collect()
}

#[read]
async fn goes_into() -> String {
    "text".into()
}

#[write]
fn unsizes() -> io::Result<Box<dyn Display>> {
    Ok(Box::new(3))
}

#[write]
async fn unsizes_async() -> io::Result<Box<dyn Display>> {
    Ok(Box::new(4))
}

#[read]
async fn coerces_in_return(first: bool) -> &'static dyn Display {
    if first {
        return &5;
    }
    &"second"
}

#[write]
fn lends(pair: &mut (u8, u8)) -> io::Result<&mut u8> {
    assert_eq!(format!("{pair:?}"), "(0, 0)");
    Ok(&mut pair.1)
}

#[write]
async fn lends_async(pair: &mut (u8, u8)) -> io::Result<&mut u8> {
    Ok(&mut pair.0)
}

#[write]
fn empty() {}

#[write]
async fn empty_async() {}

#[write]
#[expect(clippy::unused_unit)]
fn unit() -> () {}

#[write]
fn diverges() -> ! {
    panic!("on purpose")
}

#[write]
async fn diverges_async() -> ! {
    loop {
        std::future::pending::<()>().await;
    }
}

#[agent_target]
pub(crate) async fn run() -> Checked {
    assert_eq!((early_return(true)?, early_return(false)?), (1, 2));
    assert_eq!((converts("1")?, converts_async("2").await?), (2, 3));
    assert!(converts("one").is_err() && converts_async("two").await.is_err());
    assert_eq!(opaque_ok()?.sum::<u8>(), 6);
    assert_eq!(opaque_closure(1).await(1), 2);
    assert_eq!((collects()?, goes_into().await), (vec![1, 2], "text".to_owned()));
    assert_eq!(format!("{}{}{}", unsizes()?, unsizes_async().await?, coerces_in_return(true).await), "345");

    let mut pair = (0, 0);
    *lends(&mut pair)? = 2;
    *lends_async(&mut pair).await? = 1;
    assert_eq!(pair, (1, 2));

    empty();
    empty_async().await;
    unit();
    assert!(catch_unwind(|| diverges()).is_err());
    tokio::select! {
        biased;
        () = async { diverges_async().await } => unreachable!(),
        () = tokio::task::yield_now() => Ok(()),
    }
}
