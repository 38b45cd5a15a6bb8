//! A fake service that keeps its own account of what took effect.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Result;
use std::sync::{Mutex, MutexGuard};

use retrial::{read, write};

#[derive(Default)]
pub struct Service(Mutex<Books>);

#[derive(Default)]
pub struct Books {
    /// The item of every charge that took effect, in order.
    pub charges: Vec<u32>,
    /// The item of every insert that took effect, in order, even if it was deleted later.
    pub inserts: Vec<u32>,
    pub standing: BTreeSet<u32>,
    pub swallowed_another_item: bool,
    keys: BTreeMap<String, u32>,
    claims: BTreeSet<u32>,
    fresh_keys: u32,
}

impl Service {
    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.0.lock().unwrap()
    }

    pub fn fresh_key(&self) -> String {
        let mut books = self.books();
        books.fresh_keys += 1;
        format!("fresh-{}", books.fresh_keys)
    }

    /// Async, so that it can be cancelled.
    #[write(identity = item, key = key)]
    pub async fn charge(&self, item: u32, key: Option<&str>) -> Result<()> {
        let mut books = self.books();
        if let Some(&first) = key.and_then(|key| books.keys.get(key)) {
            books.swallowed_another_item |= first != item;
        } else {
            books.keys.extend(key.map(|key| (key.to_owned(), item)));
            books.charges.push(item);
        }
        Ok(())
    }

    #[write(identity = item, applied = |inserted| matches!(inserted, Ok(true)))]
    pub fn insert(&self, item: u32) -> Result<bool> {
        let mut books = self.books();
        let is_new = books.standing.insert(item);
        books.inserts.extend(is_new.then_some(item));
        Ok(is_new)
    }

    #[write(identity = item, undoes = "insert")]
    pub fn delete(&self, item: u32) -> Result<()> {
        self.books().standing.remove(&item);
        Ok(())
    }

    #[write(may_repeat, may_skip)]
    pub fn claim(&self, message: u32) -> Result<bool> {
        Ok(self.books().claims.insert(message))
    }

    #[read]
    pub fn is_charged(&self, item: u32) -> Result<bool> {
        Ok(self.books().charges.contains(&item))
    }

    #[read]
    pub fn is_inserted(&self, item: u32) -> Result<bool> {
        Ok(self.books().standing.contains(&item))
    }
}
