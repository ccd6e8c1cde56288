name: null
seed: 0
phases:
- tasks:
  - id: gym/stored_parts:Cue-v0
    name: near
    weight: 1.0
    kwargs: {pay: 5}
    wrappers: []
    time_limit: null
    action_bounds: null
    levels: null
    drift: []
  steps: 80
- tasks:
  - id: gym/stored_parts:Cue-v0
    name: far
    weight: 1.0
    kwargs: {shift: 1, centre: 3}
    wrappers: []
    time_limit: null
    action_bounds: null
    levels: null
    drift: []
  steps: 80
action_repeat: 1
task_input: true
sampler: {kind: weighted, exploration: 0.1, memory: 20.0, temperature: 0.1, 
    staleness: 0.1}
images:
  frames: 1
  convolutions: []
control:
  kind: impala
  discount: 0.99
  batch_size: 2
  reset: false
  unroll: 4
  hidden: [4]
  memory: 2
  learning_rate: 0.0007
  value_weight: 0.5
  entropy_weight: 0.01
  max_gradient_norm: 40.0
  reward_clip: null
  synchronous: false
  max_lag: auto
default_policy: {kind: none}
representation: {kind: none}
retention: {kind: clear, bytes: 5000, replayed: 0.5, policy_cloning: 0.01, 
    value_cloning: 0.005}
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
