# PPO crosses an empty room, unlocks a door, and passes a stream of lava. Distillation keeps each.
# It needs the extra minigrid.
phases:
  - {steps: 20_480, tasks: {id: gym/MiniGrid-Empty-5x5-v0, name: Empty, score_range: [0, 1]}}
  - {steps: 102_400, tasks: {id: gym/MiniGrid-DoorKey-5x5-v0, name: DoorKey, score_range: [0, 1]}}
  - steps: 102_400
    tasks: {id: gym/MiniGrid-LavaGapS5-v0, name: LavaGap, score_range: [0, 1]}
    settings: {control.entropy_weight: 0.1}  # With less, it may settle for two of the three gaps.
control: {kind: ppo, hidden: [64, 64], critic_network: mlp, unroll: 64, learning_rate: 1e-3}
retention: distillation
evaluation: {every: 10_240, episodes: 16, explore: true, other_tasks: phase_end}
