//! A remote service. It has no sites: each case annotates its own calls to it.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use retrial::clock;

use super::{Error, Result};

const KEY_TTL: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Default)]
pub struct Service(Mutex<Books>);

#[derive(Default)]
struct Books {
    effects: Vec<String>,
    key_expiry: HashMap<String, SystemTime>,
}

impl Service {
    /// Applies every call without a key, and the first with each key in 24 hours. A repeat succeeds too.
    pub fn apply(&self, effect: &str, key: Option<&str>) -> Result {
        let mut books = self.0.lock().unwrap();
        if let Some(key) = key {
            if books.key_expiry.get(key).is_some_and(|expiry| clock::now() < *expiry) {
                return Ok(());
            }
            books.key_expiry.insert(key.to_owned(), clock::now() + KEY_TTL);
        }
        books.effects.push(effect.to_owned());
        Ok(())
    }

    /// [`Self::apply`], with a suspension on either side, as a network has.
    pub async fn apply_async(&self, effect: &str, key: Option<&str>) -> Result {
        tokio::task::yield_now().await;
        let outcome = self.apply(effect, key);
        tokio::task::yield_now().await;
        outcome
    }

    /// Applies the effect, or gives a conflict if it stands already.
    pub fn insert_unique(&self, effect: &str) -> Result {
        let effects = &mut self.0.lock().unwrap().effects;
        if effects.iter().any(|standing| standing == effect) {
            return Err(Error::Conflict);
        }
        effects.push(effect.to_owned());
        Ok(())
    }

    /// Cancels the effect, if it stands.
    pub fn remove(&self, effect: &str) -> Result {
        self.0.lock().unwrap().effects.retain(|standing| standing != effect);
        Ok(())
    }

    pub fn count(&self, effect: &str) -> usize {
        self.0.lock().unwrap().effects.iter().filter(|standing| *standing == effect).count()
    }

    pub fn has(&self, effect: &str) -> bool {
        self.count(effect) > 0
    }
}
