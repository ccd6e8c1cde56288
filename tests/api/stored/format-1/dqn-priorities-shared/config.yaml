name: null
seed: 0
phases:
- tasks:
  - id: gym/habitus/Grid-v0
    name: west
    weight: 1.0
    kwargs: {layout: GS., step_reward: -0.1}
    options: {}
    wrappers: []
    time_limit: 10
    action_bounds: null
    action_mask: auto
    images: auto
    success: auto
    log_info: {}
    levels: null
    score_range: null
    drift: []
  steps: 80
  until_return: null
  settings: {}
- tasks:
  - id: gym/habitus/Grid-v0
    name: east
    weight: 1.0
    kwargs: {layout: .SG, step_reward: -0.1}
    options: {}
    wrappers: []
    time_limit: 10
    action_bounds: null
    action_mask: auto
    images: auto
    success: auto
    log_info: {}
    levels: null
    score_range: null
    drift: []
  steps: 80
  until_return: null
  settings: {}
repeat: 1
shuffle: none
expanded_from: null
branch_from: null
action_repeat: 1
task_input: false
sampler: {kind: weighted, exploration: 0.1, window: 20.0, temperature: 0.1, 
    staleness: 0.1}
images:
  frames: 1
  convolutions: []
  scale: auto
history: {steps: 0, size: 32}
normalise: {observations: per_task, rewards: per_task}
control:
  kind: dqn
  discount: 0.99
  batch_size: 8
  reset: true
  auto_reset: {library: 32, trial: 0.05, race: 0.4}
  hidden: [4]
  network: {kind: mlp, hidden: auto, activation: relu, normalisation: auto, 
      initialisation: uniform}
  critic_network: null
  learning_rate: 0.001
  critic_learning_rate: auto
  max_gradient_norm: null
  optimiser:
    kind: adam
    betas: [0.9, 0.999]
    epsilon: 1e-08
    weight_decay: 0.0
    schedule: constant
    schedule_over: phase
    final_share: 0.0
  n_step: 3
  polyak: 0.02
  layer_norm: true
  warmup_steps: auto
  updates_per_step: auto
  max_lag: auto
  priorities: {exponent: 0.6, correction: 0.4}
  epsilon: 0.05
  epsilon_fade: 0.2
  double: true
default_policy: {kind: none}
representation: {kind: shared_features, occupancy: first, bonus: 0.05, threshold: 
    0.75, reconstruction_weight: 100.0, batch_size: 8, polyak: 0.25}
retention: {kind: none}
boundaries: {kind: told}
addons: []
callbacks: []
loggers: []
search:
  space: {}
  trials: 20
  objective: learning
  prune: true
  final_seeds: 3
actors:
  resources: {}
  timeout_seconds: 60.0
  count: 1
  min: 1
  max: 32
  envs: 2
  unroll: 8
  deliveries_per_second: 250.0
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
evaluation:
  every: null
  episodes: 1
  other_tasks: always
  max_length: 100000
  explore: false
  tasks: []
checkpoint: {every_seconds: 120.0}
cluster: {wait_seconds: 900.0, lease_seconds: 30.0}
