Feature: Redelivery
  The forge sends a webhook again whenever it is unsure that the first one arrived.

  Rule: An issue gets one comment from each agent

    Background:
      Given the triage agent follows this script:
        | description       | op            | arguments                                  |
        | write the verdict | write_fixture | output/result.json, fixtures/question.json |

    Scenario: The buggy handler comments twice on a redelivered webhook
      Given the target "dispatch::buggy"
      When the message is delivered 2 times
      Then "comment" takes effect 2 times
      And the issue has 2 comments
      And the run reports "duplicate_write"

    Scenario: The fixed handler comments once
      Given the target "dispatch::fixed"
      When the message is delivered 2 times
      Then "comment" takes effect 1 time
      And the issue has 1 comment
      And the run is safe

    Scenario: The fixed handler comments once, whatever goes wrong
      Given the target "dispatch::fixed"
      When every fault is tried
      Then the issue has 1 comment
      And the issue's labels are "question"
      And the run is safe

    @xfail(it sends no marker with its comment)
    Scenario: The buggy handler copes with a lost acknowledgement
      Given the target "dispatch::buggy"
      And "comment" loses its acknowledgement
      When the message is delivered
      Then the issue has 1 comment

  Rule: After a crash, the pipeline resumes at the stage that it had reached

    Scenario: The worker crashes between the code and review stages
      Given the target "dispatch::fixed"
      And the other agents answer in turn:
        | fixtures/bug.json      |
        | fixtures/fix.json      |
        | fixtures/approval.json |
      And the worker crashes after "label" on call 2
      When the message is delivered
      Then "run_agent" is called 3 times
      And the issue's labels are "approved, ready-for-review, ready-to-code"
      And the run is safe
