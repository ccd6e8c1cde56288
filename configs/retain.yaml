# One policy learns four tasks in three bodies, and rehearses to keep them all.
phases:
  - {tasks: dmc/cartpole-swingup, steps: 32_000}
  - {tasks: dmc/walker-stand, steps: 40_000}
  - {tasks: dmc/cheetah-run, steps: 48_000}
  - {tasks: dmc/walker-walk, steps: 64_000}
retention: {kind: rehearsal}
evaluation: {every: 8000}
