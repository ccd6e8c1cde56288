name: null
seed: 0
phases:
- tasks:
  - id: gym/habitus/Reach-v0
    name: west
    weight: 1.0
    kwargs:
      target: [-0.5, 0]
      radius: 0.9
    wrappers: []
    time_limit: 10
    action_bounds: null
    levels: null
    drift: []
  steps: 80
- tasks:
  - id: gym/habitus/Reach-v0
    name: east
    weight: 1.0
    kwargs:
      target: [0.5, 0]
      radius: 0.9
    wrappers: []
    time_limit: 10
    action_bounds: null
    levels: null
    drift: []
  steps: 80
action_repeat: 1
task_input: false
sampler: {kind: weighted, exploration: 0.1, memory: 20.0, temperature: 0.1, 
    staleness: 0.1}
images:
  frames: 1
  convolutions: []
control:
  kind: ddpg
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
  noise: 0.3
  pretraining: {method: aps, phases: 1, skill_width: 2, skill_hold: 5, goals: 20}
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
