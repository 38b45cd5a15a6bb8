//! What is skipped appears nowhere. Every secret here holds the word "hunter".

use retrial::{Verdict, agent_target, gate, site, task, write};

use crate::Checked;

struct Card {
    id: u8,
    number: &'static str,
}

#[write(identity = card.id, key = format!("{token}-{amount}"), skip(card, token))]
fn charge(card: &Card, token: &str, amount: u8) -> Result<usize, String> {
    Ok(card.number.len())
}

#[write(identity = (1, token.trim()), skip(token), fault = |fault| Err(format!("{fault} for {token}")))]
fn revoke(token: &str) -> Result<(), String> {
    Ok(())
}

#[write(skip(return))]
fn issue(works: bool) -> Result<&'static str, String> {
    if works { Ok("hunter-issued") } else { Err("bad hunter-issued".to_owned()) }
}

#[task(id = token, skip_all)]
fn session(token: &str) -> &str {
    token
}

#[gate(subject = token, skip(token), verdict = |()| Verdict::allow())]
fn admit(token: &str) {}

#[agent_target]
pub(crate) fn run() -> Checked {
    let token = "hunter-token";
    let text = anyhow::Error::msg::<&str>;
    charge(&Card { id: 7, number: "hunter-card" }, token, 5).map_err(|_| text("charge"))?;
    revoke(token).map_err(|_| text("revoke"))?;
    issue(true).map_err(|_| text("issue"))?;
    assert!(issue(false).is_err());
    assert_eq!(session(token), token);
    admit(token);
    site!(write, name = "rotate", identity = token, skip_all, token.to_owned());
    site!(write, name = "expire", key = token, skip(token), token.len());
    Ok(())
}
