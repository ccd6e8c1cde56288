name: null
seed: 0
phases:
- tasks:
  - id: gym/stored_parts:Cue-v0
    name: plain
    weight: 1.0
    kwargs: {shows: codes}
    wrappers: []
    time_limit: null
    action_bounds: null
    levels: null
    drift: []
  steps: 80
- tasks:
  - id: gym/stored_parts:Cue-v0
    name: shifted
    weight: 1.0
    kwargs: {shows: codes, shift: 1}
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
  kind: dqn
  discount: 0.99
  batch_size: 8
  reset: false
  hidden: [4]
  learning_rate: 0.001
  n_step: 3
  polyak: 0.02
  layer_norm: true
  warmup_steps: auto
  updates_per_step: auto
  max_lag: auto
  epsilon: 0.05
  epsilon_fade: 0.2
  double: true
default_policy: {kind: none}
representation: {kind: none}
retention: {kind: rehearsal, bytes: 1000000, half_precision: false, recent: 40, 
    weight: 0.5, batch_size: 8}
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
