phases:
  - {steps: 80, tasks: {id: 'gym/stored_parts:Cue-v0', name: near, kwargs: {pay: 5}}}
  - {steps: 80, tasks: {id: 'gym/stored_parts:Cue-v0', name: far, kwargs: {shift: 1, centre: 3}}}
control: {kind: impala, batch_size: 2, unroll: 4, hidden: [4], memory: 2, reset: false}
retention: {kind: clear, bytes: 5000}
actors: {envs: 2, unroll: 8}
evaluation: {every: null, episodes: 1}
