//! A back end for unit tests, with no thread, process or real clock.
//!
//! A handler is a future that calls the sites of a small shop. It is polled in place, and dropped by a crash.

mod worker;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::SystemTime;

use self::worker::Shop;
pub(crate) use self::worker::{Worker, sites};
use crate::model::{
    Ending, Fault, FaultSet, HangCause, Recording, Reliance, Run, Scenario, Sealed, Stop, TargetOptions, Value,
};
use crate::simulation::{Command, Incarnation, Move, Rest, Rules, Script, Simulation};

/// What a handler, or one of its calls, comes to.
pub(crate) type Handled<T = ()> = Result<T, Fault>;

type Task = Pin<Box<dyn Future<Output = Handled>>>;

/// A target.
pub(crate) struct Program {
    pub options: TargetOptions,
    pub messages: u32,
    /// Whether the rows that `put` leaves are its `state`.
    pub has_state: bool,
    /// Whether its runs say that they have touched nothing but their sites.
    is_sealed: bool,
    handler: Box<dyn Fn(Worker) -> Task>,
}

impl Program {
    pub fn new(handler: impl AsyncFn(Worker) -> Handled + Copy + 'static) -> Self {
        let handler = Box::new(move |worker| -> Task { Box::pin(async move { handler(worker).await }) });
        Self { options: TargetOptions::DEFAULT, messages: 1, has_state: false, is_sealed: false, handler }
    }

    pub fn messages(self, messages: u32) -> Self {
        Self { messages, ..self }
    }

    pub fn with_state(self) -> Self {
        Self { has_state: true, ..self }
    }

    pub fn sealed(self) -> Self {
        Self { is_sealed: true, ..self }
    }

    pub fn with(mut self, change: impl FnOnce(&mut TargetOptions)) -> Self {
        change(&mut self.options);
        self
    }

    /// Runs the scenario with this text, and notes all that could have followed it.
    pub fn play(&self, scenario: &str) -> Run {
        let scenario = scenario.parse().unwrap();
        self.run(&scenario, Script::new(&scenario, 0, FaultSet::ALL), true)
    }

    pub fn run(&self, scenario: &Scenario, script: Script, reduces_schedules: bool) -> Run {
        let rules = Rules::of(&self.options, &scenario.variant, self.options.order, false, reduces_schedules);
        let recording = Recording::blank("shop::run", scenario.to_string(), SystemTime::UNIX_EPOCH, sites());
        let shop = Rc::new(RefCell::new(Shop::new(Simulation::new(rules, script, recording, None))));
        shop.borrow_mut().simulation.begin_deliveries(self.messages);
        let mut tasks = BTreeMap::new();
        let mut stop = loop {
            self.come_to_rest(&shop, &mut tasks);
            let Shop { simulation, timer, .. } = &mut *shop.borrow_mut();
            let rest = Rest { worker_timer: *timer, ..Rest::default() };
            if let Some(stop) = simulation.take_stop() {
                break Some(stop);
            } else if !simulation.end_stall() {
                match simulation.plan(&rest) {
                    Move::Finish => break None,
                    Move::Deadlock => break Some(Stop::hang(HangCause::Deadlock)),
                    next => simulation.make(next, &rest),
                }
            }
        };
        let Shop { simulation, rows, has_read_clock, .. } = &mut *shop.borrow_mut();
        if let Some(Stop::Hang(hang)) = &mut stop {
            hang.stuck = simulation.stuck();
        }
        let recording = Recording { state: self.has_state.then(|| Value::of(rows)), ..simulation.end_recording() };
        let sealed = self.is_sealed.then_some(Sealed { has_memory: false, may_depend_on_time: *has_read_clock });
        let run = simulation.conclude(recording, stop);
        Run { sealed, reliance: Reliance { on_date: None, ..run.reliance }, ..run }
    }

    /// Carries out the simulation's commands and polls the handlers, until neither has anything more to do.
    fn come_to_rest(&self, shop: &Rc<RefCell<Shop>>, tasks: &mut BTreeMap<Incarnation, Task>) {
        let next_command = || shop.borrow_mut().simulation.next_command();
        let end = |incarnation, ending| shop.borrow_mut().simulation.ended(incarnation, ending);
        loop {
            shop.borrow_mut().timer = None;
            tasks.retain(|incarnation, task| {
                let Poll::Ready(result) = task.as_mut().poll(&mut Context::from_waker(Waker::noop())) else {
                    return true;
                };
                end(*incarnation, result.map_or_else(|it| Ending::Failed(it.to_string()), |()| Ending::Acknowledged));
                false
            });
            let commands: Vec<Command> = std::iter::from_fn(next_command).collect();
            if commands.is_empty() {
                return;
            }
            for command in commands {
                match command {
                    Command::Deliver(incarnation, Some(message)) => {
                        shop.borrow_mut().simulation.set_cancellable(incarnation, true);
                        tasks.insert(incarnation, (self.handler)(Worker::new(shop.clone(), incarnation, message)));
                    }
                    Command::Deliver(incarnation, None) => end(incarnation, Ending::Acknowledged),
                    Command::Kill(incarnation) | Command::Stop(incarnation) => drop(tasks.remove(&incarnation)),
                    Command::Cancel(incarnation) => {
                        tasks.remove(&incarnation);
                        end(incarnation, Ending::Cancelled);
                    }
                    Command::Shutdown(incarnation) => shop.borrow_mut().stopping.push(incarnation),
                    Command::Skew(incarnation) => shop.borrow_mut().skewed.push(incarnation),
                    Command::Resume(_) | Command::Settle(_) => {}
                }
            }
        }
    }
}
