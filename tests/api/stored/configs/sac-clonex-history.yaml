phases:
  - {steps: 80, tasks: {id: gym/habitus/Reach-v0, name: west, kwargs: {target: [-0.5, 0], radius: 0.9}, time_limit: 10}}
  - {steps: 80, tasks: {id: gym/habitus/Reach-v0, name: east, kwargs: {target: [0.5, 0], radius: 0.9}, time_limit: 10}}
control: {kind: sac, batch_size: 8, hidden: [4], reset: false}
retention: {kind: clonex, batch_size: 8}
history: {steps: 2, size: 2}
actors: {envs: 2, unroll: 8}
evaluation: {every: null, episodes: 1}
