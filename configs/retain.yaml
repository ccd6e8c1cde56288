# One policy learns four tasks in three bodies, and rehearses to keep them all.
phases:
  - {tasks: dmc/cartpole-balance, steps: 20_000}
  - {tasks: dmc/walker-walk, steps: 88_000}
  - {tasks: dmc/cheetah-run, steps: 48_000}
  - {tasks: dmc/cartpole-swingup, steps: 40_000}
retention: {kind: rehearsal}
