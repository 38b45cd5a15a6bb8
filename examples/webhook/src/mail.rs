//! The client of the mail provider.

use anyhow::Result;

/// The provider deduplicates on a key.
pub struct Mailer {
    http: reqwest::Client,
    url: String,
}

impl Mailer {
    /// A client of the provider at `url`.
    pub fn new(url: String) -> Result<Self> {
        Ok(Self { http: reqwest::Client::builder().no_proxy().build()?, url })
    }

    /// Mails the receipt for an order, with the order's id as the key.
    #[retrial::write(identity = order, key = order)]
    pub async fn send_receipt(&self, order: &str) -> Result<()> {
        let request = self.http.post(format!("{}/receipts", self.url)).header("Idempotency-Key", order);
        request.body(order.to_owned()).send().await?.error_for_status()?;
        Ok(())
    }
}
