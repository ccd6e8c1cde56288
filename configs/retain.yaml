# One policy learns four tasks in three bodies, and rehearses to keep them all.
phases:
  - {tasks: dmc/cartpole-balance, steps: 32_000}
  - {tasks: dmc/walker-walk, steps: 128_000}
  - {tasks: dmc/cheetah-run, steps: 48_000}
  - {tasks: dmc/cartpole-swingup, steps: 48_000}
action_repeat: 2
retention: {kind: rehearsal}
