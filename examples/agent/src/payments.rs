//! A fake payment provider.

use std::sync::{Arc, Mutex};

/// The provider's books. Clones share them.
#[derive(Clone, Default)]
pub struct Payments {
    refunds: Arc<Mutex<Vec<Refund>>>,
}

struct Refund {
    order: String,
    key: Option<String>,
}

impl Payments {
    /// Pays out a goodwill refund, unless it has seen `key`. An order can have any number of them.
    pub fn refund(&self, order: &str, key: Option<&str>) {
        let mut refunds = self.refunds.lock().unwrap();
        if key.is_none() || refunds.iter().all(|refund| refund.key.as_deref() != key) {
            refunds.push(Refund { order: order.to_owned(), key: key.map(str::to_owned) });
        }
    }

    /// How many refunds `order` has had.
    pub fn refunds_of(&self, order: &str) -> usize {
        self.refunds.lock().unwrap().iter().filter(|refund| refund.order == order).count()
    }
}
