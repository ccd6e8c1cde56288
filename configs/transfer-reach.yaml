# PPO moves a point to hidden targets, for twenty phases. Some targets are near one another, and four come back.
# docs/transfer.md describes the benchmark, of which this is a sequence for tuning.
phases:
  - &a
    steps: 10_240
    tasks: &task {id: gym/habitus/Reach-v0, name: a, score_range: [0, 45], kwargs: {target: [-0.6, 0.6]}}
  - {steps: 10_240, tasks: {<<: *task, name: b, kwargs: {target: [-0.4, 0.7]}}}
  - &c {steps: 10_240, tasks: {<<: *task, name: c, kwargs: {target: [0.6, -0.6]}}}
  - {steps: 10_240, tasks: {<<: *task, name: d, kwargs: {target: [0.7, 0.1]}}}
  - {steps: 10_240, tasks: {<<: *task, name: e, kwargs: {target: [0.5, -0.7]}}}
  - &f {steps: 10_240, tasks: {<<: *task, name: f, kwargs: {target: [-0.7, -0.5]}}}
  - *a
  - &g {steps: 10_240, tasks: {<<: *task, name: g, kwargs: {target: [0, 0.7]}}}
  - {steps: 10_240, tasks: {<<: *task, name: h, kwargs: {target: [0.6, 0.6]}}}
  - *c
  - {steps: 10_240, tasks: {<<: *task, name: i, kwargs: {target: [-0.7, 0]}}}
  - {steps: 10_240, tasks: {<<: *task, name: j, kwargs: {target: [-0.6, -0.7]}}}
  - {steps: 10_240, tasks: {<<: *task, name: k, kwargs: {target: [0.1, -0.7]}}}
  - {steps: 10_240, tasks: {<<: *task, name: l, kwargs: {target: [0.7, 0.4]}}}
  - *g
  - {steps: 10_240, tasks: {<<: *task, name: m, kwargs: {target: [-0.7, 0.3]}}}
  - {steps: 10_240, tasks: {<<: *task, name: n, kwargs: {target: [0.7, -0.3]}}}
  - *f
  - {steps: 10_240, tasks: {<<: *task, name: o, kwargs: {target: [0.3, 0.7]}}}
  - {steps: 10_240, tasks: {<<: *task, name: p, kwargs: {target: [-0.3, -0.7]}}}
control: {kind: ppo, hidden: [64, 64], critic_network: mlp, unroll: 64, learning_rate: 1e-3, discount: 0.95}
evaluation: {every: 1024, episodes: 8, other_tasks: phase_end}
