phases:
  - {steps: 80, tasks: {id: gym/habitus/Reach-v0, name: west, kwargs: {target: [-0.5, 0], radius: 0.9}, time_limit: 10}}
  - {steps: 80, tasks: {id: gym/habitus/Reach-v0, name: east, kwargs: {target: [0.5, 0], radius: 0.9}, time_limit: 10}}
control: {kind: sac, batch_size: 8, hidden: [4], n_step: 1, network: residual, optimiser: {kind: adamw, weight_decay: 0.1, schedule: cosine}}
representation: {kind: lambda_sac, decay: bandit}
addons: [l2_init, weight_projection, {kind: shrink_and_perturb, every: 5}, {kind: redo, every: 7}]
actors: {envs: 2, unroll: 8}
evaluation: {every: null, episodes: 1}
