//! The steps of "Behaviour tests", with the target that its feature names.

use retrial::Trace;
use retrial_cli::behave::{self, Step, Suite};

fn steps(suite: &mut Suite) {
    suite.given("a balance of {int} euro(s)", |bank: &mut Bank, step: &Step| {
        bank.balance = step.parse(0)?;
        Ok(())
    });
    suite.then("{string} is refunded", |_: &Bank, trace: &Trace, step: &Step| {
        assert_eq!(trace.effects("refund").with_identity(step.arg(0)).len(), 1);
        Ok(())
    });
}

behave::register!(steps);

#[derive(Default)]
struct Bank {
    balance: u32,
}

mod refunds {
    use super::Bank;

    #[retrial::write(identity = order, key = order, name = "refund")]
    fn pay_back(order: &str) -> anyhow::Result<()> {
        Ok(())
    }

    #[retrial::agent_target(setup = Bank::default)]
    fn fixed(_: &Bank) -> anyhow::Result<()> {
        pay_back("order-1")
    }
}

#[test]
fn the_agent_uses_the_tool_and_obeys_the_guard() -> behave::Result {
    use std::fs;

    use behave::{Agent, Script};

    let folder = tempfile::tempdir()?;
    let workspace = folder.path();
    let script =
        Script::new(workspace).op("edit", "edit_file", ["a", "hello"]).op("get", "url_get", ["http://127.0.0.1:1"]);
    let agent = Agent::new(workspace).op("edit_file", |args| Ok(fs::write(workspace.join(&args[0]), &args[1])?));
    let agent = agent.guard(|op, _args| if op == "url_get" { Err("the token has no network".into()) } else { Ok(()) });
    let results = agent.run(&script)?;
    assert_eq!(fs::read_to_string(workspace.join("a"))?, "hello");
    assert_eq!(results.operations[1].error.as_deref(), Some("the token has no network"));
    Ok(())
}
