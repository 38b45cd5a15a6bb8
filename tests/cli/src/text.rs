//! Text that must stay text, and text that must stay secret.

use std::io::{Error, Result};
use std::process::Command;

use retrial::{Trace, agent_target, write};

use crate::shop::refund;

const AWKWARD: &str =
    "\u{1b}[2J\u{1b}]0;title\u{7}\0\r\u{9b}\u{202e}\u{ffff}</td><script>alert(1)</script>]]>&amp;\"'\nSAFE  forged";

#[write(name = "it's a \"$(touch pasted)\" `<b>`, #1", identity = text, fault = |_| Err(Error::other(AWKWARD)))]
fn send(text: &str) -> Result<String> {
    Ok(text.to_owned())
}

fn complains(_: &Trace) -> std::result::Result<(), String> {
    Err(AWKWARD.to_owned())
}

#[agent_target(invariants = [complains], allow = [invariant_violated], xfail = "<i>\u{1b}[5m")]
fn awkward() -> Result<()> {
    println!("{AWKWARD}");
    send(AWKWARD).map(drop)
}

fn make_noise(who: &str) {
    let noise = format!("{{\"from\": \"{who}\"\n");
    print!("{noise}");
    eprint!("{noise}");
}

/// Everything of it prints, and so does a process that it starts: more than a pipe holds.
#[agent_target(
    prepare = || make_noise("prepare"),
    setup = || make_noise("setup"),
    teardown = |_: &()| make_noise("teardown"),
    faults = [duplicate_delivery],
)]
fn noisy(_: &()) -> Result<()> {
    Command::new("seq").arg("100000").status()?;
    make_noise("the target");
    refund("pay-1", None).map(drop)
}

#[write(identity = account, skip(card, return))]
fn charge(account: &str, card: &str) -> Result<String> {
    Ok(format!("charged {card}"))
}

#[write(identity = token, key = format!("{token}{attempt}"), skip_all)]
fn redeem(token: &str, attempt: u32) -> Result<String> {
    Ok(token.to_owned())
}

#[agent_target]
fn secretive() -> Result<()> {
    charge("account-7", "SECRET-card")?;
    redeem("SECRET-token", 1)?;
    redeem("SECRET-token", 2).map(drop)
}
