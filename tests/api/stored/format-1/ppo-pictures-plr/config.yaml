name: null
seed: 0
phases:
- tasks:
  - id: gym/stored_parts:Cue-v0
    name: plain
    weight: 1.0
    kwargs: {shows: picture}
    wrappers: []
    time_limit: null
    action_bounds: null
    levels: 3
    drift: []
  steps: 80
- tasks:
  - id: gym/stored_parts:Cue-v0
    name: shifted
    weight: 1.0
    kwargs: {shows: picture, shift: 1}
    wrappers: []
    time_limit: null
    action_bounds: null
    levels: null
    drift:
    - of: reward_scale
      at: {'0': 1.0, '100': 2.0}
      lipschitz: null
      period: null
      driver: passive
      behaviour: effort
      pins: [1.0]
  steps: 80
action_repeat: 1
task_input: false
sampler: {kind: plr, exploration: 0.1, memory: 20.0, temperature: 0.1, staleness: 
    0.1}
images:
  frames: 2
  convolutions:
  - [2, 3, 2]
control:
  kind: ppo
  discount: 0.99
  batch_size: 2
  reset: false
  unroll: 4
  hidden: [4]
  memory: 0
  learning_rate: 0.0005
  value_weight: 0.5
  entropy_weight: 0.01
  max_gradient_norm: 0.5
  reward_clip: null
  epochs: 1
  minibatches: 2
  clip: 0.2
  trace: 0.95
default_policy: {kind: none}
representation: {kind: none}
retention: {kind: none}
actors:
  resources: {}
  timeout_seconds: 60.0
  count: 1
  min: 1
  max: 32
  envs: 2
  unroll: 8
  backend: auto
  cpus: auto
replay:
  resources: {}
  timeout_seconds: 30.0
  shards: 2
  capacity: auto
  across_phases: false
  max_bytes: auto
learners:
  resources: {}
  timeout_seconds: 60.0
  count: 1
  device: auto
  threads: auto
  precision: auto
  compile: auto
  cuda_graphs: true
  updates_per_call: 64
  prefetch: true
evaluation: {every: null, episodes: 1, max_length: 100000, explore: false}
checkpoint: {every_seconds: 120.0}
cluster: {wait_seconds: 900.0}
