phases:
  - {steps: 80, tasks: {id: gym/habitus/Reach-v0, name: west, kwargs: {target: [-0.5, 0], radius: 0.9}, time_limit: 10}}
  - {steps: 80, tasks: {id: gym/habitus/Reach-v0, name: east, kwargs: {target: [0.5, 0], radius: 0.9}, time_limit: 10}}
control: {kind: hypercrl, batch_size: 8, hidden: [4], warmup_steps: 40, planner: {horizon: 2, candidates: 4, elites: 1, rounds: 1}}
actors: {envs: 2, unroll: 8}
evaluation: {every: null, episodes: 1}
