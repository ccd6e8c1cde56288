# A pole is swung up, for dense and for sparse rewards, with a motor that is sometimes reversed.
# docs/transfer.md describes the benchmark, of which this is a sequence for tuning.
phases:
  - &swingup {steps: 24_000, tasks: {id: dmc/cartpole-swingup, name: swingup, time_limit: 500}}
  - {steps: 24_000, tasks: {id: dmc/cartpole-swingup_sparse, name: sparse, time_limit: 500}}
  - steps: 24_000
    tasks: {id: dmc/cartpole-swingup, name: reversed, time_limit: 500, drift: &reversed {of: action_gain, at: {0: -1}}}
  - {steps: 24_000, tasks: {id: dmc/cartpole-balance_sparse, name: balance, time_limit: 500}}
  - {steps: 24_000, tasks: {id: dmc/cartpole-swingup_sparse, name: reversed-sparse, time_limit: 500, drift: *reversed}}
  - *swingup
action_repeat: 2
evaluation: {every: 2000, episodes: 2, other_tasks: phase_end}
