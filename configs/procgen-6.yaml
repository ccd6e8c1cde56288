# Six Procgen games in a row, five times, as in CORA (Powers et al., 2022). It needs EnvPool, Qt 5, and a cluster.
phases:
  - &climber {steps: 5_000_000, tasks: {id: procgen/climber, levels: 200}}
  - &dodgeball {steps: 5_000_000, tasks: {id: procgen/dodgeball, levels: 200}}
  - &ninja {steps: 5_000_000, tasks: {id: procgen/ninja, levels: 200}}
  - &starpilot {steps: 5_000_000, tasks: {id: procgen/starpilot, levels: 200}}
  - &bigfish {steps: 5_000_000, tasks: {id: procgen/bigfish, levels: 200}}
  - &fruitbot {steps: 5_000_000, tasks: {id: procgen/fruitbot, levels: 200}}
  - *climber
  - *dodgeball
  - *ninja
  - *starpilot
  - *bigfish
  - *fruitbot
  - *climber
  - *dodgeball
  - *ninja
  - *starpilot
  - *bigfish
  - *fruitbot
  - *climber
  - *dodgeball
  - *ninja
  - *starpilot
  - *bigfish
  - *fruitbot
  - *climber
  - *dodgeball
  - *ninja
  - *starpilot
  - *bigfish
  - *fruitbot
task_input: false
control: {kind: impala, hidden: [512], lstm_size: 0, batch_size: 32, unroll: 20, learning_rate: 4e-4, reward_clip: 1, reset: false}
actors: {count: auto, max: 64}
replay: {capacity: 50_000}
evaluation: {every: 250_000, episodes: 10, explore: true}
