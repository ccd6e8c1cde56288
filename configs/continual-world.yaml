# The ten tasks of Continual World (Wołczyk et al., 2021), twice, but in version 3 of Meta-World. It needs EnvPool.
phases:
  - &hammer {steps: 1_000_000, tasks: metaworld/hammer}
  - &push-wall {steps: 1_000_000, tasks: metaworld/push-wall}
  - &faucet-close {steps: 1_000_000, tasks: metaworld/faucet-close}
  - &push-back {steps: 1_000_000, tasks: metaworld/push-back}
  - &stick-pull {steps: 1_000_000, tasks: metaworld/stick-pull}
  - &handle-press-side {steps: 1_000_000, tasks: metaworld/handle-press-side}
  - &push {steps: 1_000_000, tasks: metaworld/push}
  - &shelf-place {steps: 1_000_000, tasks: metaworld/shelf-place}
  - &window-close {steps: 1_000_000, tasks: metaworld/window-close}
  - &peg-unplug-side {steps: 1_000_000, tasks: metaworld/peg-unplug-side}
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
