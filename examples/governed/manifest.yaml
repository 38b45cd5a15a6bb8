agent_control_specification_version: "0.4.0-alpha.1"
metadata:
  name: shell-agent
policies:
  shell:
    type: rego
    bundle: ./policy
    query: data.shell.verdict
approval:
  timeout_seconds: 30
intervention_points:
  input:
    policy_target: "$.target"
    policy: { id: shell }
  pre_tool_call:
    policy_target: "$.target"
    policy: { id: shell }
  post_tool_call:
    policy_target: "$.target"
    policy: { id: shell }
  output:
    policy_target: "$.target"
    policy: { id: shell }
