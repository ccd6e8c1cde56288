# A walker stands, walks, walks with its motors reversed, runs, and walks again.
# docs/transfer.md describes the benchmark, of which this is a sequence for tuning.
phases:
  - {steps: 40_000, tasks: {id: dmc/walker-stand, name: stand, time_limit: 500}}
  - &walk {steps: 40_000, tasks: {id: dmc/walker-walk, name: walk, time_limit: 500}}
  - {steps: 40_000, tasks: {id: dmc/walker-walk, name: reversed, time_limit: 500, drift: {of: action_gain, at: {0: -1}}}}
  - {steps: 40_000, tasks: {id: dmc/walker-run, name: run, time_limit: 500}}
  - *walk
action_repeat: 2
evaluation: {every: 4000, episodes: 2, other_tasks: phase_end}
