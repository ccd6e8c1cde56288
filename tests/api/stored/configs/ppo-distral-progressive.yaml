phases:
  - {steps: 80, tasks: {id: gym/habitus/Reach-v0, name: west, kwargs: {target: [-0.5, 0], radius: 0.9}, time_limit: 10}}
  - {steps: 80, tasks: {id: gym/habitus/Reach-v0, name: east, kwargs: {target: [0.5, 0], radius: 0.9}, time_limit: 10}}
control: {kind: ppo, batch_size: 2, unroll: 4, hidden: [4], epochs: 1, minibatches: 2}
default_policy: {kind: distral, batch_size: 8, kl: {in_return: true}}
retention: progressive
actors: {envs: 2, unroll: 8}
evaluation: {every: null, episodes: 1}
