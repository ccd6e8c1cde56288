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
  kind: ppo
  discount: 0.99
  batch_size: 2
  reset: true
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
default_policy:
  kind: distral
  kl: {rule: fixed, damped: auto, direction: reverse, weight: 0.1, fade: 0.5, 
      unpaid_weight: 1.0, trusted_gain: 0.05, target: 0.2, in_return: true}
  trial: false
  starts_control: false
  start_from: null
  return_threshold: null
  distill_after: 0.0
  guide_after: 0
  final_states: 0
  final_updates: 0
  capacity: 200000
  keep: newest
  batch_size: 8
  learning_rate: 0.001
  gate_learning_rate: auto
representation: {kind: none}
retention: {kind: progressive}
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
