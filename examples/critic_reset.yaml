phases:
  - {tasks: {id: gym/own_environment:Slider-v0, name: left, kwargs: {goals: [-1, 0]}}, steps: 2500}
  - {tasks: {id: gym/own_environment:Slider-v0, name: right, kwargs: {goals: [0, 1]}}, steps: 2500}
control: {hidden: [32, 32], discount: 0.8, learning_rate: 3e-3, reset: false}
retention: {kind: ewc, weight: 1, fisher_batches: 20}
addons:
  - {kind: critic_reset:CriticReset, every: 350}
