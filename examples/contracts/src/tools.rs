//! A registry of tools with argument checks, hooks and an allowlist, under a contract that is written with the
//! trace's queries.

use retrial::contracts::{Contract, Judgement};
use retrial::query::Call;
use retrial::{ErrorClass, Fault, Trace, event, task, write};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const ALLOWLIST: [&str; 2] = ["ls", "git"];
/// They run in this order before a call, and in the reverse order after it.
const HOOKS: [&str; 2] = ["trace", "meter"];

targets! {
    options(invariants = [Tools], max_faults = 1)
    async fn() => run;
    checks_afterwards: ChecksAfterwards, "runs a command before it has checked all of its arguments";
    invalid_is_retryable: InvalidIsRetryable, "tells the agent to try invalid arguments again";
    no_hooks_after_failure: NoHooksAfterFailure, "returns an error before the hooks have seen it";
    hooks_not_nested: HooksNotNested, "does not reverse the hooks after a call";
    allows_by_prefix: AllowsByPrefix, "takes `lsof` for `ls`";
}

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    ChecksAfterwards,
    InvalidIsRetryable,
    NoHooksAfterFailure,
    HooksNotNested,
    AllowsByPrefix,
}

#[derive(Deserialize)]
struct Arguments {
    program: String,
    seconds: i64,
}

#[derive(Debug, Serialize)]
struct ToolError {
    class: ErrorClass,
    message: String,
}

impl From<Fault> for ToolError {
    fn from(fault: Fault) -> Self {
        Self { class: fault.class(), message: fault.to_string() }
    }
}

/// Stands for starting a process. The agent hears of a failure, and it is for the agent to try again.
#[write(identity = program, may_repeat, may_skip)]
fn spawn(program: &str) -> Result<String, ToolError> {
    Ok(format!("the output of {program}"))
}

fn execute(arguments: &Value, flaw: Flaw) -> Result<String, ToolError> {
    let class = if flaw == Flaw::InvalidIsRetryable { ErrorClass::Retryable } else { ErrorClass::Terminal };
    let invalid = |why: String| ToolError { class, message: format!("invalid arguments: {why}") };
    let Arguments { program, seconds } =
        Arguments::deserialize(arguments).map_err(|error| invalid(error.to_string()))?;
    let fits =
        |allowed: &&str| if flaw == Flaw::AllowsByPrefix { program.starts_with(allowed) } else { program == *allowed };
    if !ALLOWLIST.iter().any(fits) {
        return Err(ToolError { class: ErrorClass::Terminal, message: format!("`{program}` is not allowed") });
    }
    if seconds > 0 {
        return spawn(&program);
    }
    if flaw == Flaw::ChecksAfterwards {
        spawn(&program)?;
    }
    Err(invalid("`seconds` must be above 0".to_owned()))
}

#[task(id = id, skip(flaw), class = |out| out.as_ref().err().map(|error| error.class))]
fn call_tool(id: &str, arguments: &Value, flaw: Flaw) -> Result<String, ToolError> {
    let run_hook = |when: &str, hook: &str| event!("hook", format!("{when} {hook}"));
    HOOKS.iter().for_each(|hook| run_hook("before", hook));
    let result = execute(arguments, flaw);
    match flaw {
        Flaw::NoHooksAfterFailure if result.is_err() => {}
        Flaw::HooksNotNested => HOOKS.iter().for_each(|hook| run_hook("after", hook)),
        _ => HOOKS.iter().rev().for_each(|hook| run_hook("after", hook)),
    }
    result
}

/// Makes the calls that a model might ask for. An id that starts with `invalid` tells the contract what to expect.
async fn run(flaw: Flaw) -> anyhow::Result<()> {
    for (id, arguments) in [
        ("allowed", json!({ "program": "ls", "seconds": 5 })),
        ("invalid-missing", json!({ "seconds": 5 })),
        ("invalid-type", json!({ "program": "git", "seconds": "soon" })),
        ("invalid-range", json!({ "program": "git", "seconds": -1 })),
        ("unlisted", json!({ "program": "curl", "seconds": 5 })),
        ("lookalike", json!({ "program": "lsof", "seconds": 5 })),
    ] {
        event!("tool_result", call_tool(id, &arguments, flaw));
    }
    Ok(())
}

struct Tools;

impl Contract for Tools {
    fn name(&self) -> &str {
        "tools"
    }

    fn check(&self, trace: &Trace) -> Judgement {
        Judgement::of(|judgement| {
            let clauses = ["only_allowlisted", "invalid_has_no_effect", "invalid_is_terminal", "hooks_in_order"];
            clauses.iter().for_each(|clause| judgement.declare(clause));
            let (spawns, hooks) = (trace.try_calls("spawn")?, trace.try_events("hook")?);
            for spawn in spawns.iter().copied() {
                let is_listed = ALLOWLIST.iter().any(|allowed| spawn.arg("program") == allowed);
                judgement.require("only_allowlisted", is_listed, [spawn], format_args!("{spawn} is off the allowlist"));
            }
            // A call that a crash cut short has no error to judge, and no hooks after it.
            for call in trace.try_calls("call_tool")?.filter(|call| !call.unanswered()) {
                if call.identity().as_str().is_some_and(|id| id.starts_with("invalid")) {
                    let effects = spawns.filter(|spawn| spawn.is_inside(call));
                    let (is_terminal, class) = (call.class() == Some(ErrorClass::Terminal), call.class());
                    judgement.require(
                        "invalid_is_terminal",
                        is_terminal,
                        [call],
                        format_args!("{call} has the class {class:?}"),
                    );
                    judgement.require(
                        "invalid_has_no_effect",
                        effects.is_empty(),
                        effects,
                        format_args!("{call} ran a command"),
                    );
                }
                let steps = call.inner().filter(|step| hooks.contains(&step) || spawns.contains(&step));
                let word = |step: Call<'_>| {
                    if step.is_write() {
                        "spawn".to_owned()
                    } else {
                        step.value().as_str().unwrap_or_default().to_owned()
                    }
                };
                let order: Vec<_> = steps.into_iter().map(word).collect();
                let is_wrapped = order == ["before trace", "before meter", "after meter", "after trace"]
                    || order == ["before trace", "before meter", "spawn", "after meter", "after trace"];
                judgement.require("hooks_in_order", is_wrapped, [call], format_args!("{call} ran {order:?}"));
            }
            Ok(())
        })
    }
}
