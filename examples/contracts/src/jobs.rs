//! A job runner with backoff and a dead-letter queue, under the `retry` contract.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use retrial::contracts::{Retry, retry};
use retrial::{ErrorClass, Fault, read, task, write};
use serde::Serialize;

const MAX_ATTEMPTS: u32 = 3;
const SECOND: Duration = Duration::from_secs(1);

fn contract() -> Retry {
    retry("crawl")
        .job_field("job")
        .max_attempts(3)
        .backoff([SECOND..=SECOND * 2, SECOND * 2..=SECOND * 4])
        .dead_letters("bury")
        .keeps_partial("fetch_page", "Store::update")
        .finished("Store::update", "state", [State::Done, State::Partial, State::Dead])
}

targets! {
    options(setup = Store::default, invariants = [contract()])
    async fn(store: &Store) => run;
    retries_terminal: RetriesTerminal, "retries an error that cannot go away";
    gives_up_early: GivesUpEarly, "buries a job at its first error";
    one_too_few: OneTooFew, "gives up one attempt early";
    one_too_many: OneTooMany, "takes the limit on attempts for a limit on retries";
    flat_backoff: FlatBackoff, "never lengthens its wait";
    short_first_wait: ShortFirstWait, "waits a little less than its first window";
    long_last_wait: LongLastWait, "waits a little more than its last window";
    retries_late_terminal: RetriesLateTerminal, "looks at the class of only the first error";
    reopens_dead: ReopensDead, "runs a job again that it has buried";
    slow_backoff: SlowBackoff, "waits minutes where it means seconds";
    drops_exhausted: DropsExhausted, "never dead-letters";
    buries_every_failure: BuriesEveryFailure, "dead-letters a job that it goes on to retry";
    discards_partial: DiscardsPartial, "throws away the pages of a degraded crawl";
    reopens_finished: ReopensFinished, "runs a finished job again";
}

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    RetriesTerminal,
    GivesUpEarly,
    OneTooFew,
    OneTooMany,
    FlatBackoff,
    ShortFirstWait,
    LongLastWait,
    RetriesLateTerminal,
    ReopensDead,
    SlowBackoff,
    DropsExhausted,
    BuriesEveryFailure,
    DiscardsPartial,
    ReopensFinished,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
enum State {
    Running,
    Done,
    Partial,
    Dead,
}

#[derive(Default)]
struct Store(Mutex<BTreeMap<String, (State, Vec<String>)>>);

impl Store {
    /// Changes a job that is not finished, and says whether it did. `force` changes any. A job may end as `Dead`,
    /// so the update to `Done` may be skipped.
    #[write(identity = job, may_repeat, may_skip, applied = |out| matches!(out, Ok(true)))]
    fn update(&self, job: &str, state: State, pages: &[String], force: bool) -> Result<bool, Fault> {
        let mut jobs = self.0.lock().unwrap();
        let open = force || jobs.get(job).is_none_or(|(state, _)| *state == State::Running);
        if open {
            jobs.insert(job.to_owned(), (state, pages.to_vec()));
        }
        Ok(open)
    }
}

#[read]
fn fetch_page(number: u32) -> Result<String, Fault> {
    Ok(format!("page {number}"))
}

/// Stands for a queue that drops a message whose key it has seen.
#[write(identity = job, key = job)]
fn bury(job: &str) -> Result<(), Fault> {
    Ok(())
}

#[task(id = job)]
fn crawl(job: &str, pages: &mut Vec<String>) -> Result<(), Fault> {
    pages.clear();
    for number in 1..=2 {
        pages.push(fetch_page(number)?);
    }
    Ok(())
}

async fn run(store: &Store, flaw: Flaw) -> anyhow::Result<()> {
    let job = "crawl-7";
    let is_dead = || store.0.lock().unwrap().get(job).is_some_and(|(state, _)| *state == State::Dead);
    let reopens = flaw == Flaw::ReopensFinished || flaw == Flaw::ReopensDead && is_dead();
    if !store.update(job, State::Running, &[], reopens)? {
        return Ok(());
    }
    let mut pages = Vec::new();
    let state = attempt_until_settled(job, &mut pages, flaw).await?;
    if state == State::Dead && flaw != Flaw::DropsExhausted {
        bury(job)?;
    }
    if state == State::Partial && flaw == Flaw::DiscardsPartial {
        pages.clear();
    }
    store.update(job, state, &pages, false)?;
    Ok(())
}

async fn attempt_until_settled(job: &str, pages: &mut Vec<String>, flaw: Flaw) -> Result<State, Fault> {
    let limit = match flaw {
        Flaw::GivesUpEarly => 1,
        Flaw::OneTooFew => MAX_ATTEMPTS - 1,
        Flaw::OneTooMany => MAX_ATTEMPTS + 1,
        _ => MAX_ATTEMPTS,
    };
    let mut wait = if flaw == Flaw::SlowBackoff { SECOND * 60 } else { SECOND };
    for attempt in 1..=limit {
        match crawl(job, pages).map_err(|error| error.class()) {
            Ok(()) => return Ok(State::Done),
            Err(ErrorClass::Degraded) => return Ok(State::Partial),
            Err(ErrorClass::Terminal) if flaw == Flaw::RetriesLateTerminal && attempt == 2 => {}
            Err(ErrorClass::Terminal) if flaw != Flaw::RetriesTerminal => break,
            Err(_) if attempt == limit => break,
            Err(_) if flaw == Flaw::BuriesEveryFailure => bury(job)?,
            Err(_) => {}
        }
        tokio::time::sleep(match (flaw, attempt) {
            (Flaw::ShortFirstWait, 1) => wait * 9 / 10,
            (Flaw::LongLastWait, 2) => wait * 21 / 10,
            _ => wait,
        })
        .await;
        if flaw != Flaw::FlatBackoff {
            wait *= 2;
        }
    }
    Ok(State::Dead)
}
