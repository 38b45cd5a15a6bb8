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
    /// Mails the receipt for an order, with the order's id as the key.
    #[retrial::write(identity = order, key = order)]
    pub async fn send_receipt(&self, order: &str) -> io::Result<()> {
        self.keys.lock().unwrap().insert(order.to_owned());
        Ok(())
    }

    /// Whether the receipt went out.
    pub fn has_sent(&self, order: &str) -> bool {
        self.keys.lock().unwrap().contains(order)
    }
}
