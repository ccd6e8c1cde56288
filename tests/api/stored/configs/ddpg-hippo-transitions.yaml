phases:
  - {steps: 80, tasks: {id: gym/habitus/Reach-v0, name: west, kwargs: {target: [-0.5, 0], radius: 0.9}, time_limit: 10}}
  - {steps: 80, tasks: {id: gym/habitus/Reach-v0, name: east, kwargs: {target: [0.5, 0], radius: 0.9}, time_limit: 10}}
control: {kind: ddpg, batch_size: 8, hidden: [4], reset: false}
representation: {kind: lambda_features, hidden: [4], batch_size: 8, bonus: 0.1, features: {kind: learned, count: 3, hidden: [4]}}
retention: {kind: hippo, use: transitions, recent: 40, batch_size: 4, length: 5, coefficients: 2, half_precision: true}
actors: {envs: 2, unroll: 8}
evaluation: {every: null, episodes: 1}
