phases:
  - {steps: 80, tasks: {id: gym/habitus/Reach-v0, name: west, kwargs: {target: [-0.5, 0], radius: 0.9}, time_limit: 10}}
  - {steps: 80, tasks: {id: gym/habitus/Reach-v0, name: east, kwargs: {target: [0.5, 0], radius: 0.9}, time_limit: 10}}
control: {kind: sac, batch_size: 8, hidden: [4]}
representation: {kind: reward_encodings, batch_size: 8, hidden: [4], width: 2, pairs: 3, functions: 2, encoder_updates: 4, policy_updates: 4}
actors: {envs: 2, unroll: 8}
evaluation: {every: null, episodes: 1}
