//! A fake mail provider.

use std::collections::HashSet;
use std::io;
use std::sync::{Arc, Mutex};

/// A provider that deduplicates on a key. Clones share its record.
#[derive(Clone, Default)]
pub struct Mailer {
    keys: Arc<Mutex<HashSet<String>>>,
}

impl Mailer {
    /// Mails the receipt for a deposit, with the deposit's id as the key.
    #[retrial::write(identity = deposit, key = deposit)]
    pub async fn send_receipt(&self, deposit: &str) -> io::Result<()> {
        self.keys.lock().unwrap().insert(deposit.to_owned());
        Ok(())
    }

    /// Whether the receipt went out.
    pub fn has_sent(&self, deposit: &str) -> bool {
        self.keys.lock().unwrap().contains(deposit)
    }
}
