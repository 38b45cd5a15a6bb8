Feature: Dispatch
  A new issue goes to the triage, code and review agents in turn.
  The platform acts on what they propose.

  Background:
    Given the target "dispatch::fixed"

  Scenario: A bug is triaged, fixed and approved
    Given the triage agent follows this script:
      | description       | op            | arguments                                |
      | write the verdict | write_fixture | output/result.json, fixtures/bug.json    |
      | check the verdict | assert_json   | output/result.json, label, ready-to-code |
    And the other agents answer in turn:
      | fixtures/fix.json      |
      | fixtures/approval.json |
    When the message is delivered
    Then the triage agent could "check the verdict"
    And the issue's labels are "approved, ready-for-review, ready-to-code"
    And the issue has 3 comments
    And "src/greeting.txt" on the branch "agent/issue-7" reads:
      """
      Hello, world!
      """
    And the run is safe

  Scenario: A question ends with triage
    Given the first agent answers:
      """json
      { "label": "question", "comment": "Which version do you run?" }
      """
    When the message is delivered
    Then "run_agent" is called once
    And the issue's labels are "question"
    And no branch is pushed

  Rule: Output that does not fit the schema goes to a person

    Scenario Outline: The triage agent's output <problem>
      Given the first agent answers:
        """
        <output>
        """
      When the message is delivered
      Then the issue's labels are "needs-human"
      And the last comment mentions "<reason>"

      Examples:
        | problem           | output                                                   | reason                  |
        | is prose          | Looks like a bug.                                        | expected value          |
        | lacks a field     | { "label": "question" }                                  | missing field `comment` |
        | has an extra one  | { "label": "question", "comment": "Hm", "close": true }  | unknown field `close`   |
        | skips the review  | { "label": "approved", "comment": "Fine" }               | not one of its labels   |
