phases:
  - {steps: 80, tasks: {id: 'gym/stored_parts:Cue-v0', name: plain, kwargs: {shows: picture}, levels: 3}}
  - {steps: 80, tasks: {id: 'gym/stored_parts:Cue-v0', name: shifted, kwargs: {shows: picture, shift: 1}, drift: {of: reward_scale, at: {0: 1, 100: 2}, pins: [1]}}}
images: {frames: 2, convolutions: [[2, 3, 2]]}
sampler: plr
control: {kind: ppo, batch_size: 2, unroll: 4, hidden: [4], epochs: 1, minibatches: 2, reset: false}
actors: {envs: 2, unroll: 8}
evaluation: {every: null, episodes: 1}
