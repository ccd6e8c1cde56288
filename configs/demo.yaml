# Walker stands, walks, then runs. The agent chooses for itself what to start each phase from.
phases:
  - {tasks: [dmc/walker-stand], steps: 60_000}
  - {tasks: [dmc/walker-walk], steps: 120_000}
  - {tasks: [dmc/walker-run], steps: 80_000}
action_repeat: 2  # Half as many updates, which a walker can spare.
control: {kind: sac, reset: auto}
# Evaluation plays on dm_control itself, which is slower than the actors' EnvPool, so there is less of it than usual.
evaluation: {every: 30_000, episodes: 1}
