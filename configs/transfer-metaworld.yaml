# Seven easy tasks of Meta-World, which are scored by success. It needs EnvPool.
# docs/transfer.md describes the benchmark, of which this is a sequence for testing.
phases:
  - {steps: 20_000, tasks: {id: metaworld/door-close, time_limit: 150}}
  - {steps: 20_000, tasks: {id: metaworld/faucet-open, time_limit: 150}}
  - {steps: 20_000, tasks: {id: metaworld/drawer-close, time_limit: 150}}
  - {steps: 20_000, tasks: {id: metaworld/window-open, time_limit: 150}}
  - {steps: 20_000, tasks: {id: metaworld/faucet-close, time_limit: 150}}
  - {steps: 20_000, tasks: {id: metaworld/handle-press-side, time_limit: 150}}
  - {steps: 20_000, tasks: {id: metaworld/window-close, time_limit: 150}}
action_repeat: 2
control: {updates_per_step: 0.25}
evaluation: {every: 2500, episodes: 5, other_tasks: phase_end}
