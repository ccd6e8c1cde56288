# One policy learns four tasks in three bodies, and rehearses to keep them all.
phases:
  - {tasks: dmc/cartpole-swingup, steps: 48_000}
  - {tasks: dmc/walker-stand, steps: 48_000}
  - {tasks: dmc/cheetah-run, steps: 64_000}
  - {tasks: dmc/walker-walk, steps: 96_000}
retention: {kind: rehearsal}
evaluation: {every: 16_000}
