phases:
  - {steps: 80, tasks: {id: 'gym/stored_parts:Cue-v0', name: three, kwargs: {pay: 5}}}
  - {steps: 80, tasks: {id: 'gym/stored_parts:Cue-v0', name: two, kwargs: {choices: 2}}}
control: {kind: sac, batch_size: 8, hidden: [4], reset: false}
retention: {kind: clear, bytes: 5000}
actors: {envs: 2, unroll: 8}
evaluation: {every: null, episodes: 1}
