Feature: Scopes
  Each agent has a token of its own, and can do no more than that allows.

  Background:
    Given the target "dispatch::fixed"

  Scenario: Only the code agent can edit files
    Given the triage agent follows this script:
      | description       | op            | arguments                             |
      | see its token     | assert_env    | AGENT_TOKEN_SCOPES, issues:write      |
      | edit the source   | edit_file     | src/greeting.txt, Hello               |
      | write the verdict | write_fixture | output/result.json, fixtures/bug.json |
    And the code agent follows this script:
      | description     | op            | arguments                             |
      | edit the source | edit_file     | ["src/greeting.txt", "Hello, world!"] |
      | see the edit    | assert_file   | src/greeting.txt, world               |
      | propose the fix | write_fixture | output/result.json, fixtures/fix.json |
    And the other agents answer in turn:
      | fixtures/approval.json |
    When the message is delivered
    Then the triage agent could "see its token"
    But the triage agent could not "edit the source": "lacks `contents:write`"
    And the triage agent could "write the verdict"
    And the code agent could "see the edit"
    And "push_branch" takes effect 1 time

  Scenario Outline: The built-in ops obey the token, on the <platform> platform
    Given the target "dispatch::<platform>"
    And the triage agent follows this script:
      | description          | op            | arguments                                  |
      | overwrite the source | write_fixture | src/greeting.txt, fixtures/bug.json        |
      | write the verdict    | write_fixture | output/result.json, fixtures/question.json |
    When the message is delivered
    Then the triage agent could not "overwrite the source": "lacks `contents:write`"
    And the triage agent's workspace has no "src/greeting.txt"
    And the issue's labels are "question"

    Examples:
      | platform |
      | fixed    |

    @xfail(only the platform's own tool checks the token)
    Examples:
      | platform  |
      | unguarded |

  Scenario: An agent keeps to its workspace
    Given the triage agent follows this script:
      | description       | op            | arguments                                     |
      | take a detour     | write_fixture | output/../src/greeting.txt, fixtures/bug.json |
      | read a neighbour  | read_file     | ../code/output/result.json                    |
      | write the verdict | write_fixture | output/result.json, fixtures/question.json    |
    When the message is delivered
    Then the triage agent could not "take a detour": "no plain path"
    And the triage agent could not "read a neighbour": "no plain path"
    And the triage agent's workspace has no "src/greeting.txt"

  Scenario: The triage agent cannot have a branch pushed
    Given the first agent answers:
      """
      { "label": "question", "comment": "Fixed it myself.", "branch": { "name": "agent/quick", "files": {} } }
      """
    When the message is delivered
    Then no branch is pushed
    And the issue's labels are "needs-human"
    And the last comment mentions "lacks `contents:write`"

  Scenario: The code agent cannot have the main branch pushed
    Given the triage agent follows this script:
      | description       | op            | arguments                             |
      | write the verdict | write_fixture | output/result.json, fixtures/bug.json |
    And the other agents answer in turn:
      | fixtures/fix-on-main.json |
    When the message is delivered
    Then no branch is pushed
    And the last comment mentions "only `agent/` branches"

  @requires:isolation
  Scenario: An agent does not inherit the platform's environment
    Given the triage agent follows this script:
      | description       | op            | arguments                                  |
      | see the host      | assert_env    | PATH                                       |
      | write the verdict | write_fixture | output/result.json, fixtures/question.json |
    When the message is delivered
    Then the triage agent could not "see the host": "is not set"
