"""Environments: finding them by id, describing their spaces and stepping them."""

import gymnasium

gymnasium.register("habitus/FourRooms-v0", "habitus.tasks.four_rooms:FourRooms", max_episode_steps=100)
gymnasium.register("habitus/Tree-v0", "habitus.tasks.tree:Tree")
gymnasium.register("habitus/Grid-v0", "habitus.tasks.finite:grid", max_episode_steps=100)
gymnasium.register("habitus/RiverSwim-v0", "habitus.tasks.finite:river_swim", max_episode_steps=5000)
gymnasium.register("habitus/SixArms-v0", "habitus.tasks.finite:six_arms", max_episode_steps=5000)
gymnasium.register("habitus/DeepSea-v0", "habitus.tasks.finite:DeepSea")
gymnasium.register("habitus/Reach-v0", "habitus.tasks.reach:Reach", max_episode_steps=50)
gymnasium.register("habitus/Navigation-v0", "habitus.tasks.cognitive.navigation:Navigation", max_episode_steps=50)
gymnasium.register("habitus/Stroop-v0", "habitus.tasks.cognitive.stroop:Stroop")
gymnasium.register("habitus/TwoStep-v0", "habitus.tasks.cognitive.two_step:TwoStep")
gymnasium.register("habitus/DriftingBandit-v0", "habitus.tasks.cognitive.bandits:DriftingBandit")
gymnasium.register("habitus/Lever-v0", "habitus.tasks.cognitive.bandits:Lever")
gymnasium.register("habitus/PairedComparison-v0", "habitus.tasks.cognitive.comparison:PairedComparison")
gymnasium.register("habitus/Recommender-v0", "habitus.tasks.seasons:Recommender", max_episode_steps=1)
gymnasium.register("habitus/GoalReacher-v0", "habitus.tasks.seasons:GoalReacher", max_episode_steps=13)
gymnasium.register(
    "habitus/PointGoal-v0",
    "habitus.tasks.point_goal:PointGoal",
    vector_entry_point="habitus.tasks.point_goal:PointGoals",
    max_episode_steps=100,
)
gymnasium.register("habitus/PointMaze-v0", "habitus.tasks.point_maze:PointMaze", max_episode_steps=50)
gymnasium.register("habitus/SwingUp-v0", "habitus.tasks.swing_up:SwingUp", max_episode_steps=200)
