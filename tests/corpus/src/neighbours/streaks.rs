//! Paths that only several failures in a row lead to.

use anyhow::Result;
use retrial::agent_target;

use crate::fakes::{Shop, key_for};

/// A key that is taken for poisoned after three failures, although one of those may have charged.
mod new_key_on_the_fourth_try {
    use super::*;

    fn charge(shop: &Shop, key_of_attempt: fn(u32) -> String) -> Result<()> {
        let mut attempts = (0..4).map(|attempt| shop.charge("o1", 500, &key_of_attempt(attempt)));
        attempts.find(Result::is_ok).unwrap_or_else(|| anyhow::bail!("the provider is down"))
    }

    #[agent_target(setup = Shop::default)]
    fn buggy(shop: &Shop) -> Result<()> {
        charge(shop, |attempt| format!("{}-{}", key_for("o1"), attempt / 3))
    }

    #[agent_target(setup = Shop::default)]
    fn fixed(shop: &Shop) -> Result<()> {
        charge(shop, |_| key_for("o1"))
    }
}

/// The third delivery that fails sets a flag, on which the next one charges through another account.
mod other_account_after_three_deliveries {
    use super::*;

    fn charge(shop: &Shop, fallback_key: &str) -> Result<()> {
        let failures = shop.get("failures")?.map_or(0, |marks| marks.len());
        let key = if failures >= 3 { fallback_key } else { "main" };
        shop.charge("o1", 500, key).inspect_err(|_| _ = count_failure(shop))
    }

    #[retrial::write(may_repeat, may_skip, skip(shop))]
    fn count_failure(shop: &Shop) -> Result<()> {
        shop.books().rows.entry("failures".to_owned()).or_default().push('x');
        Ok(())
    }

    #[agent_target(setup = Shop::default)]
    fn buggy(shop: &Shop) -> Result<()> {
        charge(shop, "backup")
    }

    #[agent_target(setup = Shop::default)]
    fn fixed(shop: &Shop) -> Result<()> {
        charge(shop, "main")
    }
}

/// After four attempts that may each have charged, the order is paid through a provider that knows nothing of those.
mod other_provider_after_four_tries {
    use super::*;

    #[retrial::write(identity = order, key = order, may_skip)]
    fn charge_elsewhere(order: &str) -> Result<()> {
        Ok(())
    }

    fn charge(shop: &Shop) -> Result<()> {
        let mut attempts = (0..4).map(|_| shop.charge("o1", 500, &key_for("o1")));
        attempts.find(Result::is_ok).unwrap_or_else(|| anyhow::bail!("the provider is down"))
    }

    #[agent_target(setup = Shop::default, faults = [streak])]
    fn buggy(shop: &Shop) -> Result<()> {
        charge(shop).or_else(|_| charge_elsewhere("o1"))
    }

    #[agent_target(setup = Shop::default, faults = [streak])]
    fn fixed(shop: &Shop) -> Result<()> {
        charge(shop)
    }
}

/// Only the failures that have happened count, and another message's success is not this one's.
mod giving_up {
    use super::*;

    fn charge(shop: &Shop, order: &str, attempts: usize) {
        (0..attempts).any(|_| shop.charge(order, 500, &key_for(order)).is_ok());
    }

    #[agent_target(setup = Shop::default, messages = ["o1"], faults = [streak])]
    fn buggy(shop: &Shop, order: &str) {
        charge(shop, order, 1);
    }

    #[agent_target(setup = Shop::default, messages = ["o1", "o2"], faults = [streak])]
    fn fixed(shop: &Shop, order: &str) {
        charge(shop, order, 5);
    }
}

/// The receipt is missing only because the redeliveries have run out, which is no fault of the handler's.
#[agent_target(
    setup = Shop::default, faults = [streak], redeliveries = 2,
    invariants = [|shop: &Shop, _: &retrial::Trace| !shop.books().mails.is_empty()],
)]
fn safe_out_of_redeliveries(shop: &Shop) -> Result<()> {
    #[retrial::write(identity = "o1", key = "o1", skip(shop))]
    fn send_receipt(shop: &Shop) -> Result<()> {
        shop.books().mails.push("o1".to_owned());
        Ok(())
    }
    shop.charge("o1", 500, &key_for("o1"))?;
    send_receipt(shop)
}
