# The ten tasks of Continual World (Wołczyk et al., 2021), twice, but in version 3 of Meta-World. It needs EnvPool.
phases:
  - &hammer {steps: 1_000_000, tasks: {id: metaworld/hammer, time_limit: 200}}
  - &push-wall {steps: 1_000_000, tasks: {id: metaworld/push-wall, time_limit: 200}}
  - &faucet-close {steps: 1_000_000, tasks: {id: metaworld/faucet-close, time_limit: 200}}
  - &push-back {steps: 1_000_000, tasks: {id: metaworld/push-back, time_limit: 200}}
  - &stick-pull {steps: 1_000_000, tasks: {id: metaworld/stick-pull, time_limit: 200}}
  - &handle-press-side {steps: 1_000_000, tasks: {id: metaworld/handle-press-side, time_limit: 200}}
  - &push {steps: 1_000_000, tasks: {id: metaworld/push, time_limit: 200}}
  - &shelf-place {steps: 1_000_000, tasks: {id: metaworld/shelf-place, time_limit: 200}}
  - &window-close {steps: 1_000_000, tasks: {id: metaworld/window-close, time_limit: 200}}
  - &peg-unplug-side {steps: 1_000_000, tasks: {id: metaworld/peg-unplug-side, time_limit: 200}}
  - *hammer
  - *push-wall
  - *faucet-close
  - *push-back
  - *stick-pull
  - *handle-press-side
  - *push
  - *shelf-place
  - *window-close
  - *peg-unplug-side
task_input: true
control: {kind: sac, hidden: [256, 256, 256, 256], combine_critics: min, n_step: 1, polyak: 0.005, updates_per_step: 1, reset: false}
evaluation: {every: 20_000, episodes: 10, explore: true}
