//! A provider of mail or chat messages.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use retrial::write;

use super::Shared;

/// A provider of mail or chat messages that deduplicates on a key.
#[derive(Default)]
pub struct Sender {
    by_key: Shared<BTreeMap<String, String>>,
}

impl Sender {
    #[write(identity = what, key = key)]
    pub fn send(&self, what: &str, key: &str) -> Result<()> {
        self.by_key.with(|sent| {
            sent.entry(key.to_owned()).or_insert_with(|| what.to_owned());
        });
        Ok(())
    }

    pub fn delivered(&self) -> BTreeSet<String> {
        self.by_key.get().into_values().collect()
    }
}
