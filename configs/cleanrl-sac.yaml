# The settings of CleanRL's sac_continuous_action.py, on Hopper. docs/methods.md says what still differs.
phases: {tasks: gym/Hopper-v5, steps: 1_000_000}
normalise: {observations: none, rewards: none}
control:
  kind: sac
  hidden: [256, 256]
  layer_norm: false
  learning_rate: 3e-4
  critic_learning_rate: 1e-3
  temperature_learning_rate: 1e-3
  temperature: 1
  entropy_target: -1
  combine_critics: min
  batch_size: 256
  n_step: 1
  polyak: 0.005
  warmup_steps: 5000
  updates_per_step: 1
actors: {envs: 1}
