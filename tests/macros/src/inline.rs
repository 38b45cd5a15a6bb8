//! `site!`.

use std::error::Error;
use std::future::Future;
use std::io;

use retrial::{Verdict, agent_target, site};

use crate::Checked;

struct Transaction(Vec<u8>);

impl Transaction {
    async fn push(&mut self, row: u8) -> io::Result<()> {
        self.0.push(row);
        Ok(())
    }

    async fn commit(self) -> io::Result<usize> {
        Ok(self.0.len())
    }
}

/// Has no trait but the one that builds it.
struct Parsed(u8);

impl From<u8> for Parsed {
    fn from(number: u8) -> Self {
        Self(number)
    }
}

async fn fetch<T: From<u8>>() -> io::Result<T> {
    Ok(3.into())
}

async fn fails_unsendably() -> Result<u8, Box<dyn Error>> {
    Ok(4)
}

fn sendable<F: Future + Send>(future: F) -> F {
    future
}

#[agent_target]
pub(crate) async fn run() -> Checked {
    let (id, mut transaction) = ("order-1".to_owned(), Transaction(Vec::new()));
    site!(write, name = "statement", transaction.push(1).await)?;
    site!(write, name = "question_mark_inside", transaction.push(2).await?);
    let rows = site!(write, name = "commit", identity = id, applied = Result::is_ok, transaction.commit().await,)?;
    assert_eq!((rows, id.as_str()), (2, "order-1"));

    let inferred_later: Parsed = site!(read, name = "inferred_later", fetch().await)?;
    let expected: Vec<u8> = site!(read, name = "expected", (0..inferred_later.0).collect());
    assert_eq!(site!(read, name = "operand", expected.len()) + 1, 4);

    let chained = site!(write, name = "chained", fetch::<u8>().await?.checked_add(1).ok_or(io::Error::other("full")));
    let chained_sync = site!(write, name = "chained_sync", io::Result::Ok(io::Result::Ok(1)? + 1));
    assert_eq!((chained?, chained_sync?), (4, 2));

    let unsendable = sendable(async { site!(read, name = "unsendable", fails_unsendably().await).is_ok() });
    anyhow::ensure!(unsendable.await);
    let (first, second) = site!(task, name = "joined", id = 1, tokio::join!(fetch::<u8>(), fetch::<u8>()));
    assert_eq!(first? + second?, 6);
    assert!(site!(gate, name = "inline_gate", verdict = |_| Verdict::allow(), rows == 2));
    assert_eq!(site!(read, name = "outer", site!(read, name = "inner", 1) + 1), 2);
    Ok(())
}
