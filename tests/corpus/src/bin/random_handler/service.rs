//! The sites through which the target reaches the books.

use std::io::Result;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use retrial::{choose, read, write};

use crate::books::{Books, Call, SentKey};
use crate::program::BatchKind;

#[derive(Default)]
pub struct Service(Mutex<Books>);

impl Service {
    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.0.lock().unwrap()
    }

    pub async fn call(&self, call: Call, declares_payload: bool) -> Result<bool> {
        match call {
            Call::Charge { item, cents, key } if declares_payload => self.charge_declared(item, cents, key).await,
            Call::Charge { item, cents, key } => self.charge(item, cents, key).await,
            Call::Insert(item) => self.insert(item),
            Call::Delete(item) => self.delete(item),
            Call::Notify(item) => self.notify(item),
            Call::Batch(BatchKind::Mail, from, to) => Ok(self.mail_all(from..to)?.is_empty()),
            Call::Batch(BatchKind::Upsert, from, to) => Ok(self.upsert_all(from..to)?.is_empty()),
            Call::IsDone(item) => self.is_done(item),
            Call::Claim(message) => self.claim(message),
            Call::Lease { message, now, seconds } => self.lease(message, now, seconds),
            Call::Coupon { message, is_used_up } => self.coupon(message, is_used_up),
        }
    }

    fn apply(&self, call: Call) -> Result<bool> {
        Ok(self.books().apply(call, false))
    }

    /// Gives the entries that were rejected.
    fn apply_batch(&self, kind: BatchKind, entries: Range<u8>) -> Result<Vec<u8>> {
        let is_throttled = choose("throttled", [false, true]);
        let is_whole = self.books().apply(Call::Batch(kind, entries.start, entries.end), is_throttled);
        Ok(if is_whole { Vec::new() } else { vec![entries.end - 1] })
    }

    /// Async, so that it can be cancelled.
    #[write(identity = item, key = key)]
    async fn charge(&self, item: u8, cents: u8, key: Option<SentKey>) -> Result<bool> {
        self.apply(Call::Charge { item, cents, key })
    }

    #[write(identity = item, key = key, payload = cents)]
    async fn charge_declared(&self, item: u8, cents: u8, key: Option<SentKey>) -> Result<bool> {
        self.apply(Call::Charge { item, cents, key })
    }

    #[write(identity = item, applied = |inserted| matches!(inserted, Ok(true)))]
    fn insert(&self, item: u8) -> Result<bool> {
        self.apply(Call::Insert(item))
    }

    #[write(identity = item, undoes = "insert", may_repeat)]
    fn delete(&self, item: u8) -> Result<bool> {
        self.apply(Call::Delete(item))
    }

    #[write(identity = item, may_skip)]
    fn notify(&self, item: u8) -> Result<bool> {
        self.apply(Call::Notify(item))
    }

    #[write(identities = entries.clone(), rejected = |out| out.iter().flatten(), may_skip)]
    fn mail_all(&self, entries: Range<u8>) -> Result<Vec<u8>> {
        self.apply_batch(BatchKind::Mail, entries)
    }

    #[write(identities = entries.clone(), rejected = |out| out.iter().flatten(), may_repeat)]
    fn upsert_all(&self, entries: Range<u8>) -> Result<Vec<u8>> {
        self.apply_batch(BatchKind::Upsert, entries)
    }

    #[read]
    fn is_done(&self, item: u8) -> Result<bool> {
        self.apply(Call::IsDone(item))
    }

    #[write(may_repeat, may_skip)]
    fn claim(&self, message: u8) -> Result<bool> {
        self.apply(Call::Claim(message))
    }

    #[write(may_repeat, may_skip)]
    fn lease(&self, message: u8, now: u64, seconds: u64) -> Result<bool> {
        self.apply(Call::Lease { message, now, seconds })
    }

    #[write(may_repeat, may_skip)]
    fn coupon(&self, message: u8, is_used_up: bool) -> Result<bool> {
        self.apply(Call::Coupon { message, is_used_up })
    }
}
