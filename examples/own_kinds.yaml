phases:
  - {tasks: {id: gym/own_environment:Slider-v0, name: left, kwargs: {goals: [-1, 0]}}, steps: 1000}
  - {tasks: {id: gym/own_environment:Slider-v0, name: right, kwargs: {goals: [0, 1]}}, steps: 1000}
control: {hidden: [32, 32], discount: 0.8, learning_rate: 3e-3}
default_policy: {kind: own_kinds:Previous, weight: 0.01}
retention: {kind: own_kinds:Anchor}
