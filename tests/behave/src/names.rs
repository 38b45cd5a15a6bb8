//! Sites whose names are alike, and a write that wraps another.

use std::io::Result;

use retrial::{agent_target, write};

mod mail {
    #[retrial::write]
    pub fn send() -> std::io::Result<()> {
        Ok(())
    }
}

mod sms {
    #[retrial::write]
    pub fn send() -> std::io::Result<()> {
        Ok(())
    }
}

#[agent_target]
fn namesakes() -> Result<()> {
    sms::send()?;
    mail::send()
}

struct Blog;
struct Forum;

impl Blog {
    #[write]
    fn post() {}

    #[write]
    fn pin() {}
}

impl Forum {
    #[write]
    fn post() {}
}

#[write]
fn pin() {}

#[agent_target]
fn posting() {
    Blog::post();
    Forum::post();
    Blog::pin();
    pin();
}

#[write]
fn close_order() -> Result<()> {
    crate::targets::refund("p1", Some("p1"))
}

#[agent_target]
fn wrapping() -> Result<()> {
    close_order()
}
