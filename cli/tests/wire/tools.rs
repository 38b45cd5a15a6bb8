//! MCP servers, as an agent's tools and as the thing under test.

use crate::support::{NONE, Project, Upstream, assert_says};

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
        assert_says(&text, &["error[state_diverged]", "`liar` claims to be idempotent"]);
    }
}
