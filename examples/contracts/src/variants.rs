//! Other correct ways to keep the same promises, where state outlives a crash or is shared by workers.

/// The queue does the retrying, and the job counts each attempt before it makes it.
mod retry_by_redelivery {
    use std::sync::atomic::{AtomicU32, Ordering};

    use retrial::contracts::retry;
    use retrial::{ErrorClass, Fault, agent_target, write};

    #[write(may_repeat, may_skip, skip_all)]
    fn count_attempt(attempts: &AtomicU32) -> Result<u32, Fault> {
        Ok(attempts.fetch_add(1, Ordering::SeqCst) + 1)
    }

    #[write(identity = id, key = id, may_skip)]
    fn notify(id: u32) -> Result<(), Fault> {
        Ok(())
    }

    #[write(identity = id, key = id)]
    fn give_up(id: u32) -> Result<(), Fault> {
        Ok(())
    }

    #[agent_target(
        setup = AtomicU32::default,
        invariants = [retry("notify").max_attempts(2).dead_letters("give_up")],
        allow = [shared_effect(give_up)],
    )]
    fn fixed(attempts: &AtomicU32) -> Result<(), Fault> {
        let attempt = count_attempt(attempts)?;
        match notify(7) {
            Err(error) if error.class() == ErrorClass::Retryable && attempt < 2 => Err(error),
            Err(_) => give_up(7),
            Ok(()) => Ok(()),
        }
    }
}

/// One breaker for all workers, in blocking code, with a request in each message.
mod shared_breaker {
    use std::sync::Mutex;
    use std::time::{Duration, SystemTime};

    use retrial::contracts::breaker;
    use retrial::{agent_target, clock, event, write};

    const COOLDOWN: Duration = Duration::from_secs(25);

    #[derive(Default)]
    struct Circuit {
        opened: Option<SystemTime>,
        probing_since: Option<SystemTime>,
    }

    #[write(identity = page, may_repeat, may_skip)]
    fn index(page: u32) -> anyhow::Result<()> {
        Ok(())
    }

    #[agent_target(
        setup = Mutex::<Circuit>::default,
        messages = 1..=5,
        invariants = [breaker("index").opens_after(1).cools_down(COOLDOWN).rejections("shed").shared()],
    )]
    fn fixed(circuit: &Mutex<Circuit>, page: &u32) {
        clock::sleep(Duration::from_secs(10));
        let cooling = |since: Option<SystemTime>| since.is_some_and(|since| clock::now() < since + COOLDOWN);
        let mut state = circuit.lock().unwrap();
        // A probe's claim runs out, in case its worker has died.
        if cooling(state.opened) || cooling(state.probing_since) {
            return event!("shed", page);
        }
        let is_probe = state.opened.is_some();
        state.probing_since = is_probe.then(clock::now);
        drop(state);

        let failed = index(*page).is_err();
        let mut state = circuit.lock().unwrap();
        if failed || is_probe {
            *state = Circuit { opened: failed.then(clock::now), probing_since: None };
        }
    }
}

/// Each task saves its output, so a redelivery runs only what is left.
mod resumed_graph {
    use std::collections::BTreeMap;
    use std::sync::Mutex;

    use retrial::contracts::delegation;
    use retrial::{agent_target, read, task, write};

    #[derive(Default)]
    struct Outputs(Mutex<BTreeMap<String, String>>);

    impl Outputs {
        #[read]
        fn load(&self, step: &str) -> anyhow::Result<Option<String>> {
            Ok(self.0.lock().unwrap().get(step).cloned())
        }

        #[write(identity = step, may_repeat)]
        fn save(&self, step: &str, output: &str) -> anyhow::Result<()> {
            self.0.lock().unwrap().insert(step.to_owned(), output.to_owned());
            Ok(())
        }

        #[task(id = step)]
        fn work(&self, step: &str, input: &str) -> anyhow::Result<String> {
            let output = format!("{step} of {input}");
            self.save(step, &output)?;
            Ok(output)
        }
    }

    #[agent_target(
        setup = Outputs::default,
        invariants = [delegation("Outputs::work").needs("draft", ["outline"]).needs("edit", ["draft"])],
    )]
    fn fixed(outputs: &Outputs) -> anyhow::Result<()> {
        let mut text = "the brief".to_owned();
        for step in ["outline", "draft", "edit"] {
            text = outputs.load(step)?.map_or_else(|| outputs.work(step, &text), Ok)?;
        }
        Ok(())
    }
}

/// The host retries a tool under one permit, and passes its failure on to the queue.
mod retrying_host {
    use retrial::contracts::{governed, retry, stream};
    use retrial::{Verdict, agent_target, event, gate, read, write};
    use serde::Serialize;

    #[derive(Serialize)]
    enum Progress {
        Start,
        Done,
        Error(String),
    }

    #[read]
    async fn is_blocked(to: &str) -> anyhow::Result<bool> {
        Ok(to.ends_with(".invalid"))
    }

    #[gate(subject = "mail", verdict = |out| match out {
        Ok(true) => Verdict::allow(),
        Ok(false) => Verdict::deny("blocked"),
        Err(error) => Verdict::error(error.to_string()),
    })]
    async fn may_mail(to: &str) -> anyhow::Result<bool> {
        Ok(!is_blocked(to).await?)
    }

    #[write(identity = to, key = to)]
    async fn mail(to: &str) -> anyhow::Result<()> {
        Ok(())
    }

    async fn send(to: &str) -> anyhow::Result<()> {
        if may_mail(to).await? && mail(to).await.is_err() { mail(to).await } else { Ok(()) }
    }

    #[agent_target(
        messages = ["ada@example.com", "bob@example.invalid"],
        invariants = [
            governed("may_mail"),
            retry("mail").max_attempts(2).per_delivery(),
            stream("progress").start("Start").done(["Done"], "text").errors(["Error"]),
        ],
    )]
    async fn fixed(to: &&str) -> anyhow::Result<()> {
        event!("progress", Progress::Start);
        let sent = send(to).await;
        event!("progress", sent.as_ref().map_or_else(|error| Progress::Error(error.to_string()), |()| Progress::Done));
        sent
    }
}

/// The target acknowledges at once, and a spawned task retries and streams.
mod in_background {
    use std::time::Duration;

    use retrial::contracts::{retry, stream};
    use retrial::{agent_target, event, read};
    use serde_json::json;

    const PAUSE: Duration = Duration::from_secs(5);

    #[read]
    async fn translate(id: u32) -> anyhow::Result<String> {
        Ok(format!("text {id}"))
    }

    async fn work(id: u32) {
        event!("updates", json!({ "type": "start", "job": id }));
        let mut text = translate(id).await;
        if text.is_err() {
            tokio::time::sleep(PAUSE).await;
            text = translate(id).await;
        }
        event!("updates", json!({ "type": if text.is_ok() { "done" } else { "error" }, "job": id }));
    }

    #[agent_target(
        messages = [1, 2],
        invariants = [retry("translate").max_attempts(2).backoff([PAUSE..=PAUSE]), stream("updates").stream_field("job")],
    )]
    async fn fixed(id: &u32) {
        tokio::spawn(work(*id));
    }
}

/// It never comes near its budget, and has no classes of error, so it is not held to either.
mod far_from_its_limits {
    use retrial::contracts::{budget, retry};
    use retrial::{agent_target, read};

    #[read]
    fn ask_model() -> anyhow::Result<()> {
        Ok(())
    }

    #[agent_target(invariants = [budget().calls("ask_model", 100), retry("ask_model").max_attempts(7)])]
    fn fixed() {
        let _has_answered = (0..7).any(|_| ask_model().is_ok());
    }
}
