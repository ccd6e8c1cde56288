# A point learns to reach four targets. At a fifth, it first acts by composing what it knows.
phases:
  - {steps: 6000, tasks: {id: gym/habitus/Reach-v0, name: north-east, kwargs: {target: [0.7, 0.7]}}}
  - {steps: 6000, tasks: {id: gym/habitus/Reach-v0, name: south-west, kwargs: {target: [-0.7, -0.7]}}}
  - {steps: 6000, tasks: {id: gym/habitus/Reach-v0, name: north-west, kwargs: {target: [-0.7, 0.7]}}}
  - {steps: 6000, tasks: {id: gym/habitus/Reach-v0, name: south-east, kwargs: {target: [0.7, -0.7]}}}
  - {steps: 6000, tasks: {id: gym/habitus/Reach-v0, name: held-out, kwargs: {target: [0.25, -0.1]}}}
control: {kind: sac, hidden: [64, 64], batch_size: 64, discount: 0.9, learning_rate: 3e-3, warmup_steps: 400, updates_per_step: 0.15}
representation:
  kind: lambda_features
  features: {kind: rbf, count: 64}
  compose: {enabled: true, hand_over: 0.25, final_updates: 3000}
  n_step: 1
  every: 1
actors: {envs: 8, unroll: 10}
learners: {compile: false}
evaluation: {every: 1000, episodes: 16}
