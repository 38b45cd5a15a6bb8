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
