phases:
  - {steps: 80, tasks: {id: 'gym/stored_parts:Cue-v0', name: near, kwargs: {pay: 5}}}
  - {steps: 80, tasks: {id: 'gym/stored_parts:Cue-v0', name: far, kwargs: {shift: 1, centre: 3}}}
control: {kind: sac, batch_size: 8, hidden: [4]}
default_policy: 'stored_parts:Previous'
retention: 'stored_parts:Anchor'
actors: {envs: 2, unroll: 8}
evaluation: {every: null, episodes: 1}
