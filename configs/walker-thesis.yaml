# Walker's three tasks with the settings of Moskovitz (2024), Table 4.2. It takes hours.
phases:
  - {tasks: [dmc/walker-stand], steps: 500_000}
  - {tasks: [dmc/walker-walk], steps: 500_000}
  - {tasks: [dmc/walker-run], steps: 500_000}
action_repeat: 1
control:
  kind: sac
  hidden: [256, 256]
  batch_size: 256  # The table gives none; this is SAC's usual size.
  learning_rate: 3e-4
  n_step: 1
  polyak: 5e-3
  layer_norm: false
  combine_critics: min
  temperature: 1
  entropy_target: -1
  log_std: [-10, 1]  # The table limits the log variance to [-20, 2].
  warmup_steps: 10_000
  updates_per_step: 1
  max_lag: 1000
default_policy:
  kind: mdlc
  kl: {rule: learned, weight: 0.1, target: 0.2, in_return: true, replaces_entropy: true}
  sample_weights: false  # The spread of samples alone would put the KL above its target.
  beta: 1
  trial: false
  distill_after: 0.5  # β then rises from 70% to 80% of the phase.
  final_states: 0
  final_updates: 0
  learning_rate: 3e-4
  dropout_learning_rate: 3e-4
replay: {capacity: 1_000_000}
