phases:
  - {steps: 80, tasks: {id: gym/habitus/Grid-v0, name: west, kwargs: {layout: GS., step_reward: -0.1}, time_limit: 10}}
  - {steps: 80, tasks: {id: gym/habitus/Grid-v0, name: east, kwargs: {layout: .SG, step_reward: -0.1}, time_limit: 10}}
control: {kind: dqn, batch_size: 8, hidden: [4], priorities: {exponent: 0.6}}
representation: {kind: shared_features, batch_size: 8}
actors: {envs: 2, unroll: 8}
evaluation: {every: null, episodes: 1}
