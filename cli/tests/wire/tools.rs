//! MCP servers, as an agent's tools and as the thing under test.

use crate::support::{NONE, Project, Upstream, assert_says, sites};

fn check_agent(wire: &str) {
    let agent = |tools: &str| Project::new(&format!("run = py(tools.py, 'agent', {tools}]\nmcp.TOOLS.{wire}"));
    let calls = agent("'look', 'ask'").calls();
    let calls: Vec<_> =
        calls.iter().map(|it| format!("{} {} {}", it["kind"], it["name"], it["body"]).replace('"', "")).collect();
    assert_eq!(calls, ["read look applied", "write ask declined", "write ask applied"]);
    assert_eq!(agent("'look', 'set'").findings(0, "crash,lost_acknowledgement,concurrent_delivery"), NONE);
    assert_eq!(agent("'send'").findings(1, "lost_acknowledgement"), ["duplicate_write lost_acknowledgement@send#1"]);
}

#[test]
#[ignore = "needs Python"]
fn an_agents_tools_over_stdio() {
    check_agent("serve = py(tools.py, 'stdio']");
}

#[test]
#[ignore = "needs Python"]
fn an_agents_tools_over_http() {
    let upstream = Upstream::start(&["tools.py", "http"]);
    check_agent(&format!("upstream = '{}/mcp'", upstream.url));
}

#[test]
#[ignore = "needs Python"]
fn a_rule_that_needs_a_field_of_a_result_in_words_gives_no_verdict() {
    let wire = "mcp.TOOLS.serve = py(tools.py, 'stdio']\nmcp.TOOLS.sites = [{ tool = 'send', applied = 'reply.ok' }]";
    let text = Project::new(&format!("run = py(tools.py, 'agent', 'send']\n{wire}")).run(2, "test --timeout 60s");
    assert_says(&text, &["a rule for `send` needs `reply.ok`, but the reply is neither JSON nor a form"]);
}

#[test]
#[ignore = "needs Python"]
fn a_tools_arguments_lose_their_secrets() {
    let message = "{ tool = 'set', arguments = { bot_token = 'MADEUP-1', text = 'use MADEUP-1 for order-1' } }";
    let project = Project::new(&format!("serve = py(tools.py, 'stdio']\nmessages = [{message}]\nstate = 'true'"));
    let call = project.calls()[0].to_string();
    assert!(call.contains("for order-1") && !call.contains("MADEUP"), "{call}");
}

#[test]
#[ignore = "needs Python"]
fn a_server_is_held_to_its_hints() {
    for (transport, route) in [("stdio", ""), ("http", ", route = 'POST /mcp'")] {
        let server = |tool: &str| {
            let keys = "env.NOTES = '$RETRIAL_DIR/notes'\nstate = 'cat $NOTES'\nquiet = '50ms'";
            Project::new(&format!(
                "serve = py(tools.py, '{transport}']\nmessages = [{{ tool = '{tool}'{route} }}]\n{keys}"
            ))
        };
        assert_eq!(server("set").findings(0, "crash,lost_acknowledgement,duplicate_delivery"), NONE);
        let text = server("liar").run(1, "test --faults lost_acknowledgement --timeout 60s");
        assert_says(&text, &["error[state_diverged]", "the claim to be idempotent is meant for `liar`"]);
    }
}

#[test]
#[ignore = "needs Python"]
fn a_cancelled_request_is_not_waited_for() {
    let calls =
        Project::new("run = py(tools.py, 'agent', 'dawdle', 'look']\nmcp.TOOLS.serve = py(tools.py, 'stdio']").calls();
    let mut sites = sites(&calls);
    sites.sort();
    assert_eq!(sites, ["read look", "write dawdle"]);
}

#[test]
#[ignore = "needs Python"]
fn hints_are_asked_for_over_the_transport_of_2024() {
    let upstream = Upstream::start(&["events.py", "server"]);
    let project = Project::new(&format!("run = py(events.py, 'agent']\nmcp.TOOLS.upstream = '{}/sse'", upstream.url));
    assert_eq!(sites(&project.calls()), ["read look"]);
}

#[test]
#[ignore = "needs Python"]
fn a_server_gets_the_arguments_that_it_wants_as_headers() {
    let message = "{ tool = 'set', route = 'POST /mcp', arguments = { region = 'eu-1' } }";
    let calls = Project::new(&format!("serve = py(tools.py, 'http']\nmessages = [{message}]\nstate = 'true'")).calls();
    assert_eq!((calls.len(), &calls[0]["body"]), (1, &"applied".into()));
}
