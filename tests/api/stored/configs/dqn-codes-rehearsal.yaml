phases:
  - {steps: 80, tasks: {id: 'gym/stored_parts:Cue-v0', name: plain, kwargs: {shows: codes}}}
  - {steps: 80, tasks: {id: 'gym/stored_parts:Cue-v0', name: shifted, kwargs: {shows: codes, shift: 1}}}
control: {kind: dqn, batch_size: 8, hidden: [4], reset: false}
retention: {kind: rehearsal, recent: 40, batch_size: 8}
actors: {envs: 2, unroll: 8}
evaluation: {every: null, episodes: 1}
