phases:
  - {steps: 80, tasks: {id: 'gym/stored_parts:Cue-v0', name: plain, kwargs: {shows: picture}}}
  - {steps: 80, tasks: {id: 'gym/stored_parts:Cue-v0', name: shifted, kwargs: {shows: picture, shift: 1}}}
control: {kind: ppo, batch_size: 2, unroll: 4, hidden: [4], minibatches: 2}
images: {frames: 2, convolutions: [[2, 3, 2]]}
addons: [drac]
actors: {envs: 2, unroll: 8}
evaluation: {every: null, episodes: 1}
