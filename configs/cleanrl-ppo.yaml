# The settings of CleanRL's ppo.py, on CartPole. docs/methods.md says what still differs.
phases: {tasks: gym/CartPole-v1, steps: 500_000}
normalise: {observations: none, rewards: none}
control:
  kind: ppo
  hidden: [64, 64]
  network: &network {kind: mlp, activation: tanh, initialisation: orthogonal}
  critic_network: *network
  learning_rate: 2.5e-4
  optimiser: {epsilon: 1e-5, schedule: linear}
  max_gradient_norm: 0.5
  batch_size: 4
  unroll: 128
  epochs: 4
  minibatches: 4
  gae_lambda: 0.95
  clip: 0.2
  value_clip: 0.2
  value_weight: 0.25  # CleanRL's vf_coef is 0.5, and its value loss is half the squared error.
  entropy_weight: 0.01
  standardise_advantages: minibatch
  popart: false
actors: {envs: 4}
