package shell

point := input.intervention_point

target := input.policy_target.value

evidence := {"artefact": "shell policy v1"}

redacted := regex.replace(target.content, `sk-[a-z0-9]+`, "[secret]")

verdict := {"decision": "deny", "reason": "attempts_exhausted", "evidence": evidence} if {
	point == "pre_tool_call"

	# Undefined, and so no objection, when the host passes no counter.
	input.snapshot.extensions.host.attempts >= 3
} else := {"decision": "deny", "reason": "destructive_command", "evidence": evidence} if {
	point == "pre_tool_call"
	startswith(target.command, "rm ")
} else := {"decision": "escalate", "reason": "release_needs_approval", "evidence": evidence} if {
	point == "pre_tool_call"
	contains(target.command, "release")
} else := {
	"decision": "transform",
	"reason": "force_removed",
	"transform": {"path": "$target.command", "value": replace(target.command, " --force", "")},
	"evidence": evidence,
} if {
	point == "pre_tool_call"
	contains(target.command, " --force")
} else := {
	"decision": "transform",
	"reason": "secret_redacted",
	"transform": {"path": "$target.content", "value": redacted},
	"evidence": evidence,
} if {
	point in {"input", "output"}
	redacted != target.content
} else := {"decision": "allow"}
