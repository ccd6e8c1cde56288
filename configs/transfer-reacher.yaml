# An arm reaches large targets and then small ones, for sparse rewards, with its motors sometimes reversed.
# docs/transfer.md describes the benchmark, of which this is a sequence for testing.
phases:
  - &large {steps: 30_000, tasks: {id: dmc/reacher-easy, name: large, time_limit: 100}}
  - steps: 30_000
    tasks: {id: dmc/reacher-easy, name: reversed-large, time_limit: 100, drift: &reversed {of: action_gain, at: {0: -1}}}
  - {steps: 30_000, tasks: {id: dmc/reacher-hard, name: reversed-small, time_limit: 100, drift: *reversed}}
  - {steps: 30_000, tasks: {id: dmc/reacher-hard, name: small, time_limit: 100}}
  - *large
action_repeat: 2
evaluation: {every: 2000, episodes: 8, other_tasks: phase_end}
