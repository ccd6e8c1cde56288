phases:
  - {steps: 80, tasks: {id: gym/habitus/Grid-v0, name: west, kwargs: {layout: GS., step_reward: -0.1}, time_limit: 10}}
  - {steps: 80, tasks: {id: gym/habitus/Grid-v0, name: east, kwargs: {layout: .SG, step_reward: -0.1}, time_limit: 10}}
control: {kind: impala, batch_size: 2, unroll: 4, hidden: [4], memory: 2}
default_policy: {kind: mdlc, final_states: 40, final_updates: 10, batch_size: 8}
retention: {kind: ewc, fisher_batches: 2}
actors: {envs: 2, unroll: 8}
evaluation: {every: null, episodes: 1}
