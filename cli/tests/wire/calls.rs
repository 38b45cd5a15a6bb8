//! Models, providers and the fake, as a program meets them.

use crate::support::{NONE, Project, Upstream, assert_says, sites};

const CURL: &str = "curl -fsS --noproxy '*' -H 'Content-Type: application/json'";

/// A job of these lines, in which `send` is curl.
fn script(lines: &str, keys: &str) -> Project {
    let project = Project::new(&format!("run = 'sh -e job.sh'\n{keys}"));
    project.write("job.sh", &format!("send() {{ {CURL} \"$@\"; }}\n{lines}"));
    project
}

fn agent(key_from: &str) -> Project {
    let refund = "{ tool = 'refund', arguments = { order = '{prompt}', reason = 'It arrived broken' } }";
    let wires = format!("http.API = {{}}\nmodel.MODEL.turns = [{refund}, {{ text = 'Refunded.' }}]");
    Project::new(&format!("run = py(agent.py, '{key_from}']\nmessages = ['order-1']\n{wires}"))
}

#[test]
#[ignore = "needs Python"]
fn a_model_never_answers_the_same_way_twice() {
    const FAULTS: &str = "duplicate_delivery,reworded";
    assert_eq!(agent("id").findings(1, FAULTS), ["duplicate_write duplicate_delivery@message1#1"]);
    let [reworded] = &agent("reason").findings(1, FAULTS)[..] else { panic!("not one finding") };
    assert_says(reworded, &["duplicate_write duplicate_delivery@message1#1,reworded@"]);
    assert_eq!(agent("order").findings(0, &format!("{FAULTS},repeated_tool_call")), NONE);
    assert_says(&agent("id").findings(1, "repeated_tool_call").concat(), &["duplicate_write repeated_tool_call@"]);
}

#[test]
#[ignore = "needs Python and curl"]
fn a_key_that_gets_two_ids_was_ignored() {
    let (upstream, post) = (Upstream::start(&["provider.py"]), "send $API/mails -H 'Idempotency-Key: k' -d {}");
    let ignoring = script(post, &format!("http.API.upstream = '{}'", upstream.url));
    assert_eq!(ignoring.findings(1, "lost_acknowledgement"), ["duplicate_write lost_acknowledgement@POST%20/mails#1"]);
    assert_eq!(script(post, "http.API = {}").findings(0, "lost_acknowledgement"), NONE);
}

#[test]
#[ignore = "needs Python and curl"]
fn a_refusal_with_status_200_is_no_effect() {
    let upstream = Upstream::start(&["provider.py"]);
    let project =
        script(r#"send $API/post -d '{"refused": true}'"#, &format!("http.API.upstream = '{}'", upstream.url));
    assert_says(&project.run(2, "test --max-faults 0"), &["never takes effect", "not_in_channel"]);
}

#[test]
#[ignore = "needs curl"]
fn a_put_may_repeat_only_at_one_address() {
    let put = |name: &str| script(&format!("send -X PUT $API/files/{name} -d {{}}"), "http.API = {}");
    assert_eq!(put("report-1").findings(0, "lost_acknowledgement"), NONE);
    assert_says(&put("report-$$").findings(1, "lost_acknowledgement").concat(), &["duplicate_write"]);
}

#[test]
#[ignore = "needs curl"]
fn reads_by_post_and_keys_in_bodies_are_known() {
    let lines = r#"curl -fsS --noproxy '*' $API/oauth/token -d grant_type=client_credentials
        send $API/graphql -d '{"query": "query { shop { name } }"}'
        send $API/payments -d '{"idempotency_key": "order-1"}'"#;
    let project = script(lines, "http.API = {}");
    assert_eq!(sites(&project.calls()), ["read POST /oauth/token", "read POST /graphql query", "write POST /payments"]);
    assert_eq!(project.findings(0, "lost_acknowledgement,duplicate_delivery"), NONE);
}

#[test]
#[ignore = "needs curl"]
fn the_fake_keeps_books_as_a_provider_does() {
    let lines = r#"pay() { curl -s --noproxy '*' $API/pay -w ' %{http_code}\n' -H "Idempotency-Key: $1" -d "cents=$2"; }
        (pay a 1; pay a 1; pay b 1; pay a 2) > answer"#;
    let answer = script(lines, "http.API = {}").answer();
    let [first, again, other, changed] = answer.lines().collect::<Vec<_>>()[..] else { panic!("{answer}") };
    assert!(first == again && first != other && other.ends_with(" 200") && changed.ends_with(" 422"), "{answer}");
}

#[test]
#[ignore = "needs curl and bubblewrap"]
fn slack_may_say_no_with_status_200() {
    let post = |check: &str| {
        let line = format!("send https://slack.com/api/reactions.add -H 'Idempotency-Key: k' -d {{}} {check}");
        script(&line, "").isolated()
    };
    assert_says(&post("").findings(1, "error_reply").concat(), &["lost_write error_reply@"]);
    assert_eq!(post(r#"| grep -q '"ok": *true'"#).findings(0, "error_reply"), NONE);
}
