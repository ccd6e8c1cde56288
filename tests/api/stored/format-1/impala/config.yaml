name: null
seed: 0
phases:
- tasks:
  - id: gym/habitus/Grid-v0
    name: west
    weight: 1.0
    kwargs: {layout: GS., step_reward: -0.1}
    wrappers: []
    time_limit: 10
    action_bounds: null
    levels: null
    drift: []
  steps: 80
- tasks:
  - id: gym/habitus/Grid-v0
    name: east
    weight: 1.0
    kwargs: {layout: .SG, step_reward: -0.1}
    wrappers: []
    time_limit: 10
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
  reset: true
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
default_policy:
  kind: mdlc
  kl: {rule: fading, damped: auto, direction: forward, weight: 0.3, fade: 0.5, 
      unpaid_weight: 1.0, trusted_gain: 0.05, target: 0.2, in_return: false}
  trial: true
  starts_control: false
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
  sample_weights: false
  beta: 0.1
  beta_ramp: [0.4, 0.6]
  dropout_learning_rate: 0.01
representation: {kind: none}
retention: {kind: ewc, weight: 100.0, online: false, decay: 0.99, fisher_batches: 
    2}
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
