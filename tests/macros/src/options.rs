//! The options of sites, tasks and gates.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, Ordering};

use retrial::{ErrorClass, Usage, Verdict, agent_target, event, gate, read, site, task, write};

use crate::Checked;

#[write(
    name = "reserve",
    identity = 1,
    key = "k",
    key_ttl = "1h 30m",
    effect = "hold",
    may_repeat,
    may_skip,
    may_land_late
)]
fn declares_everything() {}

#[write(identity = 1, undoes = "hold")]
fn release() {}

#[write(applied = |status| *status < limit, fault = |fault| if fault.is_ambiguous() { 504 } else { 503 })]
fn status_code(status: u16, limit: u16) -> u16 {
    status
}

/// The options borrow an argument that the function owns.
#[write(applied = |out| out.as_ref().is_ok_and(|length| *length == id.len()), fault = |_| Err(io::Error::other(id.clone())))]
async fn borrows_afterwards(id: String) -> io::Result<usize> {
    Ok(id.len())
}

#[write(fault = |_| Err(id))]
fn consumes_afterwards(id: String) -> Result<usize, String> {
    Ok(id.len())
}

#[read(usage = |reply| Usage::tokens(prompt.len() as u64, reply.len() as u64).cost(0.5))]
fn model(prompt: &str) -> String {
    prompt.repeat(2)
}

#[read(usage = |out| out.as_ref().ok().map(|()| Usage::tokens(1, 1)), class = ErrorClass::Terminal)]
fn constant_class(works: bool) -> Result<(), String> {
    if works { Ok(()) } else { Err("no".to_owned()) }
}

#[task(id = step, class = |out| (*out == "half").then_some(ErrorClass::Degraded))]
async fn sub_agent(step: u8) -> &'static str {
    event!("progress", step);
    "half"
}

#[gate(subject = tool, verdict = |allowed| if *allowed { Verdict::allow() } else { Verdict::deny(tool) })]
fn permits(tool: &str) -> bool {
    tool != "rm"
}

#[agent_target]
pub(crate) async fn run() -> Checked {
    declares_everything();
    release();
    anyhow::ensure!(status_code(200, 300) == 200);
    assert_eq!(status_code(409, 300), 409);
    assert_eq!(borrows_afterwards("ab".to_owned()).await?, 2);
    assert_eq!(consumes_afterwards("ab".to_owned()).map_err(anyhow::Error::msg)?, 2);
    assert_eq!(model("abc"), "abcabc");
    constant_class(true).map_err(anyhow::Error::msg)?;
    assert!(constant_class(false).is_err());
    assert_eq!(sub_agent(1).await, "half");
    assert!(!permits("rm"));
    Ok(())
}

mod evaluation {
    use super::{AtomicU8, Ordering, agent_target, write};

    static EVALUATIONS: AtomicU8 = AtomicU8::new(0);

    #[write(identity = EVALUATIONS.fetch_add(1, Ordering::Relaxed))]
    fn counts() -> u8 {
        EVALUATIONS.load(Ordering::Relaxed)
    }

    #[agent_target]
    fn once_before_the_body() {
        assert_eq!(counts(), 1);
    }

    #[test]
    fn never_outside_a_scenario() {
        assert_eq!(counts(), 0);
    }
}

mod stale {
    use super::{Mutex, agent_target, event, read, site, write};

    #[derive(Debug, Default)]
    struct Store(Mutex<Vec<&'static str>>);

    /// Has no way to be recorded, so that two answers look alike.
    #[derive(Clone)]
    struct Count(usize);

    impl Store {
        fn count(&self, account: &str) -> usize {
            self.0.lock().unwrap().iter().filter(|known| **known == account).count()
        }

        #[write]
        fn add(&self, account: &'static str) {
            self.0.lock().unwrap().push(account);
        }
    }

    #[read(eventually_consistent, skip(account))]
    fn search(store: &Store, account: &str) -> Result<Count, String> {
        Ok(Count(store.count(account)))
    }

    #[agent_target(setup = Store::default)]
    fn function(store: &Store) -> Result<(), String> {
        store.add("a");
        let before = (search(store, "a")?.0, search(store, "b")?.0);
        store.add("a");
        event!("seen", (before, search(store, "a")?.0));
        Ok(())
    }

    #[agent_target(setup = Store::default)]
    fn expression(store: &Store) {
        let search = |account| site!(read, name = "search_inline", eventually_consistent, store.count(account));
        store.add("a");
        let before = (search("a"), search("b"));
        store.add("a");
        event!("seen", (before, search("a")));
    }
}

mod guards {
    use super::{agent_target, write};

    struct Receipt;

    #[write]
    fn work() {}

    #[write]
    fn unlock() -> Result<u8, String> {
        Ok(1)
    }

    #[write]
    fn close() -> Result<Receipt, String> {
        Ok(Receipt)
    }

    struct Guard;

    impl Drop for Guard {
        fn drop(&mut self) {
            unlock().expect("a dead worker is given a harmless value");
            drop(close());
        }
    }

    #[agent_target]
    fn calls_sites_when_dropped() {
        let _guard = Guard;
        work();
    }
}
