# A point learns to reach the west and then the east. North-west is only evaluated.
phases:
  - {steps: 3072, tasks: &west {id: gym/habitus/Reach-v0, name: west, score_range: [0, 50], kwargs: {target: [-0.5, 0], radius: 0.5}}}
  - {steps: 3072, tasks: {<<: *west, name: east, kwargs: {target: [0.5, 0], radius: 0.5}}}
control: {kind: ppo, hidden: [32, 32], unroll: 16, learning_rate: 3e-3, discount: 0.9, reset: false}
task_input: true
evaluation:
  every: 512
  tasks: {<<: *west, name: north-west, played_as: west, kwargs: {target: [-0.5, 0.3], radius: 0.5}}
