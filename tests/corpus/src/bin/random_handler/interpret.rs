//! Runs a program as a handler.

use std::io::{ErrorKind, Result};

use crate::books::Service;
use crate::program::{Key, OnError, Program, Step};

enum Next {
    Continue,
    Skip,
    Acknowledge,
}

pub async fn handle(program: &Program, service: &Service, message: u32) -> Result<()> {
    let mut steps = program.steps.iter();
    while let Some(&(step, on_error)) = steps.next() {
        let next = match (attempt(step, service, message).await, on_error) {
            (Err(_), OnError::Ignore) => Next::Continue,
            (Err(_), OnError::Retry) => attempt(step, service, message).await?,
            (Err(error), OnError::RetryRefusal) if error.kind() == ErrorKind::ConnectionRefused => {
                attempt(step, service, message).await?
            }
            (outcome, _) => outcome?,
        };
        match next {
            Next::Continue => {}
            Next::Skip => _ = steps.next(),
            Next::Acknowledge => break,
        }
    }
    Ok(())
}

async fn attempt(step: Step, service: &Service, message: u32) -> Result<Next> {
    let skip_if = |found| if found { Next::Skip } else { Next::Continue };
    match step {
        Step::Charge(item, key) => {
            let key = match key {
                Key::None => None,
                Key::Item => Some(format!("item-{item}")),
                Key::Message => Some(format!("message-{message}")),
                Key::Fresh => Some(service.fresh_key()),
            };
            service.charge(item, key.as_deref()).await.map(|()| Next::Continue)
        }
        Step::Insert(item) => service.insert(item).map(|_| Next::Continue),
        Step::Delete(item) => service.delete(item).map(|()| Next::Continue),
        Step::SkipIfCharged(item) => service.is_charged(item).map(skip_if),
        Step::SkipIfInserted(item) => service.is_inserted(item).map(skip_if),
        Step::Claim => service.claim(message).map(|won| if won { Next::Continue } else { Next::Acknowledge }),
    }
}
