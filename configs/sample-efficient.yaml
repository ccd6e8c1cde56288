# SAC for tasks whose steps cost more than updates do: wider critics, and four times the updates.
# For a task of your own: habitus train sample-efficient phases.0.tasks=gym/Walker2d-v5
phases: {tasks: dmc/quadruped-walk, steps: 100_000}
control:
  kind: sac
  critic_network: {hidden: [256, 256]}
  updates_per_step: 1
  learning_rate: 5e-4
  polyak: 0.01
  optimiser: {kind: adamw, weight_decay: 0.01}
