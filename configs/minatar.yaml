# PPO plays three of MinAtar's games, with the network of Young and Tian (2019). Distillation keeps each. It needs the
# extra minatar.
phases:
  - {steps: 307_200, tasks: {id: gym/MinAtar/Breakout-v1, name: Breakout}}
  - {steps: 307_200, tasks: {id: gym/MinAtar/SpaceInvaders-v1, name: SpaceInvaders}}
  - {steps: 307_200, tasks: {id: gym/MinAtar/Freeway-v1, name: Freeway}}
images: {convolutions: [[16, 3, 1]]}
control: {kind: ppo, hidden: [128], learning_rate: 1e-3}
retention: {kind: distillation, bytes: 3e7, final_updates: 10_000}
evaluation: {every: 51_200, episodes: 8, explore: true, other_tasks: phase_end}
