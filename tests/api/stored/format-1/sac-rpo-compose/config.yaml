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
  kind: sac
  discount: 0.99
  batch_size: 8
  reset: true
  hidden: [4]
  learning_rate: 0.001
  n_step: 3
  polyak: 0.02
  layer_norm: true
  warmup_steps: auto
  updates_per_step: auto
  max_lag: auto
  critics: 2
  combine_critics: mean
  temperature: 0.1
  entropy_target: auto
  log_std: [-5.0, 2.0]
default_policy:
  kind: rpo
  kl: {rule: learned, damped: auto, direction: forward, weight: 0.3, fade: 0.5, 
      unpaid_weight: 1.0, trusted_gain: 0.05, target: 0.2, in_return: false}
  trial: true
  starts_control: true
  start_from: null
  return_threshold: auto
  distill_after: auto
  guide_after: auto
  final_states: 40
  final_updates: 10
  capacity: 200000
  keep: uniform
  batch_size: 8
  learning_rate: 0.001
  gate_learning_rate: auto
representation:
  kind: lambda_features
  decay: 1.0
  features:
    kind: rbf
    count: 4
    radius: 0.8
    hidden: [64, 64]
    train_for: 0.5
    threshold: null
  paid_on: arrival
  ridge: 0.0001
  bonus: 0.0
  corrects: false
  compose: {enabled: true, keep: 8, final_updates: 2, hand_over: 0.5}
  n_step: auto
  hidden: [4]
  batch_size: 8
  every: 4
  learning_rate: 0.001
  polyak: 0.1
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
