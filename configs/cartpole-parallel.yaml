# The four cartpole tasks at once, with a task ID input.
phases:
  - tasks: [dmc/cartpole-balance, dmc/cartpole-balance_sparse, dmc/cartpole-swingup, dmc/cartpole-swingup_sparse]
    steps: 200_000
action_repeat: 2
control: {kind: sac}
default_policy: {kind: mdlc}
