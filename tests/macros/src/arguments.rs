//! Parameters, receivers and generics.

use std::fmt::Debug;
use std::io;
use std::pin::Pin;
use std::sync::Arc;

use retrial::{agent_target, read, write};

use crate::Checked;

/// Has no trait at all.
struct Bare(u8);

struct Point {
    x: u8,
    y: u8,
}

struct Marker;

#[write(identity = (first, x))]
fn patterns((first, _): (u8, Bare), Point { x, .. }: Point, &[one, ..]: &[u8; 9], Marker: Marker) -> io::Result<u8> {
    Ok(first + x + one)
}

#[write(identity = first)]
async fn patterns_async((mut first, _): (u8, Bare), Point { y: down, .. }: Point, _: Bare) -> io::Result<u8> {
    first += down;
    Ok(first)
}

#[write(identity = count)]
fn mutates(mut count: u8, log: &mut Vec<u8>) -> io::Result<()> {
    count += 1;
    log.push(count);
    Ok(())
}

#[write(identity = count)]
async fn mutates_async(mut count: u8, log: &mut Vec<u8>) -> io::Result<()> {
    count += 1;
    log.push(count);
    Ok(())
}

#[write(identity = text)]
async fn points_at_local(mut text: &str) -> io::Result<usize> {
    let doubled = text.repeat(2);
    text = &doubled;
    Ok(text.len())
}

#[write]
async fn configured<#[cfg(false)] T>(#[cfg(false)] absent: T, #[cfg(true)] present: u8) -> io::Result<u8> {
    Ok(present)
}

#[write]
fn generic<'a, T, const N: usize>(items: &'a [T; N], pick: impl Fn(usize) -> usize, _other: &str) -> io::Result<&'a T>
where
    T: Debug,
{
    Ok(&items[pick(N)])
}

#[write]
async fn unbounded<T>(value: T, borrowed: &Bare) -> io::Result<(T, &Bare)> {
    Ok((value, borrowed))
}

#[derive(Clone)]
struct Account {
    id: String,
    balance: u8,
}

impl Account {
    const FEE: u8 = 1;

    #[read]
    fn open() -> io::Result<Self>
    where
        Self: Clone,
    {
        Ok(Self { id: "a-1".to_owned(), balance: [Self::FEE; 2].iter().sum() })
    }

    #[write(identity = self.id)]
    fn by_value(self) -> io::Result<String> {
        Ok(self.id)
    }

    #[write(identity = self.id)]
    async fn by_mut_value(mut self) -> io::Result<u8> {
        self.balance += Self::FEE;
        Ok(self.balance)
    }

    #[write(identity = self.id, applied = |out| out.as_ref().is_ok_and(|balance| *balance == self.balance))]
    async fn by_mut(&mut self) -> io::Result<u8> {
        self.balance += 1;
        Ok(self.balance)
    }

    #[write(identity = self.id)]
    async fn by_arc(self: Arc<Self>) -> io::Result<u8> {
        Ok(self.balance)
    }

    #[write(identity = self.id)]
    fn by_pin(mut self: Pin<&mut Self>) -> io::Result<u8> {
        self.balance += 1;
        Ok(self.balance)
    }

    #[write(identity = self.id)]
    async fn by_mut_reference<'a>(mut self: &'a Self, other: &'a Self) -> io::Result<u8> {
        let own = self.balance;
        self = other;
        Ok(own + self.balance)
    }
}

struct Holder<T>(T);

impl<T: Copy> Holder<T> {
    #[write]
    fn get(&self) -> io::Result<T> {
        Ok(self.0)
    }
}

struct Other;

impl Other {
    #[write]
    fn get(&self) -> io::Result<u8> {
        Ok(9)
    }
}

#[agent_target]
pub(crate) async fn run() -> Checked {
    assert_eq!(patterns((1, Bare(0)), Point { x: 2, y: 0 }, &[3; 9], Marker)?, 6);
    assert_eq!(patterns_async((1, Bare(0)), Point { x: 0, y: 2 }, Bare(0)).await?, 3);
    let mut log = Vec::new();
    mutates(1, &mut log)?;
    mutates_async(2, &mut log).await?;
    assert_eq!(log, [2, 3]);
    assert_eq!(points_at_local("ab").await?, 4);
    assert_eq!(configured(7).await?, 7);
    assert_eq!(generic(&["a", "b"], |len| len - 1, "")?, &"b");
    assert_eq!(unbounded(Bare(1), &Bare(2)).await.map(|(value, borrowed)| value.0 + borrowed.0)?, 3);

    let mut account = Account::open()?;
    assert_eq!(account.clone().by_value()?, "a-1");
    assert_eq!(account.clone().by_mut_value().await?, 3);
    assert_eq!(account.by_mut().await?, 3);
    assert_eq!(Arc::new(account.clone()).by_arc().await?, 3);
    assert_eq!(Pin::new(&mut account).by_pin()?, 4);
    assert_eq!(account.by_mut_reference(&account).await?, 8);
    assert_eq!((Holder(1).get()?, Holder('x').get()?, Other.get()?), (1, 'x', 9));
    Ok(())
}
