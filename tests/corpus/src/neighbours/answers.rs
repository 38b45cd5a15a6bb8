//! A fake has several right answers, and each leads to a right run of its own.

use anyhow::Result;
use retrial::{agent_target, choose, read, write};

use crate::fakes::{Shared, Shop};

#[write(identity = ticket, key = ticket)]
fn reply(ticket: &str) -> Result<()> {
    Ok(())
}

/// The model may escalate, and the ticket is answered in any case.
mod escalation {
    use super::*;

    #[read]
    fn triage(_ticket: &str) -> Result<&'static str> {
        Ok(choose("triage", ["answer", "escalate"]))
    }

    #[write(identity = ticket, key = ticket)]
    fn escalate(ticket: &str) -> Result<()> {
        Ok(())
    }

    #[agent_target(setup = Shop::default, messages = ["t1"])]
    fn buggy(shop: &Shop, ticket: &str) -> Result<()> {
        if shop.get_or_insert(ticket, triage(ticket)?)? == "escalate" {
            escalate(ticket).ok();
        }
        reply(ticket)
    }

    #[agent_target(setup = Shop::default, messages = ["t1"])]
    fn fixed(shop: &Shop, ticket: &str) -> Result<()> {
        if shop.get_or_insert(ticket, triage(ticket)?)? == "escalate" {
            escalate(ticket)?;
        }
        reply(ticket)
    }
}

/// The model picks a refund or a replacement, and the customer must get just one of them.
mod one_remedy {
    use super::*;

    #[read]
    fn pick_remedy(_ticket: &str) -> Result<&'static str> {
        Ok(choose("remedy", ["refund", "replace"]))
    }

    #[write(identity = ticket, key = ticket)]
    fn give_money_back(ticket: &str) -> Result<()> {
        Ok(())
    }

    #[write(identity = ticket, key = ticket)]
    fn send_replacement(ticket: &str) -> Result<()> {
        Ok(())
    }

    fn act(ticket: &str, remedy: &str) -> Result<()> {
        if remedy == "refund" { give_money_back(ticket) } else { send_replacement(ticket) }?;
        reply(ticket)
    }

    #[agent_target(messages = ["t1"], skip_faults = [lost_acknowledgement, crash])]
    fn buggy(ticket: &str) -> Result<()> {
        act(ticket, pick_remedy(ticket)?)
    }

    #[agent_target(setup = Shop::default, messages = ["t1", "t2"])]
    fn fixed(shop: &Shop, ticket: &str) -> Result<()> {
        act(ticket, &shop.get_or_insert(ticket, pick_remedy(ticket)?)?)
    }

    #[agent_target(setup = Shop::default, messages = ["t1"])]
    fn buggy_swallowed(shop: &Shop, ticket: &str) -> Result<()> {
        match &*shop.get_or_insert(ticket, pick_remedy(ticket)?)? {
            "refund" => give_money_back(ticket)?,
            _ => drop(send_replacement(ticket)),
        }
        reply(ticket)
    }
}

/// The market moves between two questions, so a retry that asks again gets another rate.
mod moving_rate {
    use super::*;

    #[derive(Default)]
    struct Treasury {
        shop: Shop,
        ticks: Shared<u64>,
    }

    impl Treasury {
        #[read]
        fn rate(&self) -> Result<u64> {
            Ok(self.ticks.with(|ticks| {
                *ticks += 1;
                9_200 + *ticks
            }))
        }

        fn stored_rate(&self, payout: &str) -> Result<u64> {
            Ok(self.shop.get_or_insert(payout, &self.rate()?.to_string())?.parse()?)
        }
    }

    #[write(identity = payout, key = payout, payload = cents)]
    fn pay_out(payout: &str, cents: u64) -> Result<()> {
        Ok(())
    }

    #[write(identity = payout, may_repeat, payload = cents)]
    fn enter_in_the_books(payout: &str, cents: u64) -> Result<()> {
        Ok(())
    }

    #[agent_target(setup = Treasury::default, messages = ["p1"])]
    fn buggy(treasury: &Treasury, payout: &str) -> Result<()> {
        pay_out(payout, treasury.rate()?)
    }

    #[agent_target(setup = Treasury::default, messages = ["p1"])]
    fn buggy_only_in_the_books(treasury: &Treasury, payout: &str) -> Result<()> {
        pay_out(payout, treasury.stored_rate(payout)?)?;
        enter_in_the_books(payout, treasury.rate()?)
    }

    #[agent_target(setup = Treasury::default, messages = ["p1", "p2"])]
    fn fixed(treasury: &Treasury, payout: &str) -> Result<()> {
        let cents = treasury.stored_rate(payout)?;
        pay_out(payout, cents)?;
        enter_in_the_books(payout, cents)
    }
}
