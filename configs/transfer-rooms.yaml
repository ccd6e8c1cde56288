# PPO looks for hidden goals in four rooms. Some goals share a room, and two come back.
# docs/transfer.md describes the benchmark, of which this is a sequence for tuning.
phases:
  - &a
    steps: 10_240
    tasks: &task
      id: gym/habitus/Grid-v0
      name: a
      time_limit: 20
      score_range: [0, 1]
      kwargs:
        rewards: {a: 1}
        terminal: a
        layout: &map |
          .a..#..d.
          b.......c
          ....#....
          #.#####.#
          ....S....
          #.#####.#
          ....#....
          e........
          .f..#...g
  - {steps: 10_240, tasks: {<<: *task, name: b, kwargs: {layout: *map, rewards: {b: 1}, terminal: b}}}
  - &c {steps: 10_240, tasks: {<<: *task, name: c, kwargs: {layout: *map, rewards: {c: 1}, terminal: c}}}
  - {steps: 10_240, tasks: {<<: *task, name: e, kwargs: {layout: *map, rewards: {e: 1}, terminal: e}}}
  - {steps: 10_240, tasks: {<<: *task, name: d, kwargs: {layout: *map, rewards: {d: 1}, terminal: d}}}
  - *a
  - {steps: 10_240, tasks: {<<: *task, name: g, kwargs: {layout: *map, rewards: {g: 1}, terminal: g}}}
  - *c
control: {kind: ppo, hidden: [64, 64], critic_network: mlp, unroll: 64, learning_rate: 1e-3}
evaluation: {every: 1024, episodes: 10, explore: true, other_tasks: phase_end}
