# PPO looks for hidden goals in nine rooms, for twenty phases. Some goals share a room, and six come back.
# docs/transfer.md describes the benchmark, of which this is a sequence for testing.
phases:
  - &c
    steps: 10_240
    tasks: &task
      id: gym/habitus/Grid-v0
      name: c
      time_limit: 25
      score_range: [0, 1]
      kwargs:
        rewards: {c: 1}
        terminal: c
        layout: &map |
          a..#.c.#..e
          ...........
          .b.#..d#.f.
          #.###.###.#
          .g.#...#...
          .....S....i
          h..#...#.j.
          #.###.###.#
          .k.#...#...
          ...........
          l..#.m.#..q
  - &i {steps: 10_240, tasks: {<<: *task, name: i, kwargs: {layout: *map, rewards: {i: 1}, terminal: i}}}
  - &a {steps: 10_240, tasks: {<<: *task, name: a, kwargs: {layout: *map, rewards: {a: 1}, terminal: a}}}
  - {steps: 10_240, tasks: {<<: *task, name: b, kwargs: {layout: *map, rewards: {b: 1}, terminal: b}}}
  - &m {steps: 10_240, tasks: {<<: *task, name: m, kwargs: {layout: *map, rewards: {m: 1}, terminal: m}}}
  - &j {steps: 10_240, tasks: {<<: *task, name: j, kwargs: {layout: *map, rewards: {j: 1}, terminal: j}}}
  - *i
  - {steps: 10_240, tasks: {<<: *task, name: k, kwargs: {layout: *map, rewards: {k: 1}, terminal: k}}}
  - &g {steps: 10_240, tasks: {<<: *task, name: g, kwargs: {layout: *map, rewards: {g: 1}, terminal: g}}}
  - *c
  - {steps: 10_240, tasks: {<<: *task, name: q, kwargs: {layout: *map, rewards: {q: 1}, terminal: q}}}
  - {steps: 10_240, tasks: {<<: *task, name: e, kwargs: {layout: *map, rewards: {e: 1}, terminal: e}}}
  - {steps: 10_240, tasks: {<<: *task, name: l, kwargs: {layout: *map, rewards: {l: 1}, terminal: l}}}
  - *a
  - *m
  - {steps: 10_240, tasks: {<<: *task, name: f, kwargs: {layout: *map, rewards: {f: 1}, terminal: f}}}
  - {steps: 10_240, tasks: {<<: *task, name: h, kwargs: {layout: *map, rewards: {h: 1}, terminal: h}}}
  - *j
  - *g
  - {steps: 10_240, tasks: {<<: *task, name: d, kwargs: {layout: *map, rewards: {d: 1}, terminal: d}}}
control: {kind: ppo, hidden: [64, 64], critic_network: mlp, unroll: 64, learning_rate: 1e-3}
evaluation: {every: 1024, episodes: 10, explore: true, other_tasks: phase_end}
