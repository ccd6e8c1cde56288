phases:
  - {steps: 80, tasks: {id: gym/habitus/Grid-v0, name: west, kwargs: {layout: GS., step_reward: -0.1}, time_limit: 10}}
  - {steps: 80, tasks: {id: gym/habitus/Grid-v0, name: east, kwargs: {layout: .SG, step_reward: -0.1}, time_limit: 10}}
control: {kind: impala, batch_size: 2, unroll: 4, hidden: [4], lstm_size: 2}
representation: {kind: lambda_head}
actors: {envs: 2, unroll: 8}
evaluation: {every: null, episodes: 1}
