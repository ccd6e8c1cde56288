# A cheetah runs forwards, backwards, under more gravity and with its motors reversed. Then the first two come back.
# docs/transfer.md describes the benchmark, of which this is a sequence for testing.
phases:
  - &first
    steps: 24_000
    tasks: &forwards {id: gym/HalfCheetah-v5, name: forwards, time_limit: 200, score_range: [0, 800]}
  - &second {steps: 24_000, tasks: {<<: *forwards, name: backwards, kwargs: {forward_reward_weight: -1}}}
  - {steps: 24_000, tasks: {<<: *forwards, name: heavy, drift: {of: gravity, at: {0: 1.5}}}}
  - {steps: 24_000, tasks: {<<: *forwards, name: reversed, drift: {of: action_gain, at: {0: -1}}}}
  - *second
  - *first
evaluation: {every: 1500, episodes: 4, other_tasks: phase_end}
