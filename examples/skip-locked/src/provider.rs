//! A fake payment provider that keeps its own books.

use std::io;
use std::sync::{Arc, Mutex};

/// One line of the books.
struct Charge {
    order: String,
    key: Option<String>,
}

/// Clones share the books.
#[derive(Clone, Default)]
pub struct Provider(Arc<Mutex<Vec<Charge>>>);

impl Provider {
    /// Charges an order, unless `key` has been sent before.
    #[retrial::write(identity = order, key = key)]
    pub async fn charge(&self, order: &str, key: Option<&str>) -> io::Result<()> {
        let mut books = self.0.lock().unwrap();
        if key.is_none() || books.iter().all(|charge| charge.key.as_deref() != key) {
            books.push(Charge { order: order.to_owned(), key: key.map(str::to_owned) });
        }
        Ok(())
    }

    /// The order of each charge.
    pub fn books(&self) -> Vec<String> {
        self.0.lock().unwrap().iter().map(|charge| charge.order.clone()).collect()
    }
}
