//! A durable store for marks, claims and leases. Each call is atomic.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use retrial::{clock, read, write};
use serde::Serialize;

use super::{Error, Result, fresh_number};

const LEASE: Duration = Duration::from_secs(60);

/// Proof of having taken a lease. No two are equal.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub struct Lease(u32);

#[derive(Default)]
pub struct Store {
    rows: Mutex<HashMap<String, String>>,
    leases: Mutex<HashMap<String, (Lease, SystemTime)>>,
}

impl Store {
    #[read]
    pub fn get(&self, name: &str) -> Result<Option<String>> {
        Ok(self.rows.lock().unwrap().get(name).cloned())
    }

    #[write(may_repeat, may_skip)]
    pub fn put(&self, name: &str, value: &str) -> Result {
        self.rows.lock().unwrap().insert(name.to_owned(), value.to_owned());
        Ok(())
    }

    /// Returns what is stored afterwards.
    #[write(may_repeat, may_skip)]
    pub fn put_if_absent(&self, name: &str, value: &str) -> Result<String> {
        Ok(self.rows.lock().unwrap().entry(name.to_owned()).or_insert_with(|| value.to_owned()).clone())
    }

    /// Takes a lock that never expires.
    #[write(may_repeat, may_skip)]
    pub fn claim(&self, name: &str) -> Result {
        let earlier = self.rows.lock().unwrap().insert(name.to_owned(), "claimed".to_owned());
        earlier.map_or(Ok(()), |_| Err(Error::Conflict))
    }

    #[write(may_repeat, may_skip)]
    pub fn delete(&self, name: &str) -> Result {
        self.rows.lock().unwrap().remove(name);
        Ok(())
    }

    /// Takes a lock that expires after 60 seconds.
    #[write(may_repeat, may_skip)]
    pub fn lease(&self, name: &str) -> Result<Lease> {
        let mut leases = self.leases.lock().unwrap();
        if leases.get(name).is_some_and(|(_, expiry)| clock::now() < *expiry) {
            return Err(Error::Conflict);
        }
        let lease = Lease(fresh_number());
        leases.insert(name.to_owned(), (lease, clock::now() + LEASE));
        Ok(lease)
    }

    /// Does nothing if the lease has gone to someone else.
    #[write(may_repeat, may_skip)]
    pub fn release(&self, lease: Lease) -> Result {
        self.leases.lock().unwrap().retain(|_, (holder, _)| *holder != lease);
        Ok(())
    }

    /// Runs `step` and the check that nobody else has taken the lease as one atomic step.
    pub fn fenced(&self, lease: Lease, step: impl FnOnce() -> Result) -> Result {
        let leases = self.leases.lock().unwrap();
        if leases.values().any(|(holder, _)| *holder == lease) { step() } else { Err(Error::Conflict) }
    }
}
