phases: {tasks: gym/Pendulum-v1, steps: 16_000}
control: {kind: td3:Td3, hidden: [64, 64], warmup_steps: 1000, updates_per_step: 0.5}
evaluation: {every: 4000, episodes: 16}
