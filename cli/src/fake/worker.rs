//! What a fake handler can do.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::task::Poll;
use std::time::Duration;

use retrial::__engine::backend::{Entry, Returned};

use super::Handled;
use crate::model::{FaultKind, FaultSet, Sent, Site, SiteKind, Value};
use crate::simulation::{Arrival, CallId, Crashed, Incarnation, Simulation, Strand};

/// The shop's sites, in the order of their paths.
pub(crate) fn sites() -> Arc<[Arc<Site>]> {
    static SITES: LazyLock<Arc<[Arc<Site>]>> = LazyLock::new(|| {
        let write = |name| Site::named(name, SiteKind::Write);
        let sites = [
            Site { key_ttl: Some(Duration::from_secs(3600)), ..write("charge") },
            Site::named("get", SiteKind::Read),
            write("mail"),
            Site { may_repeat: true, may_skip: true, ..write("put") },
            write("ship"),
        ];
        sites.map(Arc::new).into()
    });
    SITES.clone()
}

/// All that the workers share.
pub(super) struct Shop {
    pub simulation: Simulation,
    pub rows: BTreeMap<String, u32>,
    /// When the first sleep ends.
    pub timer: Option<Duration>,
    pub stopping: Vec<Incarnation>,
    pub skewed: Vec<Incarnation>,
    pub has_read_clock: bool,
    ids: u32,
}

impl Shop {
    pub fn new(simulation: Simulation) -> Self {
        let (rows, timer, stopping, skewed, has_read_clock, ids) = Default::default();
        Self { simulation, rows, timer, stopping, skewed, has_read_clock, ids }
    }
}

/// One delivery's view of the shop.
pub(crate) struct Worker {
    shop: Rc<RefCell<Shop>>,
    incarnation: Incarnation,
    strand: Strand,
    /// Which message it handles, from 1.
    pub message: u32,
}

/// Closes a call's record if its future is dropped.
struct Open<'a>(&'a RefCell<Shop>, CallId);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.borrow_mut().simulation.abandon(self.1, false);
    }
}

impl Worker {
    pub(super) fn new(shop: Rc<RefCell<Shop>>, incarnation: Incarnation, message: u32) -> Self {
        Self { shop, incarnation, strand: Strand::Main, message }
    }

    pub async fn get(&self, name: &str) -> Handled<Option<u32>> {
        let arrival = Arrival { args: vec![("name".into(), Value::of(name))], ..self.arrival("get") };
        self.call(arrival, |rows| rows.get(name).copied()).await
    }

    /// Gives what the row held before.
    pub async fn put(&self, name: &str, value: u32) -> Handled<Option<u32>> {
        self.call(self.arrival("put"), |rows| rows.insert(name.to_owned(), value)).await
    }

    /// The same with an identity and arguments. With no `value` it deletes the row.
    pub async fn replace(&self, name: &str, value: Option<u32>) -> Handled<Option<u32>> {
        let (args, identity) = (vec![("value".into(), Value::of(&value))], Some(Value::of(name)));
        let body = |rows: &mut BTreeMap<_, _>| match value {
            Some(value) => rows.insert(name.to_owned(), value),
            None => rows.remove(name),
        };
        self.call(Arrival { args, identity, ..self.arrival("put") }, body).await
    }

    /// A write with no key.
    pub async fn mail(&self, order: u32) -> Handled {
        self.write("mail", |call| call.identity = Some(Value::of(&order))).await
    }

    /// A write whose key is its identity.
    pub async fn ship(&self, order: u32) -> Handled {
        self.write("ship", |call| (call.identity, call.key) = (Some(Value::of(&order)), Some(Value::of(&order)))).await
    }

    /// A write whose key expires after an hour.
    pub async fn charge(&self, order: u32, key: &str) -> Handled {
        self.write("charge", |call| (call.identity, call.key) = (Some(Value::of(&order)), Some(Value::of(key)))).await
    }

    /// A write with whatever `fill` gives it.
    pub async fn write(&self, site: &str, fill: impl FnOnce(&mut Arrival)) -> Handled {
        let mut arrival = self.arrival(site);
        fill(&mut arrival);
        self.call(arrival, |_| None).await.map(drop)
    }

    pub fn now(&self) -> Duration {
        self.shop.borrow_mut().has_read_clock = true;
        self.shop.borrow().simulation.now()
    }

    pub async fn sleep(&self, length: Duration) {
        let until = self.now() + length;
        let poll = |shop: &mut Shop| {
            if shop.simulation.now() >= until {
                return Poll::Ready(());
            }
            shop.timer = shop.timer.into_iter().chain([until]).min();
            Poll::Pending
        };
        poll_fn(|_| poll(&mut self.shop.borrow_mut())).await;
    }

    /// Runs `task` twice at once, each time as a strand of its own.
    pub async fn twice(&self, task: impl AsyncFn(Self) -> Handled) -> Handled {
        let start = |number| Box::pin(task(Self { shop: self.shop.clone(), strand: Strand::Task(number), ..*self }));
        let mut tasks = vec![start(0), start(1)];
        poll_fn(|context| {
            let mut result = Ok(());
            tasks.retain_mut(|task| task.as_mut().poll(context).map(|it| result = result.clone().and(it)).is_pending());
            if result.is_err() || tasks.is_empty() { Poll::Ready(result) } else { Poll::Pending }
        })
        .await
    }

    /// The same view, to hand to a second attempt.
    pub fn again(&self) -> Self {
        Self { shop: self.shop.clone(), ..*self }
    }

    /// The next number, from 1, of a counter that survives a crash.
    pub fn next_id(&self) -> u32 {
        self.shop.borrow_mut().ids += 1;
        self.shop.borrow().ids
    }

    /// Sends something outside all sites.
    pub fn send(&self, sent: Sent) {
        self.shop.borrow_mut().simulation.sent(sent);
    }

    pub fn is_stopping(&self) -> bool {
        self.shop.borrow().stopping.contains(&self.incarnation)
    }

    pub fn is_skewed(&self) -> bool {
        self.shop.borrow().skewed.contains(&self.incarnation)
    }

    fn arrival(&self, name: &str) -> Arrival {
        use FaultKind::{Cancellation, Crash, Latency, LostAcknowledgement, Outage, Refusal, Timeout};
        let site = sites().iter().find(|site| site.name == name).unwrap().clone();
        let possible = match site.kind {
            SiteKind::Read => FaultSet::of(&[Refusal, Outage, Latency]),
            _ => FaultSet::of(&[Refusal, Outage, Latency, Timeout, LostAcknowledgement, Crash, Cancellation]),
        };
        Arrival { possible, ..Arrival::new(site, Some(self.incarnation), self.strand) }
    }

    async fn call(
        &self,
        arrival: Arrival,
        body: impl FnOnce(&mut BTreeMap<String, u32>) -> Option<u32>,
    ) -> Handled<Option<u32>> {
        let id = self.shop.borrow_mut().simulation.arrive(arrival).unwrap();
        let _open = Open(&self.shop, id);
        let entry = self.wait(|simulation| simulation.enter(id, false)).await;
        let result = {
            let Shop { simulation, rows, .. } = &mut *self.shop.borrow_mut();
            let result = if let Entry::Fail(fault) = entry {
                Err(fault)
            } else {
                let answer = body(rows);
                let returned = Returned { result: Some(Value::of(&answer)), applied: true, ..Returned::default() };
                simulation.returned(id, returned).map_or(Ok(answer), Err)
            };
            if let Err(fault) = &result {
                simulation.replaced(id, Returned { error: Some(fault.to_string()), ..Returned::default() });
            }
            result
        };
        self.wait(|simulation| simulation.leave(id)).await;
        result
    }

    /// After a crash it waits to be dropped.
    async fn wait<T>(&self, ask: impl Fn(&mut Simulation) -> Poll<Result<T, Crashed>>) -> T {
        poll_fn(|_| match ask(&mut self.shop.borrow_mut().simulation) {
            Poll::Ready(Ok(answer)) => Poll::Ready(answer),
            _ => Poll::Pending,
        })
        .await
    }
}
