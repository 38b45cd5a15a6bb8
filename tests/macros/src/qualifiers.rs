//! What stands around a function: its ABI, its name and other attributes.

use std::io;

use retrial::{Verdict, agent_target, gate, read, task, write};
use tracing::instrument;

use crate::Checked;

#[write]
extern "C" fn foreign(number: u8) -> u8 {
    number + 1
}

#[write(identity = r#ref, skip(r#in))]
fn r#type(r#ref: u8, r#in: u8) -> io::Result<u8> {
    Ok(r#ref + r#in)
}

#[write(identity = 1)]
async fn inner_attribute() -> io::Result<u8> {
    #![allow(non_snake_case)]
    let Loud = 3;
    Ok(Loud)
}

mod visible {
    #[retrial::write]
    #[must_use]
    #[allow(non_snake_case)]
    pub(super) fn Outer() -> u8 {
        4
    }
}

#[write(identity = id)]
#[instrument(skip(_unused), fields(twice = id * 2))]
async fn above_instrument(id: u8, _unused: u8) -> io::Result<u8> {
    Ok(id)
}

#[instrument]
#[write(identity = id)]
async fn below_instrument(id: u8) -> io::Result<u8> {
    Ok(id)
}

#[instrument(err)]
#[write(identity = id)]
fn below_instrument_sync(id: u8) -> io::Result<u8> {
    Ok(id)
}

fn verdict(allowed: &io::Result<bool>) -> Verdict {
    allowed.as_ref().map_or_else(|error| Verdict::error(error.to_string()), |_| Verdict::allow())
}

#[gate(name = "policy", verdict = verdict)]
#[read]
fn gate_above_read() -> io::Result<bool> {
    Ok(true)
}

#[write]
#[task(name = "job")]
async fn task_below_write() -> io::Result<u8> {
    Ok(8)
}

#[agent_target]
pub(crate) async fn run() -> Checked {
    #[write]
    fn nested() -> io::Result<u8> {
        Ok(9)
    }

    let pointer: extern "C" fn(u8) -> u8 = foreign;
    assert_eq!((pointer(0), r#type(1, 1)?, inner_attribute().await?, visible::Outer()), (1, 2, 3, 4));
    assert_eq!((above_instrument(5, 0).await?, below_instrument(6).await?, below_instrument_sync(7)?), (5, 6, 7));
    assert_eq!((gate_above_read()?, task_below_write().await?, nested()?), (true, 8, 9));
    Ok(())
}
