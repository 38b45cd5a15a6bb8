//! The macros. They are documented here, where their examples can be compiled.

/// Marks a function that asks the outside world something and changes nothing.
///
/// The harness records each call, and makes it fail or stall. Without the `harness` feature the function is what
/// you wrote, and the options are only type-checked.
///
/// ```
/// use retrial::{Usage, read};
///
/// #[read]
/// fn payment_status(id: &str) -> std::io::Result<String> {
///     std::fs::read_to_string(format!("payments/{id}"))
/// }
///
/// struct Reply {
///     prompt_tokens: u64,
///     tokens: u64,
/// }
///
/// #[read(skip(prompt), usage = |out| out.as_ref().ok().map(|it| Usage::tokens(it.prompt_tokens, it.tokens)))]
/// async fn complete(prompt: &str) -> std::io::Result<Reply> {
///     // The call to the model.
///     # Ok(Reply { prompt_tokens: 1, tokens: 1 })
/// }
/// ```
///
/// # Options
///
/// | Option | Meaning |
/// |---|---|
/// | `eventually_consistent` | The call may return an earlier answer for the same arguments, which turns on `stale_read`. The value must be `Clone + Send + 'static`. |
/// | `usage = \|out\| ..` | Makes it a model call. Gives its [`Usage`](crate::Usage), or an `Option` of one, from `&` the whole return value. |
/// | `fault`, `class`, `skip(..)`, `skip_all`, `name`, `crate` | As for [`#[write]`](macro@crate::write). |
#[doc(inline)]
pub use retrial_macros::read;

/// Marks a function that changes the outside world: one step, such as a charge, a mail or a commit.
///
/// The harness records each call, injects faults around it, and counts how often it takes effect. Annotate the call
/// inside a retry loop, not the loop. Without the `harness` feature the function is what you wrote, and the options
/// are only type-checked.
///
/// ```
/// use retrial::write;
///
/// #[write(identity = order, key = key, key_ttl = "24h", skip(card))]
/// async fn charge(order: u64, key: &str, card: &str) -> std::io::Result<()> {
///     // The call to the payment service.
///     # Ok(())
/// }
///
/// #[write(applied = |status| *status < 300, fault = |fault| if fault.is_ambiguous() { 504 } else { 503 })]
/// fn post(body: &str) -> u16 {
///     // A client that reports failure as a status code.
///     # 200
/// }
/// ```
///
/// # Options
///
/// | Option | Meaning |
/// |---|---|
/// | `identity = expr` | Which real-world effect this is, such as an order's id. Without it, or with `None`, only counts are compared. |
/// | `key = expr` | The idempotency key that the callee deduplicates on. `None` means no key. |
/// | `key_ttl = "24h"` | The callee forgets a key after this long, which turns on `late_redelivery`. |
/// | `payload = expr` | What the effect says, such as the amount. It must be the same on every attempt, and as with no fault. |
/// | `identities = expr` | Makes it a batch: an iterator with one identity for each entry, each counted by itself. |
/// | `rejected = \|out\| ..` | Gives the identities of a batch that took no effect, as an iterator, from `&` the whole return value. |
/// | `applied = \|out\| ..` | Says from `&` the whole return value whether the call took effect. By default anything but an `Err` did. |
/// | `effect = "name"` | The effect that several sites share, such as two mail providers. By default it is the site's own. |
/// | `undoes = "effect"` | Cancels the standing effect that has this identity, and is not itself counted. |
/// | `may_repeat` | Happening twice is harmless, as for an upsert. It must still happen. |
/// | `may_skip` | Not happening is tolerable, as for at-most-once mail. |
/// | `may_land_late` | A request that timed out can still take effect, which turns on `late_write`. |
/// | `fault = \|fault\| ..` | Builds the whole return value from a [`Fault`](crate::Fault). |
/// | `class = \|out\| ..` | Gives the [`ErrorClass`](crate::ErrorClass) of an `Err` from `&` the whole return value. If it gives an `Option`, it is asked about every value. A constant, such as `ErrorClass::Terminal`, will do. |
/// | `skip(a, b)` | Keeps these arguments out of traces and reports. `skip(return)` does so for the result and the error's text. |
/// | `skip_all` | Skips every argument and the result. |
/// | `name = "..."` | The site's name, in place of `function` or `Type::method`. |
/// | `crate = path` | The path to `retrial`, if it is renamed or re-exported. |
///
/// `identity`, `key` and `payload` borrow the arguments and `self`, and are evaluated before the body. Each must be `Serialize`
/// or `Display`, or an `Option` or a tuple of such. Other values need no bound: they are recorded through
/// `Serialize`, else `Debug`, else as the name of their type.
///
/// `applied`, `rejected`, `fault` and `class` are closures or paths to functions. They are called after the body, and can borrow
/// any argument that it did not consume.
///
/// # Injected errors
///
/// An injected error is built by `fault = ..`, else through `From<retrial::Fault>`, else through
/// `From<std::io::Error>`, else, with the feature `reqwest` (for 0.13) or `reqwest-0-12`, through
/// `From<reqwest::Error>`. A function that returns no `Result` and has no `fault` cannot fail, and gets only the other
/// faults.
#[doc(inline)]
pub use retrial_macros::write;

/// Makes a site of an expression, for a call to a client that has no function of yours around it.
///
/// The first word is `read`, `write`, `task` or `gate`. Then come the options of that attribute, of which `name` is
/// required, and last the expression. The site is async if the expression awaits.
///
/// ```
/// # struct Transaction;
/// # impl Transaction { async fn commit(self) -> std::io::Result<()> { Ok(()) } }
/// async fn confirm(order: u64, tx: Transaction) -> std::io::Result<()> {
///     retrial::site!(write, name = "commit", identity = order, tx.commit().await)?;
///     Ok(())
/// }
/// ```
///
/// It records no arguments. A `?` inside the expression ends the site with that error, as in a closure, and a `?` at
/// its very end is the same as one after the macro.
#[doc(inline)]
pub use retrial_macros::site;

/// Marks a unit of work that contains other calls: a sub-agent, an attempt at a job, a sandbox run.
///
/// It is recorded for [contracts](crate::contracts) and invariants. It is not an effect, and gets no faults itself.
///
/// ```
/// use retrial::{ErrorClass, task};
///
/// #[task(id = step, class = ErrorClass::Terminal)]
/// async fn run_step(step: &str, input: String) -> Result<String, String> {
///     // The sub-agent's reads and writes.
///     # Ok(input)
/// }
/// ```
///
/// # Options
///
/// | Option | Meaning |
/// |---|---|
/// | `id = expr` | Which piece of work this is. It follows the rules of a write's `identity`. |
/// | `class`, `skip(..)`, `skip_all`, `name`, `crate` | As for [`#[write]`](macro@crate::write). |
#[doc(inline)]
pub use retrial_macros::task;

/// Marks a policy check or an approval, and says how to read its answer.
///
/// It gets no faults itself. Annotate the call to the policy backend or the approver inside it as a
/// [`#[read]`](macro@crate::read), so that your own handling of their failures is what gets tested.
///
/// ```
/// use retrial::{Verdict, gate};
///
/// #[gate(subject = tool, verdict = |allowed| if *allowed { Verdict::allow() } else { Verdict::deny("unlisted") })]
/// fn may_call(tool: &str) -> bool {
///     ["search", "read_file"].contains(&tool)
/// }
/// ```
///
/// # Options
///
/// | Option | Meaning |
/// |---|---|
/// | `verdict = \|out\| ..` | Required. Gives the [`Verdict`](crate::Verdict) from `&` the whole return value. |
/// | `subject = expr` | What the decision is about. It follows the rules of a write's `identity`. |
/// | `skip(..)`, `skip_all`, `name`, `crate` | As for [`#[write]`](macro@crate::write). |
#[doc(inline)]
pub use retrial_macros::gate;

/// Records a value on a channel: a stream item, a counter, an audit record, a dead letter.
///
/// The channel is a string literal. The value is borrowed, needs no bound, and is evaluated only in a scenario.
/// `crate = path` may follow it.
///
/// ```
/// fn give_up(job: String, attempts: u32) -> String {
///     retrial::event!("dead_letter", (job, attempts));
///     job
/// }
/// ```
#[doc(inline)]
pub use retrial_macros::event;

/// Marks a function that handles one message, for the harness to run under faults.
///
/// Returning `Ok`, or anything that is no `Result`, acknowledges the message. After an `Err`, a panic, a crash or a
/// cancellation it comes again. The function itself is unchanged, and its name in reports is its path.
///
/// ```
/// use std::sync::Mutex;
///
/// use retrial::{Trace, agent_target, write};
///
/// #[derive(Default)]
/// struct Warehouse {
///     shipped: Mutex<Vec<String>>,
/// }
///
/// impl Warehouse {
///     #[write(identity = order, key = order)]
///     async fn ship(&self, order: &str) -> std::io::Result<()> {
///         let mut shipped = self.shipped.lock().unwrap();
///         if !shipped.iter().any(|known| known == order) {
///             shipped.push(order.to_owned());
///         }
///         Ok(())
///     }
/// }
///
/// fn both_are_shipped(warehouse: &Warehouse, _: &Trace) -> bool {
///     warehouse.shipped.lock().unwrap().len() == 2
/// }
///
/// #[agent_target(setup = Warehouse::default, messages = ["a-1", "a-2"], invariants = [both_are_shipped])]
/// async fn fulfil(warehouse: &Warehouse, order: &str) -> std::io::Result<()> {
///     warehouse.ship(order).await
/// }
/// ```
///
/// The target takes `&World`, `&Worker` and `&Message`, in that order, for those of `setup`, `boot` and `messages`
/// that it has. References coerce as in any call. The world and the messages must be `Send + Sync`.
///
/// # Options that are code
///
/// Each `f` is a path or a closure, sync or async, and may return a `Result`. Without `setup`, those that would take
/// `&world` take nothing.
///
/// | Option | Meaning |
/// |---|---|
/// | `setup = f` | `f()` builds the world, once for each scenario: fakes, servers, database rows. It survives a crash. |
/// | `boot = f` | `f(&world)` builds a worker's memory: caches, locks, pools. It is built again after a crash. |
/// | `messages = expr` | Any `IntoIterator`, delivered in order. By default there is one message. |
/// | `settle = f` | `f(&world)` runs last, as an outbox relay or a reconciler would. It gets faults too, and runs again a day after one. |
/// | `state = f` | `f(&world)` gives the end state, any `Serialize` value. It must be the same as with no fault. |
/// | `shutdown = f` | `f(&worker)` asks for a graceful stop, which turns on the fault `shutdown`. It needs `boot`. |
/// | `invariants = [a, b]` | Each is `fn(&Trace)`, `fn(&World, &Trace)` or a [`Contract`](crate::contracts::Contract). A function fails by a panic, an `Err` or `false`. |
/// | `prepare = f` | `f()` runs once, before all scenarios. |
/// | `teardown = f` | `f(&world)` runs after each scenario. |
///
/// # Options that are settings
///
/// | Option | Default | Meaning |
/// |---|---|---|
/// | `faults = [..]` | all but `clock_skew` and `repeated_tool_call` | Only these faults, each a name with or without quotes. |
/// | `skip_faults = [..]` | none | Not these faults. |
/// | `max_faults = N` | 2 | The most faults in one scenario. |
/// | `max_scenarios = N` | 10,000 | The search's budget. |
/// | `jobs = N` | the harness's | How many scenarios run at once. |
/// | `shards = N` | 1 | How many tests a test runner lists for this target. |
/// | `scenarios = ["..", ..]` | none | Hand-written scenarios that run beside the search. |
/// | `redeliveries = N` | for 25 hours | Further deliveries of a message that is not acknowledged. By default they back off after the fifth. |
/// | `redeliver_after = "2m"` | 2 minutes | The time between deliveries. If it is not set, one second and one hour are tried too. |
/// | `latency = "2m"` | 2 minutes | The length of a `latency` fault. If it is not set, one hour is tried too. |
/// | `outage = "2m"` | 2 minutes | How long an `outage` lasts for background work. |
/// | `runtime = "current_thread"` | `"multi_thread"` | Run a worker's tasks on one thread, as `#[tokio::test]` does. |
/// | `allow_remote` | | Let the target reach public addresses, where its writes are then repeated for real. |
/// | `clock = "real"` | `"virtual"` | Really wait, for a world that keeps its own time. |
/// | `order = "any"` or `"fifo"` | unknown | Whether different messages may overlap and overtake. If that is unknown, a bug that needs it is a condition. |
/// | `strict = false` | `true` | Lets the target pass on a condition, which is a finding that is a bug or not, depending on a fact that only you know. |
/// | `allow = [..]` | none | Accepts a kind of finding, everywhere (`hang`), at one site (`lost_write(Mailer::send)`), of one invariant (`invariant_violated("name")`), of one static (`process_memory(SEEN)`), of one request (`unseen_write("POST /metrics")`) or of one part of the search (`not_searched(budget)`). |
/// | `xfail = "reason"` | | The target is known to be unsafe, and being safe is the failure. |
/// | `crate = path` | `::retrial` | The path to `retrial`, if it is renamed or re-exported. |
///
/// The faults are `before_operation_failure`, `timeout`, `lost_acknowledgement`, `crash`, `cancellation`, `latency`,
/// `duplicate_delivery`, `concurrent_delivery`, `late_redelivery`, `late_write`, `stale_read`, `choose`, `reorder`,
/// `overlap`, `outage`, `streak`, `bad_status`, `error_reply`, `reworded`,
/// `repeated_tool_call`, `shutdown` and `clock_skew`. `skip_faults = [race]` leaves out the races between
/// one worker's own tasks and threads.
#[doc(inline)]
pub use retrial_macros::agent_target;
