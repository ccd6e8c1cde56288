phases:
  - {steps: 80, tasks: {id: gym/habitus/Reach-v0, name: west, kwargs: {target: [-0.5, 0], radius: 0.9}, time_limit: 10}}
  - {steps: 80, tasks: {id: gym/habitus/Reach-v0, name: east, kwargs: {target: [0.5, 0], radius: 0.9}, time_limit: 10}}
control: {kind: sac, batch_size: 8, hidden: [4]}
default_policy: {kind: rpo, final_states: 40, final_updates: 10, batch_size: 8, kl: {rule: learned}, starts_control: true}
representation: {kind: lambda_features, hidden: [4], batch_size: 8, features: {kind: rbf, count: 4}, compose: {enabled: true, final_updates: 2}}
actors: {envs: 2, unroll: 8}
evaluation: {every: null, episodes: 1}
