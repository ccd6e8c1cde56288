phases:
  - {steps: 80, tasks: {id: gym/habitus/Reach-v0, name: west, kwargs: {target: [-0.5, 0], radius: 0.9}, time_limit: 10}}
  - {steps: 80, tasks: {id: gym/habitus/Reach-v0, name: east, kwargs: {target: [0.5, 0], radius: 0.9}, time_limit: 10}}
control: {kind: sac, batch_size: 8, hidden: [4], n_step: 1, critics: 1}
default_policy: vdo
representation: {kind: lambda_features, hidden: [4], batch_size: 8, decay: bandit, corrects: true, features: {kind: laplacian, count: 3, hidden: [4]}}
actors: {envs: 2, unroll: 8}
evaluation: {every: null, episodes: 1}
