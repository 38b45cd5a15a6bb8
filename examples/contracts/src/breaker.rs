//! A circuit breaker in front of a search service, under the `breaker` contract.

use std::cell::Cell;
use std::time::Duration;

use retrial::contracts::breaker;
use retrial::{event, read};
use tokio::time::{Instant, sleep};

const THRESHOLD: u32 = 3;
const COOLDOWN: Duration = Duration::from_secs(30);

targets! {
    options(
        boot = Circuit::default,
        invariants = [breaker("search").opens_after(3).cools_down(COOLDOWN).rejections("turned_away")],
        // Each worker has its own breaker, so a second worker adds nothing.
        skip_faults = [concurrent_delivery],
    )
    async fn(circuit: &Circuit) => run;
    opens_late: OpensLate, "needs one failure too many";
    opens_early: OpensEarly, "needs one failure too few";
    never_forgets: NeverForgets, "counts failures that a success came between";
    long_cooldown: LongCooldown, "probes after one and a half times its cooldown";
    forgives_probe: ForgivesProbe, "does not start its cooldown again when a probe fails";
    short_cooldown: ShortCooldown, "probes after half its cooldown";
    stays_open: StaysOpen, "starts its cooldown again at every request";
    stampede: Stampede, "lets every waiting request probe at once";
    never_closes: NeverCloses, "keeps its count of failures after a good probe";
}

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    OpensLate,
    OpensEarly,
    NeverForgets,
    LongCooldown,
    ForgivesProbe,
    ShortCooldown,
    StaysOpen,
    Stampede,
    NeverCloses,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Closed,
    OpenSince(Instant),
    Probing,
}

#[derive(Default)]
struct Circuit {
    state: Cell<State>,
    failures: Cell<u32>,
}

impl Circuit {
    fn admits(&self, flaw: Flaw) -> bool {
        let cooldown = match flaw {
            Flaw::ShortCooldown => COOLDOWN / 2,
            Flaw::LongCooldown => COOLDOWN * 3 / 2,
            _ => COOLDOWN,
        };
        match self.state.get() {
            State::Closed => true,
            State::Probing => flaw == Flaw::Stampede,
            State::OpenSince(opened) if opened.elapsed() >= cooldown => {
                self.state.set(State::Probing);
                true
            }
            State::OpenSince(_) => {
                if flaw == Flaw::StaysOpen {
                    self.state.set(State::OpenSince(Instant::now()));
                }
                false
            }
        }
    }

    fn record(&self, succeeded: bool, flaw: Flaw) {
        let state = self.state.get();
        match state {
            // A call from before it opened says nothing about the service now.
            State::OpenSince(_) => {}
            State::Probing if succeeded && flaw == Flaw::NeverCloses => self.state.set(State::Closed),
            State::Closed if succeeded && flaw == Flaw::NeverForgets => {}
            State::Probing if !succeeded && flaw == Flaw::ForgivesProbe => self.state.set(State::Closed),
            _ if succeeded => {
                self.failures.set(0);
                self.state.set(State::Closed);
            }
            _ => {
                self.failures.set(self.failures.get() + 1);
                if self.failures.get()
                    >= THRESHOLD + u32::from(flaw == Flaw::OpensLate) - u32::from(flaw == Flaw::OpensEarly)
                {
                    self.state.set(State::OpenSince(Instant::now()));
                }
            }
        }
    }
}

#[read]
async fn search(query: &str) -> anyhow::Result<String> {
    Ok(format!("results for {query}"))
}

async fn request(circuit: &Circuit, query: &str, flaw: Flaw) {
    if circuit.admits(flaw) {
        circuit.record(search(query).await.is_ok(), flaw);
    } else {
        event!("turned_away", query);
    }
}

/// Two users search every 20 seconds.
async fn run(circuit: &Circuit, flaw: Flaw) -> anyhow::Result<()> {
    for _ in 0..6 {
        tokio::join!(request(circuit, "weather", flaw), request(circuit, "trains", flaw));
        sleep(Duration::from_secs(20)).await;
    }
    Ok(())
}
