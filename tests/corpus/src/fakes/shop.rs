//! A payment provider, a mailer and a key-value store, with their sites.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use retrial::{read, write};

#[derive(Default)]
pub struct Books {
    pub keys: BTreeSet<String>,
    pub charges: Vec<(String, i64)>,
    pub mails: Vec<String>,
    pub rows: BTreeMap<String, String>,
    pub numbers: BTreeMap<String, i64>,
}

#[derive(Clone, Default)]
pub struct Shop(Arc<Mutex<Books>>);

impl Shop {
    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.0.lock().unwrap()
    }

    fn book(&self, order: &str, cents: i64, key: &str) {
        let mut books = self.books();
        if books.keys.insert(key.to_owned()) {
            books.charges.push((order.to_owned(), cents));
        }
    }

    /// The provider deduplicates on `key`.
    #[write(identity = order, key = key)]
    pub fn charge(&self, order: &str, cents: i64, key: &str) -> Result<()> {
        self.book(order, cents, key);
        Ok(())
    }

    #[write(identity = order, key = key)]
    pub async fn charge_async(&self, order: &str, cents: i64, key: &str) -> Result<()> {
        self.book(order, cents, key);
        Ok(())
    }

    /// A mail that had better be lost than doubled.
    #[write(identity = to, effect = "mail", may_skip)]
    pub fn notify(&self, to: &str) -> Result<()> {
        self.books().mails.push(to.to_owned());
        Ok(())
    }

    #[write(identity = to, effect = "mail", may_skip)]
    pub async fn notify_async(&self, to: &str) -> Result<()> {
        self.books().mails.push(to.to_owned());
        Ok(())
    }

    #[read]
    pub fn was_notified(&self, to: &str) -> Result<bool> {
        Ok(self.books().mails.iter().any(|mail| mail == to))
    }

    /// `INSERT .. ON CONFLICT DO NOTHING`: true if this call inserted the row.
    #[write(may_repeat, may_skip)]
    pub fn claim(&self, id: &str) -> Result<bool> {
        Ok(self.books().rows.insert(format!("claim/{id}"), String::new()).is_none())
    }

    #[write(may_repeat, may_skip)]
    pub async fn claim_async(&self, id: &str) -> Result<bool> {
        Ok(self.books().rows.insert(format!("claim/{id}"), String::new()).is_none())
    }

    #[read]
    pub fn get(&self, row: &str) -> Result<Option<String>> {
        Ok(self.books().rows.get(row).cloned())
    }

    #[write(identity = row, may_repeat)]
    pub fn put(&self, row: &str, value: &str) -> Result<()> {
        self.books().rows.insert(row.to_owned(), value.to_owned());
        Ok(())
    }

    /// Stores `value` unless the row has one, and returns what the row holds.
    #[write(may_repeat, may_skip)]
    pub fn get_or_insert(&self, row: &str, value: &str) -> Result<String> {
        Ok(self.books().rows.entry(row.to_owned()).or_insert_with(|| value.to_owned()).clone())
    }

    pub fn number(&self, name: &str) -> i64 {
        self.books().numbers.get(name).copied().unwrap_or(0)
    }
}

/// The key of the one charge for `order`.
pub fn key_for(order: &str) -> String {
    format!("charge-{order}")
}
