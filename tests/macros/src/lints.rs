//! The user's own lints still fire, which `#[expect]` proves, and ours never do.

use std::io;

use retrial::{agent_target, read, write};

use crate::Checked;

#[write(identity = id)]
#[expect(dead_code)]
fn dead(id: u8) {}

struct Idle;

impl Idle {
    #[write]
    #[expect(dead_code)]
    async fn uncalled(&self) {}
}

#[write]
#[expect(unused_variables)]
fn forgets(forgotten: u8) {}

#[write]
#[expect(unused_variables)]
async fn forgets_async(forgotten: u8) {}

#[write]
#[expect(unused_mut)]
async fn needless_mut(mut number: u8, mut text: &str) -> usize {
    usize::from(number) + text.len()
}

#[write(identity = only_in_option)]
async fn marks_unused(_unused: u8, only_in_option: u8) {}

#[rustfmt::skip]
#[write(identity = 1)]
async fn one_line() -> u8 { 1 }

#[rustfmt::skip]
#[write(identity = 1)]
fn one_line_sync() -> u8 { 1 }

#[write(identity = 1)]
async fn starts_with_item() -> io::Result<u8> {
    const ONE: u8 = 1;
    Ok(ONE)
}

#[forbid(clippy::pedantic, unused, nonstandard_style, rust_2018_idioms, unreachable_pub, unused_qualifications)]
#[forbid(non_upper_case_globals)]
mod forbidding {
    #[retrial::write(identity = text, applied = Result::is_ok)]
    pub(super) fn parses(text: &str) -> anyhow::Result<u8> {
        retrial::event!("lints", text);
        Ok(text.parse()?)
    }

    #[retrial::agent_target(max_faults = 0)]
    fn target() {}
}

#[read]
fn in_format_string(name: &str) -> String {
    format!("{name}!")
}

#[agent_target]
pub(crate) async fn run() -> Checked {
    let Idle = Idle;
    forgets(0);
    forgets_async(0).await;
    marks_unused(0, 0).await;
    assert_eq!(needless_mut(1, "a").await, 2);
    assert_eq!([one_line().await, one_line_sync(), starts_with_item().await?, forbidding::parses("1")?], [1; 4]);
    assert_eq!(in_format_string("a"), "a!");
    Ok(())
}
