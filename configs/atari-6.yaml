# Six Atari games in a row, twice, as in CORA (Powers et al., 2022). It needs EnvPool, and a cluster.
phases:
  - &invaders {steps: 50_000_000, tasks: {id: atari/SpaceInvaders, time_limit: 10_000, kwargs: &rules {episodic_life: true}}}
  - &krull {steps: 50_000_000, tasks: {id: atari/Krull, time_limit: 10_000, kwargs: *rules}}
  - &rider {steps: 50_000_000, tasks: {id: atari/BeamRider, time_limit: 10_000, kwargs: *rules}}
  - &hero {steps: 50_000_000, tasks: {id: atari/Hero, time_limit: 10_000, kwargs: *rules}}
  - &gunner {steps: 50_000_000, tasks: {id: atari/StarGunner, time_limit: 10_000, kwargs: *rules}}
  - &pacman {steps: 50_000_000, tasks: {id: atari/MsPacman, time_limit: 10_000, kwargs: *rules}}
  - *invaders
  - *krull
  - *rider
  - *hero
  - *gunner
  - *pacman
task_input: false
control: {kind: impala, hidden: [512], lstm_size: 0, batch_size: 32, unroll: 20, learning_rate: 4e-4, reward_clip: 1, reset: false}
actors: {count: auto, max: 64}
replay: {capacity: 50_000}
evaluation: {every: 250_000, episodes: 10, explore: true}
