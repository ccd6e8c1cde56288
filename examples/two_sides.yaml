phases:
  - {tasks: {id: gym/own_environment:Slider-v0, name: left, kwargs: {goals: [-1, 0]}}, steps: 500}
  - {tasks: {id: gym/own_environment:Slider-v0, name: right, kwargs: {goals: [0, 1]}}, steps: 500}
control: {hidden: [32, 32], discount: 0.8, learning_rate: 3e-3}
default_policy: {kind: mdlc, final_states: 500, final_updates: 50}
evaluation: {every: 250}
